"""Reads strings and expressions that are added with `+` as one value, in which each expression is a placeholder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from tuner.systems.literals.joined import Joined, Piece
from tuner.systems.literals.literal import Units


@dataclass(frozen=True)
class Expression:
    """What stands between two runs of strings."""

    placeholder: str
    source: str
    """With the `+` and the comments that join it to the strings on either side."""


@dataclass(frozen=True)
class Sum:
    """Runs of strings with an expression between each two. The first and the last run may have no string."""

    runs: Sequence[Joined]
    expressions: Sequence[Expression]

    @property
    def units(self) -> list[str]:
        after = ([each.placeholder, *run.units] for each, run in zip(self.expressions, self.runs[1:], strict=True))
        return [*self.runs[0].units, *chain(*after)]

    def spell(self, units: Units) -> Iterator[str]:
        """Yield the source for another value. The expressions are code, so they must keep their order."""
        wanted, shares = [each.placeholder for each in self.expressions], [list[str]()]
        for unit in units:
            if unit in wanted[len(shares) - 1 : len(shares)]:
                shares.append([])
            else:
                shares[-1].append(unit)
        if len(shares) == len(self.runs):
            for first, *others in zip(*(self._spell_run(*each) for each in enumerate(shares)), strict=True):
                yield first + "".join(each.source + run for each, run in zip(self.expressions, others, strict=True))

    def _spell_run(self, number: int, units: Units) -> list[str]:
        run = self.runs[number]
        quoting = next(each for each in [run, *self.runs] if each.pieces).pieces[0].quoting
        spellings = (run if run.pieces else Joined([Piece(quoting, [])])).spell(units)
        if run.pieces:
            return [source or quoting.quote * 2 for source in spellings]
        return [(f" + {source}" if number else f"{source} + ") if units else "" for source in spellings]
