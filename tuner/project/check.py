"""`check`: the working files against a baseline, for CI. It changes nothing that git tracks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tuner.core.case import Case
from tuner.core.config.runs import PINNED
from tuner.core.errors import InputError
from tuner.core.hashing import digest
from tuner.core.record import Record
from tuner.core.system import System
from tuner.core.text import count, some
from tuner.dataset.drift import require_promptfoo_verdicts
from tuner.evaluation.margin import require_margin
from tuner.evaluation.pairs import Measure, Pair, Side, UndecidedError, compare, measure
from tuner.evaluation.pins import confirm_pins
from tuner.evaluation.regression import MARGIN, Finding, examine
from tuner.evaluation.repeats import Repeats
from tuner.loop.engine import Engine
from tuner.loop.pools import matches
from tuner.loop.workspace import WORKING, Workspace
from tuner.models.ledger import Spent
from tuner.project.eval import side_draws, split_cases
from tuner.project.recall import Recalled, baseline_record, outside_code, recall
from tuner.systems.evidence import Evidence
from tuner.systems.gitrefs import Committed, changed_code, read_ref

"""The tag that pins a case."""
_GIT = "git:"
_FOUND_WORSE = 4


@dataclass(frozen=True)
class Terms:
    """The options of one check."""

    split: str | None = None
    pins: Sequence[str] = ()
    margin: float | None = None
    fail_on_unsure: bool = False
    trials: int | None = None
    fresh: bool = False


class Reused(Record):
    """How many recorded outcomes stood in for tries on each side."""

    before: int
    after: int


class Checked(Finding):
    """The result of `check`. `ok` says whether your current files pass."""

    ok: bool
    exit_code: int
    reused: Reused
    """How many recorded scores were used instead of running the case."""
    code_checked: bool
    """False if the baseline has no recorded scores, so that both sides ran on your current code."""
    warnings: list[str]
    usage: Spent


def check(workspace: Workspace, engine: Engine, against: str | int, terms: Terms) -> Checked:
    """Runs the working files against a baseline, and changes no file that git tracks."""
    require_promptfoo_verdicts(engine.cases)  # The copy below does not know the cases' sources.
    with engine.cases.unwritten():
        return _check(workspace, engine, against, terms)


def _check(workspace: Workspace, engine: Engine, against: str | int, terms: Terms) -> Checked:
    margin = MARGIN if terms.margin is None else require_margin(terms.margin)
    _, working = workspace.resolve(None)
    label, baseline, committed = _baseline(workspace, str(against), working)
    checked = Evidence(workspace.layout, workspace.layout.indexes / "checked.jsonl")
    of_ref = [committed.evidence] if committed and committed.evidence else []
    before = Side(baseline, label, side_draws(engine, terms.trials, terms.fresh))
    after = Side(working, WORKING, side_draws(engine, terms.trials, terms.fresh))
    split, cases = split_cases(engine, terms.split)
    pinned = _pinned(engine, terms.pins)
    every = list({case.id: case for case in (*cases, *pinned)}.values())
    engine.meter.step = "check"
    # The baseline's record stands even if the code has changed since, so that a change to the code is checked too.
    records = [*(log.outcomes[baseline.hash] for log in of_ref), baseline_record(baseline, [checked, engine.evidence])]
    old = recall(engine, baseline, working, every, records)
    lacking = [case.id for case in every if case.id not in old.measures]
    fingerprint = outside_code(engine, baseline)
    unrecorded = len(lacking) if fingerprint != "" else 0
    blind = unrecorded == len(every)
    if blind and committed and (changed := changed_code(workspace.layout.root, committed.commit, engine.roots)):
        raise UndecidedError(
            f"{some(changed)} changed since {label}, which has no recorded results to check that against.",
            "Run `tuner eval` on the baseline's commit, and commit systems/.",
        )
    if terms.fresh:  # Only what can be run again is.
        old = replace(old, measures={id: old.measures[id] for id in old.on_other_code})
    records = [] if terms.fresh else [log.outcomes[working.hash] for log in (*of_ref, engine.evidence)]
    new = recall(engine, working, working, every, records).current
    pairs = _pair(engine, before, after, every, old.measures, new)
    scored = [pairs[case.id] for case in cases]
    if all(pair.error for pair in scored):
        raise UndecidedError(
            f"No case could be run. {scored[-1].error}", "Fix that error, then run `tuner check` again."
        )
    unchanged = baseline.hash == working.hash and not terms.fresh and not old.on_other_code
    unchanged = unchanged and not any(pair.difference for pair in pairs.values())
    repeat = None if unchanged else partial(_repeat, engine, before, after, "pin")
    pins = confirm_pins([pairs[case.id] for case in pinned], repeat, old.on_other_code)
    recorded = any(case.id in old.on_other_code for case in cases)
    # Named for this pair of systems, or one lucky set of the baseline's repeats would serve every later check.
    name = f"repeat-{digest(baseline.hash, working.hash)}"
    repeats = Repeats(partial(_repeat, engine, None if recorded else before, after, name), recorded=recorded)
    insist = terms.fail_on_unsure and not blind
    finding = examine(scored, pins, margin, None if unchanged else repeats, insist=insist)
    if blind and finding.status in ("no worse", "unchanged"):
        finding = finding.model_copy(update={"status": "cannot tell"})
    code = _exit_code(finding, terms.fail_on_unsure)
    if not code:
        _require_comparable(old, pairs, label, is_ref=committed is not None)
    # The first check is the next one's record, so that what breaks in between shows.
    checked.add_outcomes((t for id in lacking for t in pairs[id].before.tries), code=fingerprint)
    reused = Reused(
        before=sum(pair.before is old.measures.get(id) for id, pair in pairs.items()),
        after=sum(pair.after is new.get(id) for id, pair in pairs.items()),
    )
    return Checked(
        **dict(finding) | {"first": label, "last": WORKING, "split": split},
        ok=not code,
        exit_code=code,
        reused=reused,
        code_checked=not blind,
        warnings=[
            *_warnings(before, unrecorded, accept=code == _FOUND_WORSE and recorded and not committed),
            *engine.client.unasked,
        ],
        usage=engine.meter.spent,
    )


def _require_comparable(old: Recalled, pairs: Mapping[str, Pair], label: str, *, is_ref: bool) -> None:
    """Raise if cases now miss whose record went with the graders, unless a break would show on the other cases."""
    missed = sorted(id for id in old.regraded if not pairs[id].after.passed)
    if missed and len(old.regraded) > len(old.measures):
        way_out = "`tuner eval` there, and commit systems/" if is_ref else f"`tuner eval {label}`"
        raise UndecidedError(
            f"{some(missed)} passed on {label} and now miss. The code or the model has changed, and so have their "
            "answers or graders, so tuner cannot tell which change caused it.",
            f"Make one of the two changes in the baseline first. To record its results, run {way_out}.",
        )


def _baseline(workspace: Workspace, name: str, working: System) -> tuple[str, System, Committed | None]:
    """Find the baseline by tuner's own names, and then by git's. `git:` forces git's."""
    ref = name.removeprefix(_GIT)
    unknown = InputError("")
    if ref == name:
        try:
            return (*workspace.resolve(name), None)
        except InputError as error:
            unknown = error
    found = read_ref(workspace.layout, ref, workspace.roots, working, workspace.versions.drafts)
    if found is None:
        raise InputError(
            f"{unknown.message} git knows no commit '{ref}' here.".strip(),
            f"{unknown.hint} A shallow clone lacks most refs: `git fetch origin BRANCH`, then use FETCH_HEAD.".strip(),
        )
    label = found.commit[:8] if found.commit.startswith(ref) else f"{ref} ({found.commit[:8]})"
    return label, found.system, found


