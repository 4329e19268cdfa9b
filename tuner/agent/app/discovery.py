"""Finds where an application's prompts live, by looking in its files for the text that it sent to its model."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from tuner.agent.app.blocks import PLAIN_PROMPTS
from tuner.core.places import SOURCES, file_of
from tuner.core.record import Record
from tuner.core.text import clip, decode, strings_in
from tuner.systems.prompts import project_files, source_files

Role = Literal["system prompt", "user template", "tool description", "output description"]

_ROLES: dict[str, Role] = {"system": "system prompt", "developer": "system prompt", "user": "user template"}
_SLOT = re.compile(
    r"\{%.*?%\}|\{#.*?#\}|\{\{[\w .|]+\}\}|\$?\{[\w.]*(?:[!:][^{}\n]*)?\}|\$[A-Za-z_]\w*|%(?:\(\w+\))?[sd]\b"
)
_LIKE_A_PROMPT = re.compile(r"prompt|instruction|system|template|persona|backstory|goal|\b(?:role|user|human)$", re.I)
_LIKE_CODE = re.compile(
    r"(?is:create (?:table|view)\b.*\(|select\s.*\sfrom\s.*;|insert into\b)|SELECT\s.*\sFROM\s|#!|[\[{]\s*[\"{]"
    r"|def \w+\(|import \w+$|function\s*\w*\(",
    re.DOTALL | re.MULTILINE,
)
_NOT_THE_APP = re.compile(r"(?:^|[/._])(?:tests?|specs?|fixtures?|docs?|dist|build|readme|changelog)[/._]", re.I)
_FEWEST_LETTERS = 12


class Found(Record):
    """A text in the application's files that is, or may be, a prompt."""

    place: str
    """As `track:` takes it."""
    line: int
    start: str
    """Its first words."""
    role: Role | None = None
    """What it was sent as, if it was seen."""


class Findings(Record):
    """What the application sent, by where it lives."""

    prompts: list[Found]
    data: list[Found]
    """Sent too, but they look like records, documents or code, which tuning must not rewrite."""
    unseen: list[Found]
    """They look like prompts, but this run did not send them."""


@dataclass(frozen=True)
class _Text:
    place: str
    line: int
    text: str
    phrases: list[str]
    """Its lines, split at placeholders, as plain words."""
    is_template: bool
    is_item: bool

    def found(self, role: Role | None = None) -> Found:
        return Found(place=self.place, line=self.line, start=clip(self.text, 60), role=role)


@dataclass
class _Sent:
    role: Role
    words: str
    rest: str
    """The words that no text has been found for yet."""
    is_example: bool
    """Whether it is the question of a worked example."""


def find_prompts(root: Path, calls: Sequence[Any], inputs: Sequence[str], entry: Sequence[str]) -> Findings:
    """Match the recorded calls with the project's strings and text files. `entry` is what starts the program."""
    sent, used = list(_sent(calls, inputs)), _used_files(root, entry)
    texts = list(_texts(root))

    def order(text: _Text) -> tuple[bool, bool, int]:
        """Of two copies of a prompt, the application's own comes first, and a whole prompt comes before its parts."""
        size = max((sum(map(len, _matching(text, each.words))) for each in sent), default=0)
        return bool(_NOT_THE_APP.search(file_of(text.place))), file_of(text.place) not in used, -size

    prompts, data, others = list[Found](), list[Found](), list[_Text]()
    for text in sorted(texts, key=order):
        if not (homes := [each for each in sent if _claim(text, each)]):
            others.append(text)
        else:
            (prompts if _is_prompt(text, homes[0]) else data).append(text.found(homes[0].role))
    unseen = [text.found() for text in others if order(text)[:2] == (False, False) and _may_be_prompt(text, prompts)]
    prompts.sort(key=lambda found: (file_of(found.place), found.line))
    data.sort(key=lambda found: found.place)
    return Findings(prompts=prompts, data=data, unseen=unseen)


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text))


def _sent(calls: Sequence[Any], inputs: Sequence[str]) -> Iterator[_Sent]:
    """Yield each different text that the application wrote. The input, replies and tools' results are not its own."""
    said: list[tuple[Role, str]] = []
    for call in calls:
        messages = (message for message in call["messages"] if message["role"] in _ROLES and "path" not in call)
        said += [(_ROLES[message["role"]], _content(message.get("content"))) for message in messages]
        said += [("tool description", text) for text in _descriptions(call.get("tools"))]
        said += [("output description", text) for text in _descriptions(call.get("response_format"))]
    examples = {text for call in calls for text in _example_questions(call["messages"])}
    for role, text in dict.fromkeys(said):
        words = f" {_words(text)} "
        for given in inputs if role == "user template" else ():
            words = words.replace(f" {_words(given)} ", " | ")
        yield _Sent(role, words, words, text in examples and "|" not in words)


