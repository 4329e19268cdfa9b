"""Turns an audit's ratings into its result. It calls no model, and needs nothing from .tuner/."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, Self

from pydantic import computed_field

from tuner.core.record import Record
from tuner.core.text import count
from tuner.dataset.ratings import Rating, RatingStore
from tuner.evaluation.audit import Population, Span, estimate, level, span_of
from tuner.evaluation.proof import Verdict
from tuner.loop.workspace import Workspace
from tuner.project.audit.draws import Draw, read_draws
from tuner.systems.evidence import Evidence
from tuner.systems.history import Version

_MIRRORED: dict[Verdict, Verdict] = {"better": "worse", "worse": "better", "unproven": "unproven"}


class Audit(Record):
    """How much `last` gains over `first`, as people judge it."""

    id: str
    first: str
    last: str
    verdict: Verdict
    gain: float | None
    """The change in the share of replies that people pass. None until every reply is rated."""
    low: float
    high: float
    """`low` and `high` bound that change on future cases like the test cases. An unrated reply counts against each."""
    confidence: float
    grader_gain: float
    cases: int
    """The test cases, all of which the grader scored."""
    identical: int
    """The cases to which both versions gave the same reply. They need no rating."""
    unresolved: int
    """The cases that could not be run. They count against each end of the interval."""
    purged: int = 0
    """The sample's cases that were purged since. They count against each end too."""
    size: int
    """The replies in the sample, less those of purged cases."""
    rated: int
    raters: int
    number: int
    """Which comparison on these test cases this is, as proofs count them."""
    look: int
    """Which result of this audit this is. A new sample, or a verdict changed after a result, makes another."""
    outdated: bool
    """Whether one of its cases has changed or left the test split since."""
    sheet: str | None = None
    """The sheet that this command wrote."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        """The result in one sentence."""
        low, high = (_points(end, near_zero=True) for end in (self.low, self.high))
        gain = "" if self.gain is None else f"{_points(self.gain)} points, "
        rated = f"{self.rated:,} of " * (self.rated < self.size) + count(self.size, "reply", "replies")
        return (
            f"{self.first} → {self.last} as people judge it: {gain}{self.confidence * 100:.4g}% interval {low} to "
            f"{high}, with {rated} rated. The grader gives {_points(self.grader_gain)} points on "
            f"{count(self.cases, 'test case')}."
        )

    @computed_field  # type: ignore[prop-decorator]
    @property
    def remarks(self) -> list[str]:
        """What else a reader of the result should know."""
        remarks = {
            "Each reply that is not rated yet widens the interval.": self.rated < self.size,
            f"Identical replies, to {count(self.identical, 'case')}, count as no change.": self.identical,
            f"{count(self.unresolved, 'case')} could not be run, which widens the interval.": self.unresolved,
            f"The purge of {count(self.purged, 'case')} of the sample widens the interval.": self.purged,
            f"{self.raters} people rated, and their verdicts on one reply are averaged.": self.raters > 1,
            f"This is comparison {self.number} on these test cases, so the interval is wider.": self.number > 1,
            f"The sample or its verdicts changed after a result was seen. This is result {self.look}, so the "
            "interval is wider.": self.look > 1,
            "Some of its test cases have changed since.": self.outdated,
        }
        return [remark for remark, applies in remarks.items() if applies]

    def mirrored(self) -> Self:
        """Return the same result with the two versions swapped."""
        numbers = {"low": 0 - self.high, "high": 0 - self.low, "grader_gain": 0 - self.grader_gain}
        swapped = {"first": self.last, "last": self.first, "verdict": _MIRRORED[self.verdict]}
        return self.model_copy(update=numbers | swapped | {"gain": self.gain and -self.gain})


def _points(change: float, *, near_zero: bool = False) -> str:
    """Write a change in points. An interval's end gets more digits where that shows its side of zero."""
    return f"{change * 100:+.{4 if near_zero and abs(change) < 0.001 else 1}f}" if change else "0.0"


def latest_draws(evidence: Evidence) -> list[Draw]:
    """Return each audit's latest draw, in the order in which the audits began."""
    return list({draw.audit: draw for draw in read_draws(evidence)}.values())


