"""The tools of a system's agents, made from its config."""

import json
import tempfile
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from weakref import WeakKeyDictionary

from tuner.agent.tools.base import BoundTool, schema_fault
from tuner.agent.tools.commands import command_tool
from tuner.agent.tools.effects import Effects
from tuner.agent.tools.functions import function_tool
from tuner.agent.tools.native import native_tools
from tuner.agent.tools.servers import Server
from tuner.agent.workspace import lay_out
from tuner.core.config.document import Problem
from tuner.core.config.programs import Tool, is_url, words
from tuner.core.errors import InputError
from tuner.core.hashing import digest, hash_file
from tuner.core.system import System
from tuner.sandbox.trusted import find_program


class Toolbox:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._effects = Effects(root)
        self._made: WeakKeyDictionary[System, dict[str, list[BoundTool]]] = WeakKeyDictionary()
        self._servers: dict[str, Server] = {}
        self._folders: dict[str, Path] = {}
        self._hashes: dict[str, str] = {}
        self._open = ExitStack()
        self._lock = threading.Lock()

    def of(self, system: System, agent: str) -> list[BoundTool]:
        with self._lock:
            made = self._made.setdefault(system, {})
            if agent not in made:
                settings = system.config.agents[agent]
                own = [tool for name in settings.tools for tool in self._make(system, name)]
                made[agent] = _distinct(agent, [*own, *native_tools(system, settings)])
            return made[agent]

    def fingerprint(self, system: System) -> str:
        """Of the tools' code, where no version holds it."""
        paths = {path for tool in system.config.tools.values() for path in self._code(system, tool)}
        hashes = {path: hash_file(self._root / path) for path in paths if path not in system.files}
        with self._lock:
            # After an edit, tries must not run the old code under the new fingerprint.
            if any(self._hashes.get(path, sha) != sha for path, sha in hashes.items()):
                self._made.clear()
            self._hashes |= hashes
        return digest(hashes) if hashes else ""

    def close(self) -> None:
        with self._lock:
            self._open.close()
            self._effects.close()
            for cache in (self._made, self._servers, self._folders):
                cache.clear()

    def _make(self, system: System, name: str) -> list[BoundTool]:
        tool = system.config.tools[name]
        if tool.parameters and (fault := schema_fault(tool.parameters)):
            system.document.refuse([Problem(("tools", name, "parameters"), f"not a JSON Schema ({fault}).")])
        if tool.python:
            made = [function_tool(name, tool, self._home(system, tool))]
        elif tool.command:
            made = [command_tool(name, tool, self._argv(system, tool))]
        else:
            made = self._server(system, name, tool).tools(tool)
        if (acting := [each.spec.name for each in made if each.side_effects]) and not tool.consent:
            system.document.refuse([_no_consent(name, tool, acting)])
        return [self._effects.once(name, each) if each.side_effects else each for each in made]

    def _server(self, system: System, name: str, tool: Tool) -> Server:
        address = str(tool.mcp) if is_url(tool.mcp) else self._argv(system, tool)
        key = json.dumps([name, address, tool.env, tool.headers, tool.timeout])
        if key not in self._servers:
            self._servers[key] = Server(name, address, tool)
            self._open.callback(self._servers[key].close)
        return self._servers[key]

    def _argv(self, system: System, tool: Tool) -> list[str]:
        """A command runs in the try's folder, so the project's files that it names need their whole path."""
        program, *rest = words(tool.command or tool.mcp or "")
        home, code = self._home(system, tool), self._code(system, tool)
        first = find_program(program, home if program.removeprefix("./") in code else self._root)
        return [first, *(str(home / word) if word.removeprefix("./") in code else word for word in rest)]

    def _code(self, system: System, tool: Tool) -> list[str]:
        if tool.python:
            where = tool.python.rpartition(":")[0]
            named = [where if where.endswith(".py") else where.replace(".", "/") + ".py"]
        else:
            named = [] if is_url(tool.mcp) else words(tool.command or tool.mcp or "")
        paths = (word.removeprefix("./") for word in named if len(word) < 250 and not Path(word).is_absolute())
        return [path for path in paths if path in system.files or (self._root / path).is_file()]

    def _home(self, system: System, tool: Tool) -> Path:
        """Where the tool's code is as this system has it: the project, or for another version's code a copy."""
        code = self._code(system, tool)
        tracked = {path: system.files[path] for path in code if path in system.files}
        if all((self._root / path).is_file() and hash_file(self._root / path) == sha for path, sha in tracked.items()):
            return self._root
        if (key := digest(tracked, code)) not in self._folders:
            folder = self._folders[key] = Path(self._open.enter_context(tempfile.TemporaryDirectory(prefix="tuner-")))
            lay_out(folder, {path: (self._root / path).read_bytes() for path in code if path not in tracked})
            lay_out(folder, {path: system.read(path) for path in system.files if not path.startswith("adapters/")})
            for path in code:
                (folder / path).chmod(0o700)
        return self._folders[key]


def _no_consent(name: str, tool: Tool, acting: list[str]) -> Problem:
    cause = f"the tool '{name}' has side effects, and tuning would call it for many cases."
    hint = "Add `consent: true` to allow that."
    if tool.side_effects is None:
        cause = f"the MCP server '{name}' does not call these tools read-only: {', '.join(acting)}."
        hint = "Add `consent: true` to let them act, `side_effects: false` if they touch only the try, or use `only`."
    return Problem(("tools", name), cause, hint)


def _distinct(agent: str, tools: Iterable[BoundTool]) -> list[BoundTool]:
    named: dict[str, BoundTool] = {}
    for tool in tools:
        if named.setdefault(tool.spec.name, tool) is not tool:
            hint = "Rename one, or leave it out of an MCP server's tools with `only`."
            raise InputError(f"The agent '{agent}' has two tools called '{tool.spec.name}'.", hint)
    return list(named.values())
