"""What an export's card says about a version. Only numbers, hashes and tuner's own words come from the logs: a
version's message, a case's id or a setting's text could quote a case or hold a key."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tuner.core.case import SPLITS
from tuner.core.record import Record
from tuner.evaluation.reading import in_agreement, passed_if_mean
from tuner.loop.workspace import Workspace
from tuner.project.audit.results import Audit, audits_of
from tuner.project.outdated import Today
from tuner.systems.evidence import Evidence
from tuner.systems.history import History, Version

_WORD = re.compile(r"[\w.-]{1,40}", re.ASCII)


class Change(Record):
    """One version on the way to the exported one."""

    version: str
    lever: str | None
    """None for the first version and for edits by hand."""
    cases: int


class SplitScore(Record):
    """The exported version's score on one split, beside the first version's."""

    split: str
    cases: int
    score: float
    first: float | None
    """Of the first version, on the same cases and graders."""
    passed: int | None
    first_passed: int | None
    """How many cases passed. Each is given where its score is a mean of partial scores."""


class Claim(Record):
    """A proof that ended at this content."""

    first: str
    before: float
    after: float
    low: float
    high: float
    verdict: str
    cases: int
    number: int
    confidence: float = 0.95
    passed: dict[str, int] | None = None


class Training(Record):
    """One training that led to the exported adapter."""

    method: str
    cases: int
    sources: dict[str, int]
    settings: dict[str, bool | int | float]
    seed: int | None
    ran_on: str
    losses: tuple[float, float] | None
    rewards: tuple[float, float] | None
    """`losses` and `rewards` are those of the first and the last step."""


class Card(Record):
    """How a version came about, and how it scored."""

    changes: list[Change]
    scores: list[SplitScore]
    proofs: list[Claim]
    audits: list[Audit] = []
    """What people made of it, against each version that it was audited with."""
    trainings: list[Training]
    """Those that led to the adapter, oldest first."""
    from_scratch: bool
    """Whether the first of them began without an adapter."""


def make_card(workspace: Workspace, version: Version, adapter: str | None) -> Card:
    """Gather a version's record, without the scores and proofs whose cases or graders have changed since."""
    history, evidence = workspace.versions.history, workspace.evidence()
    today, line = Today(workspace, evidence), _lineage(version, history)
    standing = {(proof["first"], proof["number"], proof["after"]) for proof in today.proofs() if not proof["outdated"]}
    scores = _scores(line[0], version, evidence, workspace.settings.pass_at)
    rows = _trainings(adapter, list(evidence.rows("training")))
    return Card(
        changes=[Change(version=v.version, lever=v.lever, cases=len(v.cases)) for v in line],
        scores=[score for score in scores if not today.is_outdated(score.split)],
        proofs=[p for p in _proofs(version, history, evidence) if (p.first, p.number, p.after) in standing],
        audits=audits_of(workspace, evidence, version),
        trainings=list(map(_training, rows)),
        from_scratch=bool(rows) and not rows[0].get("parent_adapter"),
    )


def _lineage(version: Version, history: History) -> list[Version]:
    """List the changes that the content came by, oldest first. A restore, and what it undid, is left out."""
    line: list[Version] = []
    step: Version | None = version
    while step:
        if not (restored := history.row(step.restores or "")):
            line.append(step)
        step = restored or history.row(step.follows or "")
    return line[::-1]


def _scores(first: Version, version: Version, evidence: Evidence, pass_at: float) -> Iterator[SplitScore]:
    for split in (*reversed(SPLITS), "all"):
        cases = evidence.yardstick(split)
        if (score := evidence.score(version.hash, cases)) is not None:
            yield SplitScore(
                split=split,
                cases=len(cases),
                score=score,
                first=evidence.score(first.hash, cases),
                passed=passed_if_mean(evidence, version.hash, cases, pass_at),
                first_passed=passed_if_mean(evidence, first.hash, cases, pass_at),
            )


def _proofs(version: Version, history: History, evidence: Evidence) -> Iterator[Claim]:
    for row in evidence.rows("proof"):
        first, last = history.row(row["first"]), history.row(row["last"])
        if first and last and last.hash == version.hash:
            proof = in_agreement(row["proof"]) | {"first": first.version}
            yield Claim(**{key: proof[key] for key in Claim.model_fields if key in proof})


def _trainings(adapter: str | None, rows: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    by_adapter, found = {row["adapter"]: row for row in rows}, []
    while row := by_adapter.pop(adapter, None):
        found.append(row)
        adapter = row.get("parent_adapter")
    return found[::-1]


def _training(row: Mapping[str, Any]) -> Training:
    base = row.get("base") or {}
    return Training(
        method=row["method"],
        cases=row["cases"],
        sources={name: number for name, number in _numbers(row.get("sources") or {}) if number},
        settings=dict(_numbers(row.get("settings") or {})),
        seed=row.get("seed"),
        ran_on=", ".join(base[key] for key in ("device", "dtype") if key in base),
        losses=_ends(row.get("losses")),
        rewards=_ends(row.get("rewards")),
    )


def _numbers(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict) and _WORD.fullmatch(name):
            yield from _numbers(value, f"{prefix}{name}.")
        elif isinstance(value, int | float) and _WORD.fullmatch(name):
            yield prefix + name, value


def _ends(series: Sequence[float] | None) -> tuple[float, float] | None:
    return (series[0], series[-1]) if series else None
