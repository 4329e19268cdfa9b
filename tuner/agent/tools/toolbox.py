"""The tools of a system's agents, made from its config."""

import json
import os
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from tuner.agent.skills import skills_of
from tuner.agent.tools.base import BoundTool, schema_fault
from tuner.agent.tools.copies import lay_out_copy, named_files, needs_copy
from tuner.agent.tools.effects import Effects, may_be_unedited, statements_hash
from tuner.agent.tools.native import native_tools
from tuner.agent.tools.programs import command_tool, function_tool
from tuner.agent.tools.servers import Server
from tuner.agent.tools.skills import scripts_of
from tuner.core.config.document import Problem
from tuner.core.config.programs import Tool, is_url, words
from tuner.core.config.settings import Settings
from tuner.core.errors import InputError
from tuner.core.fingerprints import unknown
from tuner.core.hashing import digest
from tuner.core.protocols import Context
from tuner.core.scratch import scratch_folder
from tuner.core.system import System
from tuner.core.usercode import command_code, function_code, load_function, loading
from tuner.core.usercode.search import Code
from tuner.sandbox.sandbox import sandbox_fingerprint
from tuner.sandbox.trusted import find_program


@dataclass
class _ToolCode:
    """The code of a system's tools as it was last seen, and what was made from it."""

    codes: dict[str, Code]
    elsewhere: set[str]
    """The tools that cannot run from the working files."""
    made: dict[str, list[BoundTool]] = field(default_factory=dict, compare=False)


class Toolbox:
    """Makes and keeps the tools of each system's agents, with the servers and folders that they need."""

    def __init__(self, root: Path, settings: Settings | None = None) -> None:
        self.root = root
        self._context = Context(root, settings or Settings())
        self._effects = Effects(root)
        self._found: WeakKeyDictionary[System, _ToolCode] = WeakKeyDictionary()
        self._servers: dict[str, Server] = {}
        self._folders: dict[str, Path] = {}
        self._unknown = unknown()
        self._open = ExitStack()
        self._lock = threading.Lock()

    def of(self, system: System, agent: str) -> list[BoundTool]:
        with self._lock:
            made = (self._found.get(system) or self._refresh(system)).made
            if agent not in made:
                settings = system.config.agents[agent]
                own = [tool for name in settings.tools for tool in self._make(system, name)]
                made[agent] = _distinct(agent, [*own, *native_tools(system, settings, self._context)])
            return made[agent]

    def fingerprint(self, system: System) -> str:
        """Hash all that the tools rest on beyond the system. The tries that follow run that code."""
        with self._lock:
            codes = self._refresh(system).codes
        visible = {name: mark for name, code in codes.items() if (mark := code.visible)}
        skills = (skill for agent in system.config.agents.values() for skill in skills_of(system, agent).values())
        runs_scripts = any(scripts_of(system, skill) for skill in skills)
        found = digest(visible) if visible else ""
        found += sandbox_fingerprint(self._context.settings.sandbox) if runs_scripts else ""
        return found + ("" if all(code.known for code in codes.values()) else self._unknown)

    def close(self) -> None:
        with self._lock:
            self._open.close()
            self._effects.close()
            for cache in (self._found, self._servers, self._folders):
                cache.clear()

    def _refresh(self, system: System) -> _ToolCode:
        used = dict.fromkeys(name for agent in system.config.agents.values() for name in agent.tools)
        codes = {name: self._code(system, system.config.tools[name]) for name in used}
        elsewhere = {name for name, code in codes.items() if code.files and needs_copy(system, code)}
        functions = {name for name in codes if system.config.tools[name].python}
        # Functions may share a module's state, so they all run from the same place.
        found = _ToolCode(codes, elsewhere | functions if elsewhere & functions else elsewhere)
        if found != self._found.get(system):
            self._found[system] = found
        return self._found[system]

    def _code(self, system: System, tool: Tool) -> Code:
        if tool.python:
            code = function_code(self.root, tool.python, system)
            return replace(code, known=loading.refresh(code) and code.known)
        if is_url(tool.mcp):
            return Code(self.root, known=False)
        code = command_code(self.root, words(tool.command or tool.mcp or ""), tool.env, system)
        loading.drop_old_bytecode(code.sources)
        return code

    def _make(self, system: System, name: str) -> list[BoundTool]:
        tool, code, home = system.config.tools[name], self._found[system].codes[name], self._run_folder(system, name)
        if tool.parameters and (fault := schema_fault(tool.parameters)):
            system.document.refuse([Problem(("tools", name, "parameters"), f"not a JSON Schema ({fault}).")])
        if tool.python:
            made = [function_tool(name, tool, load_function(self.root, tool.python, home, code))]
        elif tool.command:
            made = [command_tool(name, tool, self._argv(system, tool, home), self._variables(code, home))]
        else:
            made = self._server(system, name, code, home).tools(tool)
        if (acting := [each.spec.name for each in made if each.side_effects]) and not tool.consent:
            system.document.refuse([_no_consent(name, tool, acting)])
        return [self._once(system, name, each) if each.side_effects else each for each in made]

    def _once(self, system: System, name: str, made: BoundTool) -> BoundTool:
        tool, code = system.config.tools[name], self._found[system].codes[name]
        entry = tool.python.rpartition(":")[2] if tool.python else made.spec.name
        mark = digest(words(tool.command or tool.mcp or ""), statements_hash(code, entry))
        return self._effects.once(name, made, mark, partial(may_be_unedited, self.root, system, name))

    def _server(self, system: System, name: str, code: Code, home: Path) -> Server:
        tool = system.config.tools[name]
        address = str(tool.mcp) if is_url(tool.mcp) else self._argv(system, tool, home)
        key = json.dumps([name, address, tool.env, tool.headers, tool.timeout, str(home), sorted(code.files.values())])
        if key not in self._servers:
            self._servers[key] = Server(name, address, tool, self._variables(code, home))
            self._open.callback(self._servers[key].close)
        return self._servers[key]

    def _argv(self, system: System, tool: Tool, home: Path) -> list[str]:
        """Build a command line. It runs in the try's folder, so the project's files get their whole path."""
        program, *rest = words(tool.command or tool.mcp or "")
        named = named_files(self.root, system, tool)
        first = find_program(program, home if program.removeprefix("./") in named else self.root)
        return [first, *(str(home / word) if word.removeprefix("./") in named else word for word in rest)]

    def _variables(self, code: Code, home: Path) -> dict[str, str]:
        """Put a copy's modules before those of an editable install, which are the working files."""
        if home == self.root:
            return {}
        places = dict.fromkeys(code.modules.values())
        there = (home / p.relative_to(self.root) if p.is_relative_to(self.root) else p for p in places)
        return {"PYTHONPATH": os.pathsep.join(map(str, there))}

    def _run_folder(self, system: System, name: str) -> Path:
        found = self._found[system]
        if name not in found.elsewhere:
            return self.root
        codes = list(found.codes.values())
        if (key := digest(system.hash, [code.visible for code in codes])) not in self._folders:
            folder = self._open.enter_context(scratch_folder("tools"))
            lay_out_copy(folder, system, codes)
            self._folders[key] = folder
        return self._folders[key]


