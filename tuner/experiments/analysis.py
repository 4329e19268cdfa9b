"""Turns the cells' scores into results. Nothing here runs a model or reads a file."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from tuner.core.text import count, some
from tuner.experiments.bootstrap import DIFFERENCES, SCORES, resample
from tuner.experiments.jobs import Attempt, Outcome, Scores
from tuner.experiments.plan import Plan, Term
from tuner.experiments.results import BackgroundDrop, Estimate, Results, Row, Tested, Training
from tuner.experiments.spec import Contrast, Side


@dataclass(frozen=True)
class Finding:
    """A contrast's p, and whether it points the way that was expected."""

    p: float
    as_expected: bool = True


@dataclass(frozen=True)
class Ruling:
    """Whether a contrast passes, and at what level."""

    level: float
    """The p-value that it needed."""
    significant: bool
    passed: bool


def rule(
    primary: Mapping[str, Finding | None], secondary: Mapping[str, Finding | None], alpha: float
) -> dict[str, Ruling]:
    """Decide which contrasts pass, so that the chance that any does by luck alone is at most alpha.

    One without a finding is not tested, and still takes its share of alpha.
    """
    rulings = {name: _ruling(found, alpha / len(primary)) for name, found in primary.items() if found}
    if not all(name in rulings and rulings[name].passed for name in primary):
        return rulings
    level, going = 0.0, True
    ranked = sorted(((name, found) for name, found in secondary.items() if found), key=lambda pair: pair[1].p)
    for rank, (name, found) in enumerate(ranked):
        # Holm's method stops at the first that falls short, so those after it are held to the same level.
        level = alpha / (len(secondary) - rank) if going else level
        rulings[name] = _ruling(found, level)
        going = rulings[name].significant
    return rulings


def _ruling(found: Finding, level: float) -> Ruling:
    return Ruling(level, found.p <= level, found.p <= level and found.as_expected)


Outcomes = Mapping[tuple[str, int], Outcome]
"""By arm and seed."""


def analyse(plan: Plan, outcomes: Outcomes, units: Mapping[str, str]) -> Results:
    """Work out an experiment's results. `units` names each scored case's unit of evidence."""
    spec = plan.spec
    counted = _Table(plan, {place: outcome.counted.scores for place, outcome in outcomes.items()}, units)
    first = _Table(plan, {place: outcome.attempts[0].scores for place, outcome in outcomes.items()}, units)
    rows = [
        Row(condition=arm, frame=frame, trained=frame in plan.trained_under(arm), score=counted.of((arm, [frame]))[0])
        for arm in plan.arms
        for frame in spec.frames
    ]
    return Results(
        name=plan.name,
        question=spec.question,
        plan=plan.number,
        version=plan.version,
        hash=plan.hash,
        alpha=spec.alpha,
        conditions=list(plan.arms),
        frames=list(spec.frames),
        seeds=spec.seed_list,
        cases=len(plan.evaluate),
        rows=rows,
        cells=[_training(*place, outcome, a) for place, outcome in outcomes.items() for a in outcome.attempts],
        contrasts=_contrasts(plan, outcomes, counted, first),
        falls=list(_falls(plan, outcomes)),
        overlap=plan.overlap,
        warnings=[*plan.warnings, *_warnings(plan, outcomes)],
    )


@dataclass(frozen=True)
class _Table:
    plan: Plan
    scores: Mapping[tuple[str, int], Scores]
    units: Mapping[str, str]

    def of(self, term: Term, against: Term | None = None) -> tuple[Estimate | None, float]:
        """Estimate a score or a difference, and its p. A seed or a case counts only with every score on both sides."""
        needed = [(arm, frame) for arm, frames in filter(None, [term, against]) for frame in frames]
        seeds = [s for s in self.plan.spec.seed_list if all(frame in self.scores[arm, s] for arm, frame in needed)]
        columns = [self.scores[arm, seed][frame] for arm, frame in needed for seed in seeds]
        ids = [id for id in self.plan.evaluate if all(id in column for column in columns)]
        if not (seeds and ids):
            return None, 1.0
        values = [[self._mean(term, seed, id) - self._mean(against, seed, id) for id in ids] for seed in seeds]
        found = resample(
            values, [self.units[id] for id in ids], DIFFERENCES if against else SCORES, self.plan.spec.alpha
        )
        return Estimate(mean=found.mean, low=found.low, high=found.high, seeds=seeds, cases=len(ids)), found.p

    def _mean(self, term: Term | None, seed: int, id: str) -> float:
        return fmean(self.scores[term[0], seed][frame][id] for frame in term[1]) if term else 0.0


