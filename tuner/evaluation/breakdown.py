"""A paired comparison taken apart: by class, by label and by field."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean

from tuner.core.case import Case
from tuner.core.record import Record
from tuner.core.tries import Try
from tuner.evaluation.pairs import EPSILON, Measure, Pair
from tuner.evaluation.proof import unit_of
from tuner.evaluation.statistics import paired_interval
from tuner.graders.exact import comparable

OTHER = "(other)"
"""In a confusion matrix, a reply that is none of the labels."""
_LONGEST_LABEL = 80

Scored = tuple[Case, float, float]


class Change(Record):
    """How the score of one class or field moved between two systems."""

    cases: int
    before: float
    after: float
    low: float
    high: float
    gained: int
    lost: int


class Labelling(Record):
    """How well one system gives each label."""

    macro_f1: float
    """The mean of `f1`."""
    f1: dict[str, float]
    """Of each label that one of the cases expects."""
    confusion: dict[str, dict[str, int]]
    """Tries, by the label expected and then by the label given."""


class Labels(Record):
    """Both systems' results on a task whose answers are labels."""

    before: Labelling
    after: Labelling


def by_class(pairs: Iterable[Pair]) -> dict[str, Change]:
    return _changes((pair.case.class_, (pair.case, pair.before.score, pair.after.score)) for pair in pairs)


def by_field(pairs: Iterable[Pair], fields: Callable[[Case, Try], Mapping[str, float]]) -> dict[str, Change]:
    def scored(pair: Pair) -> Iterable[tuple[str, Scored]]:
        before, after = ([fields(pair.case, result) for result in side.tries] for side in (pair.before, pair.after))
        for name in before[0]:
            yield name, (pair.case, fmean(parts[name] for parts in before), fmean(parts[name] for parts in after))

    return _changes(row for pair in pairs for row in scored(pair))


def _changes(rows: Iterable[tuple[str, Scored]]) -> dict[str, Change]:
    named = defaultdict(list)
    for name, scored in rows:
        named[name].append(scored)
    return {name: _change(named[name]) for name in sorted(named)}


def _change(scored: Sequence[Scored]) -> Change:
    units = defaultdict(list)
    for case, before, after in scored:
        units[unit_of(case)].append(after - before)
    low, high = paired_interval(list(units.values()))
    return Change(
        cases=len(scored),
        before=fmean(before for _, before, _ in scored),
        after=fmean(after for _, _, after in scored),
        low=low,
        high=high,
        gained=sum(after - before > EPSILON for _, before, after in scored),
        lost=sum(before - after > EPSILON for _, before, after in scored),
    )


def label_set(cases: Sequence[Case], is_exact: Callable[[Case], bool]) -> dict[str, str]:
    """Find the labels, each with its spelling. Answers are labels if they name the class, or if they recur."""
    short = [case for case in cases if _is_short(case.answer or "")]
    named = [case for case in short if case.answer == case.class_]
    exact = [case for case in short if is_exact(case)]
    recur = 2 * len({_folded(case.answer) for case in exact}) <= len(exact)
    labels = {_folded(case.answer): (case.answer or "").strip() for case in [*(exact if recur else []), *named]}
    return labels if len(labels) > 1 else {}


def by_label(pairs: Iterable[Pair], labels: Mapping[str, str]) -> Labels | None:
    labelled = [pair for pair in pairs if _folded(pair.case.answer) in labels]
    if not labelled:
        return None
    before, after = [pair.before for pair in labelled], [pair.after for pair in labelled]
    return Labels(before=_labelling(before, labels), after=_labelling(after, labels))


def _labelling(measures: Iterable[Measure], labels: Mapping[str, str]) -> Labelling:
    confusion: defaultdict[str, Counter[str]] = defaultdict(Counter)
    given: Counter[str] = Counter()
    for measure in measures:
        expected = labels[_folded(measure.case.answer)]
        for result in measure.tries:
            # The graders have the last word on whether a reply is the expected label.
            said = labels.get(_folded(result.trajectory.text), OTHER)
            said = expected if result.passed else OTHER if said == expected else said
            confusion[expected][said] += 1
            given[said] += 1
    rows = sorted(confusion.items())
    f1 = {label: 2 * row[label] / (row.total() + given[label]) for label, row in rows}
    return Labelling(macro_f1=fmean(f1.values()), f1=f1, confusion={label: dict(row) for label, row in rows})


def _is_short(answer: str) -> bool:
    answer = answer.strip()
    return 0 < len(answer) <= _LONGEST_LABEL and "\n" not in answer and answer[0] not in "{["


def _folded(text: str | None) -> str:
    return comparable(text or "", case_sensitive=False)
