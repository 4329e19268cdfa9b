"""Puts failures into kinds without the analyst: into stored kinds where they fit, and else into new ones.

Train failures go first, so that a kind which has one is named after train cases alone.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tuner.agent.retrieval import TextIndex
from tuner.core.hashing import digest
from tuner.core.text import clip
from tuner.dataset.modes import Assignment, Mode, Modes
from tuner.project.modes.failures import Failure, Observed
from tuner.project.modes.rules import Rules

if TYPE_CHECKING:
    from tuner.models.embeddings import Vectors

_LEAST_CASES = 2
_MANY, _LEAST_AMONG_MANY = 100, 4
"""Among so many failures, a few cases confuse the same two labels by chance."""
_MOST_TEXTS = 2000
"""Texts that are compared with each other at once. Later ones fall to the rules."""
_USUALLY = 0.8
_LONGEST_NAME = 120


class Similarity(NamedTuple):
    """A way to make vectors of texts, and the mean cosine at which a text belongs with others."""

    vectors: Callable[[Sequence[str]], "Vectors"]
    least: float


BY_WORDS = Similarity(lambda texts: TextIndex(texts).matrix(), 0.15)
LEAST_BY_MEANING = 0.4


def mode_id(*identity: str) -> str:
    return digest(*identity)[:8]


class Grouping:
    """Gives each failure its kind, if it has one. What is not stored yet is in `unsaved`."""

    def __init__(self, observed: Observed, stored: Modes, similarity: Similarity = BY_WORDS) -> None:
        self.stored, self.failures = stored, observed.failures
        self.modes = dict(stored.named)
        self._ids = [failure.id for failure in self.failures]
        known = {n: stored.assignments[id].mode for n, id in enumerate(self._ids) if id in stored.assignments}
        self._placed = {n: mode for n, mode in known.items() if mode in self.modes}
        rules = Rules(observed.cases.values())
        self._names = [rules.names(failure) for failure in self.failures]
        self._texts = [rules.wording(failure) for failure in self.failures]
        self._by_own_line()
        self._share_wordings()
        self._by_wording(similarity)
        self._like_earlier()
        for held_out in (False, True):
            self._by_rule([n for n in self._open() if self.failures[n].held_out <= held_out])

    def members(self) -> dict[str, list[Failure]]:
        """Return the failures by the id of their kind, and under "" those that have none."""
        members = defaultdict(list)
        for n, failure in enumerate(self.failures):
            members[self.stored.home(self._placed.get(n, ""))].append(failure)
        return dict(members)

    def unsaved(self, *only: str) -> Iterator[Mode | Assignment]:
        """Yield the rows that would store these kinds as they now are, or all kinds if none is named."""
        wanted = {id for id in self._placed.values() if not only or self.stored.home(id) in only}
        yield from (self.modes[id] for id in sorted(wanted) if id not in self.stored.named)
        for n, id in self._placed.items():
            earlier = self.stored.assignments.get(self._ids[n])
            if id in wanted and not (earlier and earlier.mode == id):
                seen = bool(earlier and earlier.by_analyst)
                yield Assignment(mode=id, case=self.failures[n].case.id, failure=self._ids[n], by_analyst=seen)

    def _open(self) -> list[int]:
        return [n for n in range(len(self.failures)) if n not in self._placed]

    def _by_own_line(self) -> None:
        """Count a miss of a rubric line for the kind that the line was made of."""
        for change in self.stored.changes:
            if change.kind == "rubric" and change.mode in self.modes:
                self._placed |= {n: change.mode for n in self._open() if self.failures[n].misses(change.text)}

    def _share_wordings(self) -> None:
        """Lend a miss the words about a like miss of its case, or a kind would seem to shrink where nobody wrote."""
        keys = [(failure.case.id, *names) for failure, names in zip(self.failures, self._names, strict=True)]
        missed = [n for n, failure in enumerate(self.failures) if failure.missed]
        written = {keys[n]: self._texts[n] for n in missed if self._texts[n]}
        for n in missed:
            self._texts[n] = self._texts[n] or written.get(keys[n], "")

    def _by_wording(self, similarity: Similarity) -> None:
        having = defaultdict(list)
        for n, text in enumerate(self._texts):
            if text:
                having[text].append(n)
        texts = sorted(having, key=lambda text: not self.failures[having[text][0]].notes)[:_MOST_TEXTS]
        if all(n in self._placed for text in texts for n in having[text]):
            return
        rows, sharers = similarity.vectors(texts), [having[text] for text in texts]
        for held_out in (False, True):
            sharing = [[n for n in each if self.failures[n].held_out <= held_out] for each in sharers]
            self._join(rows, sharing, similarity.least)
            left = [row for row, each in enumerate(sharing) if any(n not in self._placed for n in each)]
            for cluster in clusters(rows[left], similarity.least):
                found = [n for row in cluster for n in sharing[left[row]] if n not in self._placed]
                if self._is_enough(found):
                    text, typical = self._texts[found[0]], self.failures[found[0]]
                    name, id = clip(text[0].upper() + text[1:], _LONGEST_NAME), mode_id("wording", text)
                    mode = Mode(mode=id, name=name, origin="wording", case=typical.case.id, held_out=held_out)
                    self._place(found, mode)

    def _join(self, rows: "Vectors", sharing: Sequence[Sequence[int]], least: float) -> None:
        """Put each text's failures into the kind whose texts it is most like, if it is enough like them."""
        import numpy as np

        kinds = defaultdict(set)
        for row, each in enumerate(sharing):
            for id in {self._placed[n] for n in each if n in self._placed}:
                if self.modes[id].origin != "rule":
                    kinds[id].add(row)
        if not kinds:
            return
        ids = list(kinds)
        cosines = rows @ np.stack([rows[sorted(kinds[id])].mean(axis=0) for id in ids]).T
        for row, each in enumerate(sharing):
            same = next((id for id in ids if row in kinds[id]), None)
            if same or cosines[row].max() >= least:
                self._placed |= {n: same or ids[cosines[row].argmax()] for n in each if n not in self._placed}

    def _like_earlier(self) -> None:
        """Follow the analyst, where it has put the same miss of this case, or nearly all such misses, in one kind."""
        votes: defaultdict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
        for n, id in self._placed.items():
            if self._names[n] and (row := self.stored.assignments.get(self._ids[n])) and row.by_analyst:
                for key in ((self._names[n][0], self.failures[n].case.id), (self._names[n][0],)):
                    votes[key][self.stored.home(id)] += 1
        for n in (n for n in self._open() if self._names[n]):
            if counted := votes[self._names[n][0], self.failures[n].case.id] or votes[self._names[n][0],]:
                id, number = counted.most_common(1)[0]
                self._placed |= {n: id} if number >= _USUALLY * counted.total() else {}

    def _by_rule(self, failures: Sequence[int]) -> None:
        """Give each failure its narrowest name that is a kind already, or that enough cases share."""
        for depth in range(max((len(self._names[n]) for n in failures), default=0)):
            named = defaultdict(list)
            for n in failures:
                if n not in self._placed and depth < len(self._names[n]):
                    named[self._names[n][depth]].append(n)
            for name, found in named.items():
                has_wider = name != self._names[found[0]][-1]
                least = _LEAST_AMONG_MANY if has_wider and len(self.failures) > _MANY else _LEAST_CASES
                if (id := mode_id("rule", name)) in self.modes or self._is_enough(found, least):
                    held_out = any(self.failures[n].held_out for n in found)
                    self._place(found, Mode(mode=id, name=name, origin="rule", held_out=held_out))

    def _is_enough(self, failures: Sequence[int], least: int = _LEAST_CASES) -> bool:
        return len({self.failures[n].case.id for n in failures}) >= least

    def _place(self, failures: Sequence[int], mode: Mode) -> None:
        self.modes.setdefault(mode.mode, mode)
        self._placed |= dict.fromkeys(failures, mode.mode)


