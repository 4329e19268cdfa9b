"""Reads a prompt as clauses, each with the label that it speaks for, however the prompt is laid out.

A clause is a sentence, a quoted phrase, a table cell or an example's input. It belongs to the label that it names, or
else to the label that heads its line, list or section. A label's name is a clause too.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_ASKED = "input|message|text|query|user|customer|email|q"
_ANSWERED = "reply|output|answer|assistant|response|expected|label|intent|a"
_EXAMPLE = re.compile(
    rf"^[ \t>*-]*(?:{_ASKED})\**:\**((?:(?!^[ \t>*-]*(?:{_ASKED})\**:|^#).)*?)"
    rf"\n[ \t>*-]*(?:{_ANSWERED})\**:\**\s*([^\n]*)",
    re.I | re.M | re.S,
)
_BULLET = re.compile(r"(?:[-*+•]|\d+[.)])\s+")
_QUOTED = re.compile(r"\"([^\"]*)\"|“([^”]*)”|(?<!\w)'(.*?)'(?!\w)")
_ARROW = r"(?:-+>|=>|→)"
_DENIED = re.compile(r"\b(?:not|never|than|instead of|unlike|n't|versus|vs\.?)(?: (?:use|as|with|to))?\W*$", re.I)
_EXCLUSION = re.compile(r"\W*(?:not (?:for|when|if)|(?:do not|don't|never) (?:use|choose|pick)|exclud|except)", re.I)
_LINKS = "if|when|for|only|unless|and|or|not|is|means|covers|applies|even|otherwise|instead|because|but|rather|by"
_FILLER = re.compile(
    rf"\b(?:{_LINKS}|{_ASKED}|{_ANSWERED}|a|an|the|it|to|as|of|are|use|choose|such|like|than|also|only|one|exactly|"
    r"(?:example|cue|word|keyword|phrase|phrasing|signal|include|message)s?|typical|urgency|sentiment|categories)\b",
    re.I,
)
"""A clause of nothing but these words is what is left around labels and quotes, and says nothing."""
_TITLE = re.compile(r"(?!.*(?i:example|cue|typical|includ|such as|keyword|phras|when))(?:\*\*.*\*\*:?|[A-Z -]+|.*:)")


@dataclass(frozen=True)
class Scope:
    """A line whose label, if it has one, passes to the lines under it. Deeper lines have a greater `depth`."""

    depth: float
    label: str | None
    ends_at_blank: bool


class Reader:
    """Finds the clauses for one field. `fields` has all that the prompt answers, since one's section ends another's."""

    def __init__(self, fields: dict[str, Sequence[str]], field: str) -> None:
        self.labels = fields[field]
        every = sorted((label for labels in fields.values() for label in labels), key=len, reverse=True)
        names = "|".join(fields)
        # A label that is an ordinary word is not meant in "high standards".
        spelt = (label if "_" in label else rf"{label}(?!-\w| (?!(?:{_LINKS}|{names})\b)[a-z])" for label in every)
        self.mention = re.compile(rf"(?<![\w-])(?:{'|'.join(spelt)})(?!\w)", re.I)
        loose = "|".join(label.replace("_", "[_ ]") for label in every)
        self.head = re.compile(
            rf"\W*(?:\d+[.)]\W*)?(?:(?:{names}|label|category|use|choose)\W+)?({loose})(?: (?:{names}))?[*`\"'\]>]*"
            rf"\s*(?:$|[:=(—–]|-+ |{_ARROW}|(?:when|if|for|means|covers)\b)",
            re.I,
        )

    def read(self, prompt: str) -> list[tuple[str, str]]:
        """List the prompt's clauses with their labels."""
        found = [(label.replace("_", " "), label) for label in self._named(prompt)]

        def take(example: re.Match[str]) -> str:
            labels = self._named(example[2])
            found.extend((example[1], label) for label in labels)
            return "" if labels else example[0]

        prompt = re.sub(rf"\s*<({_ASKED}|{_ANSWERED})>(.*?)</\1>", r"\n\1: \2", prompt, flags=re.S)
        prompt = re.sub(rf"\n\s*(?={_ARROW})", " ", _EXAMPLE.sub(take, prompt))
        for text, label in self._lines(prompt):
            found += self._clauses(text, label)
        cleaned = ((" ".join(text.split()).strip(" -–—:;,=>→()[]\"'"), label) for text, label in found)
        telling = ((text, label) for text, label in cleaned if re.search(r"\w{3}", _FILLER.sub("", text)))
        return list(dict.fromkeys((text, label) for text, label in telling if label in self.labels))

    def _named(self, text: str) -> list[str]:
        return [name.lower() for name in self.mention.findall(text)]

    def _lines(self, prompt: str) -> Iterator[tuple[str, str | None]]:
        """Yield each line or table cell, with the label that heads it or stands above it."""
        above: list[Scope] = []
        after_blank = False
        for line in prompt.expandtabs(4).split("\n"):
            if not (text := line.strip()):
                after_blank = True
                continue
            indent, bullet = len(line) - len(line.lstrip()), _BULLET.match(text)
            level = len(text) - len(text.lstrip("#"))
            cells = text[bullet.end() if bullet else 0 :].split("|")
            heads = [self.head.match(cell) for cell in cells]
            label = next((head[1].lower().replace(" ", "_") for head in heads if head), None)
            cells = [cell[head.end() :] if head else cell for cell, head in zip(cells, heads, strict=True)]
            depth = level - 10 if level else indent + 0.5 * bool(bullet)
            title = not bullet and bool(label or _TITLE.fullmatch(text))
            while above and (
                above[-1].depth > depth
                or (
                    above[-1].depth == depth and (level or bullet or title or (after_blank and above[-1].ends_at_blank))
                )
            ):
                above.pop()
            owner = label or (above[-1].label if above else None)
            yield from ((cell, owner) for cell in cells if label or not level)
            is_bare = bool(label) and not re.search(r"\w", "".join(cells))
            above.append(Scope(depth, owner, not is_bare))
            if len(above) > 1 and above[-2].depth == depth:
                del above[-2]
            after_blank = False

    def _clauses(self, text: str, owner: str | None) -> Iterator[tuple[str, str | None]]:
        quotes: list[str] = []

        def set_aside(quoted: re.Match[str]) -> str:
            phrase = quoted[quoted.lastindex]
            if self.mention.fullmatch(phrase):
                return f"`{phrase}`"
            quotes.append(phrase)
            return f"⟦{len(quotes) - 1}⟧"

        text = re.sub(r"\b(?:e\.g|i\.e|etc|vs)\.", "", _QUOTED.sub(set_aside, text))
        text = re.sub(
            r"\(([^()]* [^()]*)\)", lambda aside: f"; {aside[1]};" if self._named(aside[1]) else aside[0], text
        )
        for sentence in re.split(rf"(?:(?<=[.?!])\s+|;)(?!\s*{_ARROW})", text):
            for part, label in self._parts(sentence, owner):
                yield from ((quotes[int(number)], label) for number in re.findall(r"⟦(\d+)⟧", part))
                rest = re.sub(r"⟦\d+⟧[,/ ]*|[*`]|\b(?:for )?examples?:", "", self.mention.sub("", part), flags=re.I)
                yield rest, label

    def _parts(self, sentence: str, owner: str | None) -> Iterator[tuple[str, str | None]]:
        """Share a sentence out among the labels that it names. A bare list of labels says nothing about any."""
        groups: list[list[re.Match[str]]] = []
        for found in self.mention.finditer(sentence):
            if found[0].lower() not in self.labels or _DENIED.search(sentence[: found.start()]):
                continue
            if groups and re.fullmatch(r"\W*(?:(?:or|and)\W+)?", sentence[groups[-1][-1].end() : found.start()]):
                groups[-1].append(found)
            else:
                groups.append([found])
        if not groups:
            yield sentence, None if _EXCLUSION.match(sentence) else owner
            return
        before, after, first = sentence[: groups[0][0].start()], sentence[groups[0][-1].end() :], 0
        if re.match(r"[*`]* (?:for|when|if)\b", after) or re.fullmatch(r"[\s*`]*(?:\w+[\s*`]+)?", before):
            cuts = [group[0].start() for group in groups[1:]]
            if owner and re.search(r",(?: and| but| while)?(?: use)?[\s*`]*$", before):
                yield before, owner
                first = len(before)
        else:
            cuts = [group[-1].end() for group in groups[:-1]]
        for group, start, end in zip(groups, [first, *cuts], [*cuts, None], strict=True):
            if len(group) == 1 or re.search(_ARROW, sentence[start : group[0].start()]):
                yield from ((sentence[start:end], found[0].lower()) for found in group)