def audits_of(workspace: Workspace, evidence: Evidence, version: Version) -> list[Audit]:
    """Return the audits of a version's content that have ratings, each as that version's gain over the other."""
    found = []
    for draw in latest_draws(evidence):
        first, last = ((row := workspace.versions.history.row(id)) and row.hash for id in (draw.first, draw.last))
        if version.hash in (first, last) and (result := result_of(workspace, evidence, draw)).rated:
            found.append(result if last == version.hash else result.mirrored())
    return found


def remaining(workspace: Workspace, draw: Draw) -> Draw:
    """Return the draw with only what can still be rated. An estimate needs the whole draw."""
    purged = workspace.cases.purged()
    return draw.model_copy(update={"sample": {id: both for id, both in draw.sample.items() if id not in purged}})


def ratings_of(workspace: Workspace, draw: Draw) -> list[Rating]:
    """Return each rater's last verdict on each reply of the sample."""
    items = set(remaining(workspace, draw).items)
    latest = {(row.item, row.rater): row for row in RatingStore(workspace.cases).ratings(draw.audit)}
    return [row for row in latest.values() if row.item in items]


def result_of(workspace: Workspace, evidence: Evidence, draw: Draw, *, record: bool = False) -> Audit:
    """Estimate the gain from the ratings so far. With `record`, note that someone has seen this result."""
    ratings = ratings_of(workspace, draw)
    seen: dict[str, Any] = {"audit": draw.audit, "draw": draw.id, "verdicts": _shares(ratings)}
    earlier = [row for row in evidence.rows("audit_look") if row["audit"] == draw.audit]
    look = _look_number([*earlier, seen])
    if record and ratings:
        evidence.add_once("audit_look", seen)
    alpha, places = level(look, draw.number), {id: place for place, id in enumerate(draw.cases)}
    settled = {places[id]: Span(0, 0) for id in draw.same} | {places[id]: Span(-1, 1) for id in draw.unresolved}
    population = Population([c.unit for c in draw.cases.values()], [c.gain for c in draw.cases.values()], settled)
    sample = {places[id]: span_of(*map(seen["verdicts"].get, items)) for id, items in draw.sample.items()}
    left = remaining(workspace, draw)
    found, size, rated = estimate(population, sample, alpha), len(left.items), len(seen["verdicts"])
    history, today = workspace.versions.history, {entry.id: entry.key for entry in workspace.cases.entries("test")}
    first, last = (version.version if (version := history.row(id)) else "?" for id in (draw.first, draw.last))
    return Audit(
        id=draw.audit,
        first=first,
        last=last,
        verdict=found.verdict,
        gain=found.gain if rated == size else None,
        low=found.low,
        high=found.high,
        confidence=1 - 2 * alpha,
        grader_gain=draw.graded[1] - draw.graded[0],
        cases=len(draw.cases),
        identical=len(draw.same),
        unresolved=len(draw.unresolved),
        purged=len(draw.sample) - len(left.sample),
        size=size,
        rated=rated,
        raters=len({row.rater for row in ratings}),
        number=draw.number,
        look=look,
        outdated=any(today.get(id) != case.key for id, case in draw.cases.items()),
    )


def _shares(ratings: Sequence[Rating]) -> dict[str, float]:
    """Return, by item, the share of its raters who pass it. More raters make a reply count no more."""
    verdicts = defaultdict(list)
    for row in ratings:
        verdicts[row.item].append(row.passed)
    return {item: round(fmean(verdicts[item]), 6) for item in sorted(verdicts)}


def _look_number(results: Sequence[Mapping[str, Any]]) -> int:
    """Count which look the last of these results is.

    One that only fills in blanks is the same look as before, since the earlier interval allowed for any verdict there.
    """
    looks: list[Mapping[str, Any]] = []
    for result in results:
        continued = (
            place
            for place, look in enumerate(looks)
            if look["draw"] == result["draw"] and _agree(look["verdicts"], result["verdicts"])
        )
        if (number := next(continued, len(looks))) == len(looks):
            looks.append(result)
        looks[number] = {**result, "verdicts": looks[number]["verdicts"] | result["verdicts"]}
    return number + 1


def _agree(one: Mapping[str, float], other: Mapping[str, float]) -> bool:
    return all(one[item] == other[item] for item in one.keys() & other.keys())