def clusters(rows: "Vectors", least: float) -> list[list[int]]:
    """Cluster rows by average linkage, until no two clusters have a mean cosine of `least`.

    Each cluster lists its most typical row first.
    """
    import numpy as np

    cosines = rows @ rows.T
    means, members = cosines.copy(), {n: [n] for n in range(len(rows))}
    np.fill_diagonal(means, -np.inf)
    done, chain = list[list[int]](), list[int]()
    while members:  # The nearest-neighbour chain algorithm, which takes quadratic time.
        chain = chain or [next(iter(members))]
        last, nearest = chain[-1], int(means[chain[-1]].argmax())
        if means[last, nearest] < least:
            done.append(members.pop(chain.pop()))
        elif len(chain) > 1 and means[last, chain[-2]] >= means[last, nearest]:
            other, chain = chain[-2], chain[:-2]
            sizes = len(members[other]), len(members[last])
            means[other] = means[:, other] = (sizes[0] * means[other] + sizes[1] * means[last]) / sum(sizes)
            members[other] += members.pop(last)
        else:
            chain.append(nearest)
            continue
        means[last] = means[:, last] = -np.inf
    return [
        [each[n] for n in (-cosines[np.ix_(each, each)].sum(axis=1).round(4)).argsort(kind="stable")] for each in done
    ]