def _contrasts(plan: Plan, outcomes: Outcomes, counted: _Table, first: _Table) -> list[Tested]:
    spec = plan.spec
    found = {name: counted.of(*plan.terms(contrast)) for _, name, contrast in spec.contrasts()}
    findings = {name: _finding(plan, contrast, *found[name]) for _, name, contrast in spec.contrasts()}
    rulings = rule({n: findings[n] for n in spec.primary}, {n: findings[n] for n in spec.secondary}, spec.alpha)
    retrained = {arm for (arm, _), outcome in outcomes.items() if len(outcome.attempts) > 1}
    tested = []
    for rank, name, contrast in spec.contrasts():
        terms, (difference, p), ruling = plan.terms(contrast), found[name], rulings.get(name)
        if difference and ruling and not ruling.significant:  # Its level may be stricter than the interval's.
            difference = difference.model_copy(update={"low": min(difference.low, 0), "high": max(difference.high, 0)})
        tested.append(
            Tested(
                name=name,
                primary=rank == "primary",
                of=Side(condition=terms[0][0], frames=terms[0][1]),
                against=Side(condition=terms[1][0], frames=terms[1][1]),
                compares=_words(*terms, list(spec.frames)),
                difference=difference,
                before_retraining=first.of(*terms)[0] if retrained & {arm for arm, _ in terms} else None,
                p=p if ruling else None,
                level=ruling.level if ruling else None,
                verdict=_verdict(difference, ruling),
                passed=bool(ruling and ruling.passed),
                note="; ".join(_notes(plan, difference, findings[name], ruling)),
            )
        )
    return tested


def _finding(plan: Plan, contrast: Contrast, difference: Estimate | None, p: float) -> Finding | None:
    """Return what there is to test, or None for one training, which says nothing of how another would come out."""
    trains = any(plan.arms[arm].condition.lever for arm, _ in plan.terms(contrast))
    if difference is None or (trains and len(difference.seeds) == 1):
        return None
    return Finding(p, contrast.expect in ("different", "higher" if difference.mean > 0 else "lower"))


def _verdict(difference: Estimate | None, ruling: Ruling | None) -> Literal["higher", "lower", "unproven", "untested"]:
    if difference is None or ruling is None:
        return "untested"
    return "unproven" if not ruling.significant else "higher" if difference.mean > 0 else "lower"


def _notes(plan: Plan, difference: Estimate | None, finding: Finding | None, ruling: Ruling | None) -> Iterator[str]:
    if difference is None:
        yield "no seed has all of its scores"
        return
    if weak := [seed for seed in plan.spec.seed_list if seed not in difference.seeds]:
        yield f"without {'seed' if len(weak) == 1 else 'seeds'} {some(weak)}, too weak to be scored in every frame"
    if finding is None:
        yield "one seed cannot show how much training varies, so add seeds to test this"
    elif ruling is None:
        yield "not every primary contrast passed"
    elif ruling.significant and not ruling.passed:
        yield "the opposite of what was expected"


def _words(of: Term, against: Term, frames: Sequence[str]) -> str:
    here, there = ("every frame" if len(used) == len(frames) else " and ".join(used) for _, used in (of, against))
    if here != there:
        return f"{of[0]} under {here}, against {against[0]} under {there}"
    return f"{of[0]} against {against[0]}" + (f", under {here}" if len(frames) > 1 else "")


def _training(arm: str, seed: int, outcome: Outcome, attempt: Attempt) -> Training:
    return Training(
        condition=arm,
        seed=seed,
        effort=attempt.effort,
        counted=attempt is outcome.counted,
        standing=attempt.standing,
        strength=attempt.strength,
        summary=attempt.summary,
        untouched=attempt.untouched,
        system=attempt.system,
        scores={frame: fmean(scores.values()) for frame, scores in attempt.scores.items()},
        background={frame: fmean(scores.values()) for frame, scores in attempt.background.items()},
    )


def _falls(plan: Plan, outcomes: Outcomes) -> Iterator[BackgroundDrop]:
    limit = plan.spec.background.max_fall if plan.spec.background else 1.0
    for (arm, seed), outcome in outcomes.items():
        untrained = outcomes[plan.arms[arm].baseline, seed].counted.background
        for attempt in outcome.attempts:
            for frame, scores in attempt.background.items():
                ids = [id for id in scores if id in untrained[frame]]
                before, after = (fmean([side[id] for id in ids] or [0]) for side in (untrained[frame], scores))
                if round(before - after, 9) > limit:
                    yield BackgroundDrop(
                        condition=arm, seed=seed, effort=attempt.effort, frame=frame, before=before, after=after
                    )


def _warnings(plan: Plan, outcomes: Outcomes) -> Iterator[str]:
    if plan.informed:
        yield f"Plan {plan.number} came after some results. If they influenced it, its p-values are too low."
    served = defaultdict(set)
    for backend, models in (pair for outcome in outcomes.values() for pair in outcome.served.items()):
        served[backend].update(models)
    for names in (sorted(names) for names in served.values() if len(names) > 1):
        yield f"One model name was served by {' and by '.join(names)}, so cells may differ for that reason alone."
    attempts = [attempt for outcome in outcomes.values() for attempt in outcome.attempts]
    lost = _unscored(plan.evaluate, [a.scores for a in attempts])
    if lost := lost + _unscored(plan.background, [a.background for a in attempts]):
        yield f"Left out of some figures, because they could not be run: {count(len(lost), 'case')} ({some(lost, 3)})."


def _unscored(ids: Sequence[str], tables: Sequence[Scores]) -> list[str]:
    return [id for id in ids if any(id not in scores for table in tables for scores in table.values())]