def _no_consent(name: str, tool: Tool, acting: list[str]) -> Problem:
    cause = f"the tool '{name}' has side effects, and tuning would call it for many cases."
    hint = "Add `consent: true` to allow that."
    if tool.side_effects is None:
        cause = f"the MCP server '{name}' doesn't mark these tools as read-only: {', '.join(acting)}."
        hint = (
            "Add `consent: true` to let them run, or `side_effects: false` if they change nothing outside the case. "
            "To leave them out, list the other tools under `only`."
        )
    return Problem(("tools", name), cause, hint)


def _distinct(agent: str, tools: Iterable[BoundTool]) -> list[BoundTool]:
    named: dict[str, BoundTool] = {}
    for tool in tools:
        if named.setdefault(tool.spec.name, tool) is not tool:
            hint = "Rename one, or leave it out of an MCP server's tools with `only`."
            raise InputError(f"The agent '{agent}' has two tools called '{tool.spec.name}'.", hint)
    return list(named.values())


class LiveToolbox(Toolbox):
    """Makes the tools of one system in real use, where they act every time."""

    def __init__(self, root: Path, settings: Settings | None = None) -> None:
        super().__init__(root, settings)
        self._codes: dict[str, Code] = {}
        self._functions: dict[str, list[BoundTool]] = {}

    def of(self, system: System, agent: str) -> list[BoundTool]:
        # A program is read anew for each call, so once its working file is edited, the version's copy must take over.
        if any(not tool.python for tool in system.config.tools.values()):
            self.fingerprint(system)
        return super().of(system, agent)

    def _code(self, system: System, tool: Tool) -> Code:
        """Find a tool's code. A function stays as it was loaded, and the application's modules are left alone."""
        if tool.python and tool.python not in self._codes:
            self._codes[tool.python] = super()._code(system, tool)
        return self._codes[tool.python] if tool.python else super()._code(system, tool)

    def _once(self, system: System, name: str, made: BoundTool) -> BoundTool:
        """Let every call act: two customers who order the same thing make two orders."""
        return made

    def _make(self, system: System, name: str) -> list[BoundTool]:
        if not system.config.tools[name].python:
            return super()._make(system, name)
        if name not in self._functions:
            self._functions[name] = super()._make(system, name)
        return self._functions[name]