def _pinned(engine: Engine, patterns: Sequence[str]) -> list[Case]:
    """List the pinned cases, of any split."""
    cases = engine.cases.cases()
    for pattern in patterns:
        if not any(matches(case.id, pattern) for case in cases):
            raise InputError(f"No case matches the pin '{pattern}'.", "`tuner dataset list` shows the ids.")
    pinned = [case for case in cases if PINNED in case.tags or any(matches(case.id, p) for p in patterns)]
    if ungradable := [case.id for case in pinned if not engine.grading.can_grade(case)]:
        raise InputError(f"Nothing grades the pinned {some(ungradable)}.", "Give it an `expected` answer, or unpin it.")
    engine.grading.check(pinned)
    return pinned


def _pair(
    engine: Engine,
    before: Side,
    after: Side,
    cases: Sequence[Case],
    old: Mapping[str, Measure],
    new: Mapping[str, Measure],
) -> dict[str, Pair]:
    """Pair the two sides, running only the cases that no record covers."""
    sides = [
        (side, dict(known), [c for c in cases if c.id not in known]) for side, known in ((before, old), (after, new))
    ]
    _prepare(engine, *(side for side, _, left in sides if left))
    for side, known, left in sides:
        known.update((found.case.id, found) for found in measure(engine.runner, side, left, "check"))
    pairs = {case.id: Pair(sides[0][1][case.id], sides[1][1][case.id]) for case in cases}
    if swapped := [pair.case for pair in pairs.values() if pair.swapped]:
        _prepare(engine, before, after)
        pairs |= {pair.case.id: pair for pair in compare(engine.runner, before, after, swapped, "check")}
    return pairs


def _repeat(
    engine: Engine, before: Side | None, after: Side, name: str, cases: Sequence[Case], numbers: range
) -> list[Pair]:
    """Run cases again on fresh draws. Without `before`, the first side of each pair has no tries."""
    _prepare(engine, *filter(None, (before, after)))
    # Each side has draws of its own, or a request that both make would get one stored reply.
    second = replace(after, draws=[f"{name}-after-{after.draws[0]}-{number}" for number in numbers])
    if before is None:
        return [Pair(Measure(found.case, []), found) for found in measure(engine.runner, second, cases, "check")]
    first = replace(before, draws=[f"{name}-before-{before.draws[0]}-{number}" for number in numbers])
    return compare(engine.runner, first, second, cases, "check")


def _prepare(engine: Engine, *sides: Side) -> None:
    for side in sides:
        try:
            engine.target.check(side.system)
        except InputError as error:  # The working files may have mended what the baseline gets wrong.
            raise InputError(f"In {side.label}: {error.message}", error.hint) from None
        engine.check_models(side.system)


def _exit_code(finding: Finding, fail_on_unsure: bool) -> int:
    if finding.status in ("worse", "pinned case lost"):
        return _FOUND_WORSE
    return int(finding.status == "incomplete" or (fail_on_unsure and finding.status == "cannot tell"))


def _warnings(before: Side, unrecorded: int, *, accept: bool) -> Iterator[str]:
    if unrecorded:
        yield (
            f"For {count(unrecorded, 'case')}, {before.label} ran on today's application or tool code, so a change to "
            "that code would go unnoticed. To catch one, run `tuner eval` and commit systems/ before you change it."
        )
    if accept:
        yield (
            f"{before.label} was recorded on other code or another model. If you meant to change that, "
            f"`tuner eval {before.label} --fresh` makes today's results its baseline."
        )
