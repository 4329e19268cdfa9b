"""The places in a system that hold prose: prompts, skills and the descriptions of tools, each as a named text."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from tuner.agent.app.blocks import EXAMPLES, respelt
from tuner.agent.app.target import prompt_files
from tuner.agent.skills import FOLDER, read_skills, skill_folder, skills_of
from tuner.core.config.document import Document
from tuner.core.config.edit import with_key
from tuner.core.layout import AGENTS_FILES
from tuner.core.messages import ToolSpec
from tuner.core.places import is_place
from tuner.core.system import System
from tuner.core.text import marked_encoding

Prose = dict[str, str]
"""Each place's name, with its text. A file is named by its path, and a description as `tool:NAME`."""

NEW_SKILL = re.compile(rf"{FOLDER}/[a-z0-9][a-z0-9_-]{{0,63}}\.md")
_NEW_FILE = re.compile(r"(\.?\w[\w -]{0,63}/)+(?!(?i:skill)\.)\w[\w-]{0,63}\.(md|txt)")

# What an analyst wrote into these would be run, with the application's keys at hand.
_CODE = re.compile(r"\.(py[iw]?|ipynb|[cm]?[jt]sx?|(ba|z)?sh|ps1|bat|cmd|rb|php|pl|lua|r|go|rs|java|kt|cs|c|cpp|sql)")
_LONGEST = 200_000
_NATIVE = re.compile("(load_skill|read_skill_file|run_skill_script|remember)$|transfer_to_")


class EditableProse:
    """Reads and writes the prose of `system` and its candidates. `specs` tell what a tool says if config does not."""

    def __init__(self, system: System, specs: Iterable[ToolSpec] = ()) -> None:
        self.system = system
        offered = {spec.name: spec for spec in specs}
        self.specs = list(offered.values())
        self._keys = dict(_descriptions(system, offered))
        self._unwritten = {
            name: _told(offered, name) for name, key in self._keys.items() if not _at(system.document, key)
        }
        self.prose = self.read(system)

    def read(self, system: System) -> Prose:
        texts = {path: system.text(path) if path in system.files else "" for path in _files(system)}
        return texts | {n: _at(system.document, key) or self._unwritten.get(n, "") for n, key in self._keys.items()}

    def may_write(self, name: str) -> bool:
        fresh = NEW_SKILL.fullmatch(name) and name not in self.system.files and not self.system.config.app
        in_a_skill = (
            _NEW_FILE.fullmatch(name) and name not in self.system.files and skill_folder(self.system.files, name)
        )
        return name in self.prose or bool(fresh or in_a_skill)

    def write(self, prose: Mapping[str, str]) -> System:
        """Return the system with this prose. A skill that is empty or left out is removed."""
        system, document = self.system, self.system.document
        files: dict[str, bytes | None] = {}
        for name in sorted(self.prose.keys() | prose.keys()):
            text = prose.get(name, "")
            if text == self.prose.get(name, ""):
                continue
            if name in self._keys:
                document = _described(document, self._keys[name], text.strip())
            elif (is_skill(name) or name not in system.files) and not text.strip():
                files[name] = None
            else:
                files[name] = respelt(system.read(name) if name in system.files else b"", text)
        for name, agent in system.config.agents.items():
            if not agent.prompt and (path := f"agents/{name}.md") in files:
                document = with_key(document, ("agents", name, "prompt"), path)
        if any(is_skill(path) and (data is None or path not in system.files) for path, data in files.items()):
            document = _with_skills(document, system, system.changed(files))
        return system.changed(files | {document.name: document.raw})


def is_description(name: str) -> bool:
    """Whether a place is a key of `agents.yaml`, and not a file."""
    return name.startswith(("tool:", "handoff:"))


def is_skill(name: str) -> bool:
    return name.startswith(f"{FOLDER}/")


