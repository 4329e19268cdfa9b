"""The tools that load a skill, read the files in its folder, and run its scripts in the sandbox."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from posixpath import normpath
from typing import Any

from tuner.agent.skills import Skill
from tuner.agent.tools.base import MAX_RESULT, Arguments, BoundTool, Run, failure
from tuner.agent.try_state import TryState
from tuner.core.errors import suggest
from tuner.core.messages import ToolSpec
from tuner.core.protocols import Context
from tuner.core.system import System
from tuner.core.text import marked_encoding
from tuner.sandbox.folder import sandbox_folder
from tuner.sandbox.sandbox import open_sandbox, without_varying
from tuner.sandbox.tree import Executable, Link, changes_between, overlaid, read_tree, write_tree

_INTERPRETERS = {".py": "python3", ".sh": "bash", ".js": "node", ".mjs": "node", ".cjs": "node", ".rb": "ruby"}
_LISTED = 200
_PAGE = MAX_RESULT - 100
_PATH = {"type": "string", "description": "From the skill's folder."}


def scripts_of(system: System, skill: Skill) -> list[str]:
    """List the skill's files that can be run, by their paths from its folder."""
    return [
        name
        for name, path in skill.files.items()
        if PurePosixPath(name).suffix in _INTERPRETERS or system.read(path).startswith(b"#!")
    ]


@dataclass(frozen=True)
class SkillTools:
    """Gives an agent its skills step by step: the descriptions, then one's instructions, then one of its files."""

    system: System
    skills: Mapping[str, Skill]
    context: Context

    def __iter__(self) -> Iterator[BoundTool]:
        catalogue = "".join(f"\n- {skill.name}: {skill.description}" for skill in self.skills.values())
        loads = f"Read a skill's instructions before you do a task that it covers. The skills:{catalogue}"
        if self.skills:
            yield self._tool("load_skill", loads, self._load, {}, {})
        if any(skill.files for skill in self.skills.values()):
            offset = {"type": "integer", "minimum": 0, "description": "Where to go on in a long file."}
            reads = "Read a file of a skill, such as a reference or a template that its instructions name."
            yield self._tool("read_skill_file", reads, self._read, {"path": _PATH}, {"offset": offset})
        if any(scripts_of(self.system, skill) for skill in self.skills.values()):
            optional = {"arguments": {"type": "array", "items": {"type": "string"}}, "stdin": {"type": "string"}}
            runs = "Run a script of a skill, in a folder with the skill's files and yours. It has no network."
            yield self._tool("run_skill_script", runs, self._run, {"path": _PATH}, optional)

    def _tool(self, name: str, said: str, run: Run, needed: dict[str, Any], optional: dict[str, Any]) -> BoundTool:
        properties = {"name": {"type": "string", "enum": list(self.skills)}, **needed, **optional}
        parameters = {"type": "object", "properties": properties, "required": ["name", *needed]}
        return BoundTool(ToolSpec(name=name, description=said, parameters=parameters), run)

    def _chosen(self, arguments: Arguments, try_state: TryState) -> Skill:
        skill = self.skills[arguments["name"]]
        try_state.skills += [] if skill.name in try_state.skills else [skill.name]
        return skill

    def _load(self, arguments: Arguments, try_state: TryState) -> str:
        skill = self._chosen(arguments, try_state)
        names = [*list(skill.files)[:_LISTED], *["…"] * (len(skill.files) > _LISTED)]
        return skill.body + ("\n\nThis skill's files:\n" + "\n".join(names) if names else "")

    def _read(self, arguments: Arguments, try_state: TryState) -> str:
        skill, name = self._chosen(arguments, try_state), normpath(arguments["path"])
        if name not in skill.files:
            return failure(f"the skill has no file '{name}'. {suggest(name, skill.files)}")
        data = self.system.read(skill.files[name])
        if data.startswith(b"%PDF") or (b"\0" in data and not marked_encoding(data)):
            return failure(f"{name} is not text. The skill's scripts can use it.")
        text, start = self.system.text(skill.files[name]), int(arguments.get("offset", 0))
        end = start + _PAGE
        return text[start:end] + (f"\n[The file goes on at offset {end}.]" if end < len(text) else "")

    def _run(self, arguments: Arguments, try_state: TryState) -> str:
        skill, name = self._chosen(arguments, try_state), normpath(arguments["path"])
        if name not in (scripts := scripts_of(self.system, skill)):
            return failure(f"the skill has no script '{name}'. {suggest(name, scripts)}")
        words = [_INTERPRETERS.get(PurePosixPath(name).suffix, "env"), f"./{name}", *arguments.get("arguments", ())]
        command = shlex.join(words).replace("\0", "").encode(errors="replace").decode()
        if len(command) > MAX_RESULT:
            return failure("the arguments are too long. Give the text as stdin.")
        sandbox = open_sandbox(self.context.settings.sandbox, self.context.root)
        sandbox.require(command)
        own = {each: Executable(self.system.read(path)) for each, path in skill.files.items()}
        before = overlaid(read_tree(try_state.folder), own)
        with sandbox_folder(before) as folder:
            outcome = sandbox.run(command, folder, stdin=arguments.get("stdin", ""))
            changes = changes_between(before, read_tree(folder.work))
        # A link could lead the user's own tools, which have no sandbox, out of the folder.
        kept = {each: data for each, data in changes.items() if each not in own and not isinstance(data, Link)}
        for each in sorted(kept, key=lambda each: kept[each] is not None):
            if (try_state.folder / each).is_symlink() or kept[each] is None:
                (try_state.folder / each).unlink(missing_ok=True)
        printed = without_varying(f"{outcome.stdout}\n{outcome.stderr}".strip())
        try:
            write_tree(try_state.folder, {each: data for each, data in kept.items() if data is not None})
        except (IsADirectoryError, FileExistsError, NotADirectoryError):
            return failure("the script put a file in the place of a folder.")
        if outcome.limit:
            return failure(f"the script {sandbox.describe(outcome.limit)}.")
        return (printed or "Done.") if outcome.ok else failure(f"exit status {outcome.code}. {printed}")
