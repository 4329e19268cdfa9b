"""Reads the analyst's reply: the causes that it sees, and its drafts."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

from tuner.agent.app.placeholders import ends_in_input
from tuner.core.hunks import Hunk, HunkError, apply_hunks
from tuner.core.text import clip
from tuner.levers.prose.analysis_store import Kind
from tuner.levers.prose.checks import Checks
from tuner.levers.prose.editable import Prose, is_skill

_ATTRIBUTES = r"""((?:\s+\w+\s*=\s*(?:"[^"]*"|'[^']*'))*)\s*"""
_ATTRIBUTE = re.compile(r"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
_CAUSE = re.compile(rf"<cause{_ATTRIBUTES}>(.*?)</cause>", re.DOTALL)
# A draft that was cut off has no end, and is passed over.
_DRAFT = re.compile(rf"<draft{_ATTRIBUTES}>((?:(?!<draft\s+kind).)*?</(?:whole|edit)>\s*)</draft>", re.DOTALL)
_PART = re.compile(rf"<(whole|edit){_ATTRIBUTES}>(.*?)</\1>", re.DOTALL)
_EDIT = re.compile(r"(?:<search>(.*?)</search>\s*)?<replace>(.*?)</replace>", re.DOTALL)
_FENCED = re.compile(r"^(`{3,})[\w-]*\n(.*)\n\1[ \t]*$", re.DOTALL | re.MULTILINE)
NO_DRAFT = "<no_draft/>"


@dataclass(frozen=True)
class Cause:
    """What the analyst thinks went wrong in some of the misses."""

    text: str
    kind: Kind
    numbers: list[int]


@dataclass(frozen=True)
class Text:
    """All of the prose, as one draft would have it."""

    kind: str
    summary: str
    prose: Prose
    fault: str = ""
    advice: str = ""
    """More about the fault, for the proposer alone, since it may quote a case."""
    source: str = ""
    """The draft as the analyst wrote it."""


def is_readable(reply: str, prose: Prose) -> bool:
    return bool(
        NO_DRAFT in reply.replace(" />", "/>")
        or _drafts(reply, prose)
        or ("<draft" not in reply and _CAUSE.search(reply))
    )


def read_causes(reply: str) -> Iterator[Cause]:
    for attributes, text in _CAUSE.findall(_DRAFT.sub("", reply)):
        said = _attributes(attributes)
        kind = re.sub(r"[^a-z]+", "_", said.get("kind", "").lower())
        numbers = [int(number) for number in re.findall(r"\d{1,6}", said.get("misses", ""))]
        # A kind that is not on the list never takes a case out of tuning.
        yield Cause(clip(text, 800), next((k for k in get_args(Kind) if k == kind), "missing_rule"), numbers)


def read_drafts(reply: str, starts: Mapping[str, Prose], checks: Checks) -> Iterator[Text]:
    """Apply each draft of the reply to the prose in `starts` for its kind, or else to the system's."""
    for attributes, body in _drafts(reply, checks.editable.prose):
        said = _attributes(attributes)
        kind = said.get("kind", "").strip().lower() or "rewrite"
        prose, fault, advice = _applied(body, starts.get(kind, checks.editable.prose), checks)
        yield Text(kind, said.get("summary", ""), prose, fault, advice, f"<draft{attributes}>{body}</draft>")


def _drafts(reply: str, prose: Prose) -> list[tuple[str, str]]:
    """Find each draft's attributes and body. Where there is one place, a plain fenced block is its new text."""
    if "<draft" not in reply and len(prose) == 1 and (fenced := _FENCED.search(reply)):
        return [("", f"<whole>{fenced[2]}</whole>")]
    return _DRAFT.findall(reply)


def _applied(body: str, start: Prose, checks: Checks) -> tuple[Prose, str, str]:
    prose = dict(start)
    for form, attributes, content in _PART.findall(body.replace("\r\n", "\n").encode(errors="replace").decode()):
        place = _place(_attributes(attributes).get("place", ""), prose)
        if place not in prose and not checks.editable.may_write(place):
            fault = f"it edits {clip(place, 80) or 'no place'}, which is outside the system's prose"
            return start, fault, f"The places are: {', '.join(prose)}."
        if form == "whole":
            prose[place] = _like(prose.get(place, "\n"), content)
            continue
        try:
            for search, new in _EDIT.findall(content) or [("", content)]:
                prose |= apply_hunks(prose, [_hunk(place, search, new, prose.get(place, ""), checks)])
        except HunkError as error:
            return start, f"it does not apply to {place}", str(error).removeprefix("Hunk 1: ")
    return prose, "", ""


def _attributes(text: str) -> dict[str, str]:
    return {name: double or single for name, double, single in _ATTRIBUTE.findall(text)}


def _like(old: str, new: str) -> str:
    """Give a new text the blank space that the old one had at its ends, where a program may join it to others."""
    if not new.strip():
        return ""
    start = old[: len(old) - len(old.lstrip())] if old.strip() else ""
    return start + new.strip() + old[len(old.rstrip()) :]


def _hunk(place: str, search: str, new: str, text: str, checks: Checks) -> Hunk:
    search, new = search.strip("\n"), new.strip("\n")
    if not search.strip():
        if is_skill(place) or not ends_in_input(text, checks.syntax(place)):
            return Hunk(place, "", new)
        head, gap, last = text.rstrip().rpartition("\n\n")
        return Hunk(place, text.rstrip(), f"{head}\n{new}{gap}{last}" if head else f"{new}\n\n{last}")
    # Models rewrap lines and straighten quotes when they copy.
    loose = r"\s+".join(re.sub("['\"‘’“”]", "['\"‘’“”]", re.escape(word)) for word in search.split())
    if search not in text and len(found := re.findall(loose, text)) == 1:
        return Hunk(place, found[0], new.strip())
    return Hunk(place, search, new)


def _place(name: str, prose: Prose) -> str:
    """Find the place that the analyst means. It may go by its file's name alone, and the only one by none."""
    name = name.strip().strip("`").replace("\\", "/").removeprefix("./")
    meant = [place for place in prose if not name or name in re.split("[/:#]", place)[-1:]]
    return meant[0] if name not in prose and len(meant) == 1 else name