def size(prose: Mapping[str, str]) -> int:
    """Count the bytes of the prose, without the worked examples, which have a limit of their own."""
    return sum(len(EXAMPLES.sub("", text).encode(errors="replace")) for text in prose.values())


def size_of_files(system: System) -> int:
    """Count the bytes of a system's prompts and skills by their paths alone, without reading any."""
    others = (".jsonl", ".csv", *AGENTS_FILES)
    paths = (path for path in system.files if not (path.startswith("adapters/") or path.endswith(others)))
    return sum(
        system.objects.size(system.files[p])
        for p in paths
        if is_place(p) or not _CODE.fullmatch(PurePosixPath(p).suffix.lower())
    )


def _files(system: System) -> list[str]:
    if system.config.app:
        return [path for path in prompt_files(system) if _is_prose(system, path)]
    paths = []
    for name, agent in system.config.agents.items():
        fresh = f"agents/{name}.md"
        paths += [agent.prompt] if agent.prompt else [] if fresh in system.files else [fresh]
        for skill in skills_of(system, agent).values():
            paths += [skill.path, *(path for path in skill.files.values() if path.endswith((".md", ".txt")))]
    return list(dict.fromkeys(paths))


def _is_prose(system: System, path: str) -> bool:
    if is_place(path):
        return True
    if _CODE.fullmatch(PurePosixPath(path).suffix.lower()):
        return False
    if system.objects.size(system.files[path]) > _LONGEST:
        return False
    data = system.read(path)
    return not data.startswith(b"#!") and (b"\0" not in data or bool(marked_encoding(data)))


def _descriptions(system: System, offered: Mapping[str, ToolSpec]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield each description's name, with its key in `agents.yaml`."""
    config = system.config
    used = {name: config.tools[name] for agent in config.agents.values() for name in agent.tools}
    servers = sum(bool(tool.mcp) for tool in used.values())
    foreign = [name for name in offered if not (name in used or _NATIVE.match(name))]
    for name, tool in used.items():
        if tool.mcp:
            for served in [*tool.descriptions, *(tool.only or (foreign if servers == 1 else []))]:
                yield f"tool:{served}", ("tools", name, "descriptions", served)
            continue
        yield f"tool:{name}", ("tools", name, "description")
        for argument in [*tool.arguments, *(offered[name].parameters.get("properties", {}) if name in offered else ())]:
            yield f"tool:{name}({argument})", ("tools", name, "arguments", argument)
    for name in dict.fromkeys(other for agent in config.agents.values() for other in agent.handoffs):
        yield f"handoff:{name}", ("agents", name, "description")


def _told(offered: Mapping[str, ToolSpec], place: str) -> str:
    name, _, argument = place.removeprefix("tool:").removesuffix(")").partition("(")
    if name not in offered:
        return ""
    schema = offered[name].parameters.get("properties", {}).get(argument)
    return str(schema.get("description", "")) if isinstance(schema, dict) else offered[name].description


def _at(document: Document, key: tuple[str, ...]) -> str:
    value: Any = document.data
    for part in key:
        value = value.get(part) or {}
    return value if isinstance(value, str) else ""


def _described(document: Document, key: tuple[str, ...], text: str) -> Document:
    if len(key) == 3:
        return with_key(document, key, text or None)
    texts = (document.data[key[0]][key[1]].get(key[2]) or {}) | {key[3]: text}
    return with_key(document, key[:3], {name: said for name, said in texts.items() if said} or None)


def _with_skills(document: Document, before: System, after: System) -> Document:
    """Update the agents' lists of skills: a new one goes to the entry agent, and one that is gone leaves them all."""
    old, new = read_skills(before), read_skills(after)
    for name, agent in before.config.agents.items():
        if agent.skills != "all":
            added = [skill for skill in new if skill not in old and name == before.config.entry]
            names = [*(skill for skill in agent.skills if skill in new), *added]
            if names != agent.skills:
                document = with_key(document, ("agents", name, "skills"), names or None)
    return document
