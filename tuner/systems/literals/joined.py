"""Writes a new value into one or several joined strings, so that what did not change is written as it was."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate, groupby

from tuner.systems.literals.literal import Units
from tuner.systems.literals.quoting import Atom, Quoting

_COMMENT = re.compile(r"[ \t]*(?:#[^\r\n]*|//[^\r\n]*|/\*.*?\*/)", re.DOTALL)

_Placed = tuple[str, str | None]
"""A unit of the new value, and the way it was written if it was there before."""


@dataclass(frozen=True)
class Piece:
    """One quoted string."""

    quoting: Quoting
    atoms: Sequence[Atom]
    head: str = ""
    tail: str = ""
    """Line continuations just inside the quotes."""
    gap: str = ""
    """The source between the piece before and this one, comments included."""

    @classmethod
    def of(cls, quoting: Quoting, atoms: Sequence[Atom], gap: str) -> "Piece":
        """Make a piece in which each line continuation is part of the atom after it."""
        head, pending, kept = "", "", list[Atom]()
        for unit, source in atoms:
            if unit:
                kept.append(Atom(unit, pending + source))
            head += "" if kept else source
            pending = pending + source if kept and not unit else ""
        return cls(quoting, kept, head, pending, gap)


@dataclass(frozen=True)
class Joined:
    """Strings that make one value: side by side, with `+`, or as a list that is joined with `separator`."""

    pieces: Sequence[Piece]
    separator: str = ""

    @property
    def units(self) -> list[str]:
        return [atom.unit for _, atom in self._atoms()]

    def spell(self, units: Units) -> Iterator[str]:
        """Yield the source for another value: first with the old escapes and quotes, then in a form for any text."""
        shares = self._share_out(units)
        for afresh in (False, True):
            source, gaps = "", list[str]()
            for number, (piece, share) in enumerate(zip(self.pieces, shares, strict=True)):
                gaps += [piece.gap] if number else []
                if share is not None:
                    if source:
                        source, gaps = source + _merged(gaps), []
                    source += self._line_gap.join(self._write(piece, share, afresh))
            yield source + _comments_of(gaps)

    def _atoms(self) -> Iterator[tuple[int, Atom]]:
        for number, piece in enumerate(self.pieces):
            after = self.separator if number + 1 < len(self.pieces) else ""
            yield from ((number, atom) for atom in [*piece.atoms, *(Atom(char, "") for char in after)])

    def _share_out(self, units: Units) -> list[list[_Placed] | None]:
        """Give each unit to the piece that had it, or had what it follows or replaces. None drops a piece."""
        old = list(self._atoms())
        shares: list[list[_Placed]] = [[] for _ in self.pieces]
        for same, start, end, new in _differences([atom.unit for _, atom in old], units):
            if same:
                for number, atom in old[start:end]:
                    shares[number].append((atom.unit, atom.source or None))
            else:
                shares[old[start if end > start else max(start - 1, 0)][0] if old else 0] += [(u, None) for u in new]
        ends, carried, size = list[list[_Placed] | None](), list[_Placed](), len(self.separator)
        for number, share in enumerate(shares):
            share, carried = carried + share, []
            if self.separator and number + 1 < len(shares):
                is_whole = [unit for unit, _ in share[-size:]] == list(self.separator)
                ends.append(share[:-size] if is_whole else None)
                carried = [] if is_whole else share
            else:
                ends.append(share if share or self.separator or not self.pieces[number].atoms else None)
        # With nothing after it, a comment between the pieces would no longer be part of the string.
        if ends[-1] is None and any(_COMMENT.search(piece.gap) for piece in self.pieces):
            ends[-1] = []
        return ends

    @property
    def _line_gap(self) -> str:
        """What goes between two pieces on lines of their own, if the pieces are laid out so."""
        gaps = (re.sub(r"(?:[ \t]*\r?\n)+(?=[ \t]*\r?\n)", "", _COMMENT.sub("", piece.gap)) for piece in self.pieces)
        return next((gap for gap in gaps if "\n" in gap), "") if self.separator in ("", "\n") else ""

    def _write(self, piece: Piece, share: list[_Placed], afresh: bool) -> Iterator[str]:
        """Write a piece. One that gains line breaks becomes several pieces, or else a multi-line string."""
        quoting, units, before = piece.quoting, [unit for unit, _ in share], [atom.unit for atom in piece.atoms]
        if units != before and (afresh or not quoting.holds(units)):
            quoting, share = quoting.general(units), [(unit, None) for unit in units]
        rows = [share]
        if units.count("\n") > before.count("\n") and not quoting.is_multiline:
            if self._line_gap:
                rows = _rows(share, self.separator)
            elif not afresh and len(self.pieces) == 1:
                quoting, rows = quoting.multiline(), [[(unit, None) for unit in units]]
        for row in rows:
            following = [*(unit for unit, _ in row[1:]), ""]
            body = "".join(
                source or quoting.write(unit, then) for (unit, source), then in zip(row, following, strict=False)
            )
            inner = f"{piece.head}{body}{piece.tail}" if len(rows) == 1 else body
            yield f"{quoting.prefix}{quoting.quote}{inner}{quoting.quote}"


def _merged(gaps: Sequence[str]) -> str:
    """Make one gap of those around pieces that were dropped. Every comment stays."""
    first, *others = [gap for gap in gaps if _COMMENT.search(gap)] or gaps[-1:]
    return first + _comments_of(others)


def _comments_of(gaps: Sequence[str]) -> str:
    commented = "".join(filter(_COMMENT.search, gaps))
    return re.sub(f"({_COMMENT.pattern})|[,+]", lambda found: found[1] or "", commented, flags=re.DOTALL)


def _rows(share: list[_Placed], separator: str) -> list[list[_Placed]]:
    """Split at line breaks. In a list the separator stands for them; elsewhere each stays at the end of its row."""
    rows: list[list[_Placed]] = [[]]
    for placed in share:
        if placed[0] == "\n" and separator:
            rows.append([])
        elif placed[0] != "\n" and rows[-1] and rows[-1][-1][0] == "\n":
            rows.append([placed])
        else:
            rows[-1].append(placed)
    return rows


def _differences(old: Units, new: Units) -> Iterator[tuple[bool, int, int, Units]]:
    """Compare word by word. Yield each stretch: whether it is the same, its span in `old`, and its units in `new`."""
    before, after = _words(old), _words(new)
    starts, places = ([0, *accumulate(map(len, words))] for words in (before, after))
    for tag, a, b, c, d in SequenceMatcher(None, before, after).get_opcodes():
        yield tag == "equal", starts[a], starts[b], new[places[c] : places[d]]


def _words(units: Units) -> list[tuple[str, ...]]:
    runs = ((is_word, tuple(run)) for is_word, run in groupby(units, str.isalnum))
    return [word for is_word, run in runs for word in ([run] if is_word else zip(run))]