def _example_questions(messages: Sequence[Any]) -> Iterator[str]:
    """Yield the user's turns that are answered already. Without a system prompt, such a turn often stands for one."""
    for asked, answer in pairwise(messages) if any(m["role"] in ("system", "developer") for m in messages) else ():
        if (asked["role"], answer["role"]) == ("user", "assistant") and not answer.get("tool_calls"):
            yield _content(asked.get("content"))


def _content(content: Any) -> str:
    parts = [part.get("text") for part in content] if isinstance(content, list) else content
    return "\n".join(strings_in(parts))


def _descriptions(value: Any) -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else []):
        yield from [item] if key == "description" and isinstance(item, str) else _descriptions(item)


def _texts(root: Path) -> Iterator[_Text]:
    for path, source in source_files(root):
        for name, literal in source.literals.items():
            if len(literal.text.split()) > 1 or not literal.text.isascii():
                yield _text(f"{path}#{name}", literal.line, literal.text, literal.placeholders, literal.is_item)
    for path in project_files(root):
        if PurePosixPath(path).suffix.lower() in PLAIN_PROMPTS:
            yield _text(path, 1, decode((root / path).read_bytes()), frozenset(), True)


def _text(place: str, line: int, text: str, placeholders: frozenset[str], is_item: bool) -> _Text:
    slots = "|".join([*map(re.escape, placeholders), _SLOT.pattern])
    # Frameworks send a docstring's first paragraph, and take the rest apart.
    shown = text.partition("\n\n")[0] if place.endswith("__doc__") else text
    phrases = list(filter(None, map(_words, re.split(f"{slots}|\n", shown))))
    return _Text(place, line, text, phrases, bool(re.search(slots, shown)), is_item)


def _matching(text: _Text, words: str) -> list[str]:
    return [phrase for phrase in text.phrases if (phrase if len(phrase) >= _FEWEST_LETTERS else f" {phrase} ") in words]


def _claim(text: _Text, sent: _Sent) -> bool:
    """Tell whether this text is in what was sent. If so, take it out, so that no copy of it is found as well."""
    phrases, rest = _matching(text, sent.rest), sent.rest
    size, least = sum(map(len, phrases)), 0.3 if "{%" in text.text else 0.7
    if not size or size < least * sum(map(len, text.phrases)):
        return False
    for phrase in phrases:
        rest = rest.replace(phrase, "|", 1)
    is_all = sent.rest == sent.words and not _words(rest)
    opens_template = text.is_template and sent.words.startswith(f" {text.phrases[0]} ") and phrases == text.phrases
    if size < _FEWEST_LETTERS and not (is_all or opens_template):
        return False
    sent.rest = rest
    return True


def _is_prompt(text: _Text, sent: _Sent) -> bool:
    if (sent.is_example or _LIKE_CODE.match(text.text)) and not text.is_template:
        return False
    if sent.role.endswith("description") or text.is_template or _LIKE_A_PROMPT.search(text.place):
        return True
    opens = sent.words.startswith(f" {text.phrases[0]}") and sent.role == "system prompt"
    return opens or (not text.is_item and bool(re.search(r"[.:?!。：](?:\s|$)", text.text)))


def _may_be_prompt(text: _Text, prompts: Sequence[Found]) -> bool:
    """Tell whether a text is long, and is named like a prompt or stands in one table or folder with one."""
    name, group = text.place.rpartition("#")[2], _group(text.place)
    is_sibling = text.is_item and group and any(_group(found.place) == group for found in prompts)
    is_long = sum(map(len, text.phrases)) >= 2 * _FEWEST_LETTERS and not name.endswith("__doc__")
    return is_long and bool(is_sibling or _LIKE_A_PROMPT.search(name if text.is_item else name.rpartition(".")[2]))


def _group(place: str) -> str:
    file, name = file_of(place), place.removeprefix(file_of(place))
    return file + name.rpartition(".")[0] if name else file.rpartition("/")[0]


def _used_files(root: Path, entry: Sequence[str]) -> set[str]:
    """Guess which files the application uses: those that its command names, those that they name, and so on."""
    names: Mapping[str, set[str]] = {path: _names_of(PurePosixPath(path)) for path in project_files(root)}
    used, words = set[str](), {*re.findall(r"[\w-]+", " ".join(entry)), "package"}
    while new := [path for path in names if path not in used and names[path] & words]:
        used.update(new)
        code = (decode((root / path).read_bytes()) for path in new if path.endswith(SOURCES))
        words = {word for text in code for word in re.findall(r"[\w-]+", text)}
    return used


def _names_of(path: PurePosixPath) -> set[str]:
    stem = path.name.partition(".")[0]
    goes_by_folder = stem in ("__init__", "__main__", "index") or not path.name.endswith(SOURCES)
    return {stem, path.parent.name} if goes_by_folder else {stem}
