"""How Python, JavaScript, JSON and TOML quote a string: what its escapes mean, and how to write any text in it."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from tuner.systems.literals.literal import Units

Language = Literal["python", "javascript", "json", "toml"]

_HEX = "[0-9a-fA-F]"
_ECMA = rf"\\u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}|\\(?:\r\n|x{_HEX}{{2}}|u\{{{_HEX}+\}}|u{_HEX}{{4}}|.)"
_ESCAPES = {
    "python": rf"""\\(?:\r?\n|N\{{[^}}]*\}}|x{_HEX}{{2}}|u{_HEX}{{4}}|U{_HEX}{{8}}|[0-7]{{1,3}}|[\\'"abfnrtv])""",
    "javascript": _ECMA,
    "json": _ECMA,
    "toml": rf"\\(?:\s+|u{_HEX}{{4}}|U{_HEX}{{8}}|.)",
}
_SHORT = {"\n": r"\n", "\r": r"\r", "\t": r"\t", "\\": r"\\"}


class Atom(NamedTuple):
    """One unit of a value, with the way it is written."""

    unit: str
    source: str


@dataclass(frozen=True)
class Quoting:
    """The form of one quoted string."""

    language: Language
    prefix: str
    quote: str
    raw: bool = False
    newline: str = "\n"
    ascii: bool = False
    """Whether to escape all else than ASCII, as in a file whose encoding may lack a character."""

    @property
    def is_multiline(self) -> bool:
        return len(self.quote) == 3 or self.quote == "`"

    @property
    def interpolates(self) -> bool:
        return self.quote == "`" or bool({"f", "t"} & set(self.prefix.lower()))

    def read(self, source: str) -> Iterator[Atom]:
        """Read what stands between the quotes and placeholders. A line continuation has an empty unit."""
        braces = r"\{\{|\}\}|" if self.language == "python" and self.interpolates else ""
        escapes = "" if self.raw else f"{_ESCAPES[self.language]}|"
        for token in re.findall(rf"{escapes}{braces}\r\n|.", source, re.DOTALL):
            is_escape = len(token) > 1 and token[0] == "\\"
            yield Atom(self._unescaped(token) if is_escape else token[-1], token)

    def write(self, unit: str, following: str) -> str:
        """Write one unit. `following` is the next one, or empty at the end."""
        if len(unit) > 1:
            return unit
        if unit == "\n" and self.is_multiline:
            return self.newline
        if unit in "{}" and self.language == "python" and self.interpolates:
            return unit * 2
        if self.raw:
            return unit
        closes = unit == self.quote[0] and (len(self.quote) == 1 or following in ("", unit))
        if closes or (self.quote == "`" and unit + following == "${"):
            return "\\" + unit
        return escaped(unit, self.ascii, pairs=self.language in ("javascript", "json"))

    def holds(self, units: Units) -> bool:
        """Tell whether this form is worth trying for these units."""
        if not self.interpolates and any(len(unit) > 1 for unit in units):
            return False
        return not self.raw or all(u in "\n\t" or (u.isprintable() and (u.isascii() or not self.ascii)) for u in units)

    def general(self, units: Units) -> "Quoting":
        """Return the nearest form that can hold any text, and the placeholders among these units."""
        has_placeholders = any(len(unit) > 1 for unit in units)
        if self.language == "python":
            return replace(self, prefix=re.sub("[rRuU]", "", self.prefix) or "f" * has_placeholders, raw=False)
        if self.language == "toml":
            return replace(self, quote='"' * len(self.quote), raw=False)
        return replace(self, quote="`") if has_placeholders else self

    def multiline(self) -> "Quoting":
        """Return the form that takes line breaks as they are, if the language has one."""
        quote = {"javascript": "`", "json": self.quote}.get(self.language, self.quote[0] * 3)
        return replace(self, quote=quote)

    def _unescaped(self, token: str) -> str:
        if token[1] in "\r\n" or (self.language == "toml" and token[1].isspace()):
            return ""
        if token.startswith("\\u{"):
            return chr(int(token[3:-1], 16))
        if self.language != "python" and len(token) == 2 and token[1] not in "bfnrtv0":
            return token[1]
        text = codecs.decode(token.encode(), "unicode_escape")
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def escaped(char: str, ascii: bool, *, pairs: bool = False) -> str:
    """Escape a backslash, and a character that would not show. With `pairs`, a large one becomes two surrogates."""
    if char in _SHORT or (char.isprintable() and (char.isascii() or not ascii)):
        return _SHORT.get(char, char)
    if ord(char) > 0xFFFF and not pairs:
        return f"\\U{ord(char):08x}"
    return "\\u" + char.encode("utf-16-be", "surrogatepass").hex(" ", 2).replace(" ", "\\u")
