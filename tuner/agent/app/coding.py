"""A command-line coding agent, which works on a repository case in a checkout of its own."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from tuner.agent.app.hosts import AppReply, CrashError
from tuner.agent.app.proxy import Proxy
from tuner.agent.app.target import Ask, OwnApp, prompt_files
from tuner.agent.try_state import MAX_FILE_BYTES, MAX_FILES, Setup, as_they_stand
from tuner.core.case import Case
from tuner.core.config.programs import App, words
from tuner.core.config.variables import expand
from tuner.core.layout import SETTINGS_FILES
from tuner.core.places import is_place
from tuner.core.protocols import Context, Model
from tuner.core.scratch import scratch_folder
from tuner.core.system import System
from tuner.core.text import strings_in
from tuner.core.usercode import command_code
from tuner.core.usercode.packages import is_installed
from tuner.core.usercode.search import Code
from tuner.sandbox.checkout import Checkout
from tuner.sandbox.confine import confined
from tuner.sandbox.engine import SandboxError, readable
from tuner.sandbox.repo import Repo, relied_on
from tuner.sandbox.sandbox import open_sandbox
from tuner.sandbox.tree import Executable, Tree, packed, write_tree
from tuner.sandbox.trusted import bare_environment
from tuner.systems.prompts import Prompts
from tuner.systems.tracking import covers

_LIMITS = {"timeout": 1800.0, "max_calls": 200}
"""In place of an application's defaults, which suit one question."""
_TUNERS_OWN = (".tuner", "dataset", "systems", ".env", *SETTINGS_FILES)
_SHARED = ("node_modules", ".venv", "venv")
_FUNCTION = re.compile(r"([\w./-]+?)(?:\.py)?:[\w.]+")
_INSIDE = Path("/tuner")


def answer_files(context: Context, cases: Sequence[Case]) -> set[Path]:
    """List the files that tell how cases are graded: tuner's own, those imported, and those that graders name."""
    names = {*_TUNERS_OWN, *(case.source.file for case in cases if case.source)}
    for check in [*context.settings.graders, *(check for case in cases for check in case.checks)]:
        options = check.model_dump()
        names.update(strings_in(options.get("copy")))
        modules = (found[1] for text in strings_in(options) if (found := _FUNCTION.fullmatch(text)))
        names.update(f"{name}.py" for module in modules for name in (module, module.replace(".", "/")))
    # A command that grades every case runs graders. One case's may run the very code that its task is about.
    commands = (str(check.model_dump().get("run") or "") for check in context.settings.graders)
    names.update(name for run in commands for name in relied_on(run) if os.path.isfile(context.root / name))  # noqa: PTH113
    return {(context.root / name).resolve() for name in names}


class CodingAgent(OwnApp):
    """Runs `app.command` in a checkout of the case's repository, with the system's tracked files laid over it.

    It gets no copy of the project, which holds the answers. Its own script and what that imports lie in a folder apart.
    """

    def __init__(self, context: Context, private: Callable[[], set[Path]]) -> None:
        """`private` lists the files and folders that the agent must not read."""
        super().__init__(context)
        self._private = private

    def check(self, system: System) -> None:
        app = self._app(system)
        self._processes.check(app)
        engine = open_sandbox(self._context.settings.sandbox, self._context.root).engine.name
        if app.confine and engine not in ("bubblewrap", "none"):
            raise SandboxError(
                f"Only bubblewrap can hide your files and tests from a coding agent, but the sandbox is {engine}.",
                "On Linux, install bubblewrap. To run it with your own permissions, set `app.confine: false`.",
            )

    def fingerprint(self, system: System) -> str:
        code, app = self._code(system), super()._app(system)
        takes_more = app.link or any("${" in value for value in app.env.values())
        return code.visible + ("" if code.known and not takes_more else self._unknown)

    def _app(self, system: System) -> App:
        app = super()._app(system)
        limits = {name: value for name, value in _LIMITS.items() if name not in app.model_fields_set}
        env = {name: expand(value) for name, value in app.env.items()}
        return app.model_copy(update={**limits, "env": env, "preload": []})

    def _code(self, system: System) -> Code:
        app = self._app(system)
        argv = [self._processes.argv(app)[0], *(word.rpartition("=")[2] for word in words(app.command or "")[1:])]
        return command_code(self._context.root, argv, (), system)

    @contextmanager
    def _host(
        self, system: System, case: Case, setup: Setup, model: Model, proxy: Proxy, state: dict[str, JsonValue]
    ) -> Iterator[Ask]:
        self.check(system)
        app, root, code = self._app(system), self._context.root, self._code(system)
        repo = Repo.of(root, case)
        private = self._private() | set(repo.private)
        with scratch_folder("app") as scratch:
            over = self._laid_over(system, code, repo)
            checkout = Checkout(repo, scratch / "workspace", over, private)
            own = self._own_files(system, code, repo, private)
            hidden = [root, repo.folder, *private]
            outside = [file for file in code.files if not any(map(file.is_relative_to, hidden))]
            launcher = _Launcher(self._context, app, scratch, hidden, outside)
            launcher.lay_out(own, named=own.keys() - over.keys())

            def ask(question: Mapping[str, Any]) -> AppReply:
                try:
                    return self._processes.ask(app, question, scratch / "workspace", proxy, launcher)
                except CrashError as crash:
                    # One that ran out of turns may have mended the code. Without a call seen, it may be an outage.
                    if not proxy.exchanges:
                        raise
                    return AppReply(str(crash), stderr=crash.stderr)
                finally:
                    state.update(_left(checkout))

            yield ask
            state |= as_they_stand(scratch / "workspace", case, whole=False)

    def _laid_over(self, system: System, code: Code, repo: Repo) -> dict[str, bytes | None]:
        """Pick the tracked files but the agent's code. In the project's own repo, they replace the old ones."""
        root, track = self._context.root, self._context.settings.track
        stale = [name for name in repo.tree() if covers(track, name)] if repo.folder == root.resolve() else []
        paths = (path for path in prompt_files(system) if not is_place(path) and root / path not in code.sources)
        files = {path: self._with_mode(path, system.read(path)) for path in paths}
        return dict.fromkeys(name for name in stale if name not in system.files) | files

    def _own_files(self, system: System, code: Code, repo: Repo, private: set[Path]) -> Tree:
        """Read the project's files that the command rests on, and the tracked ones."""
        root = self._context.root
        barred = {*private, repo.folder} - {root, *root.parents}
        found = (file for file in code.files if file.is_relative_to(root) and file.is_file() and not is_installed(file))
        names = [file.relative_to(root).as_posix() for file in found if not any(map(file.is_relative_to, barred))]
        tracked = Prompts(root).written_in({path: system.read(path) for path in prompt_files(system)})
        files = {name: (root / name).read_bytes() for name in names} | tracked
        return {name: self._with_mode(name, data) for name, data in files.items()}

    def _with_mode(self, path: str, data: bytes) -> bytes:
        return Executable(data) if os.access(self._context.root / path, os.X_OK) else data


def _left(checkout: Checkout) -> dict[str, JsonValue]:
    changes = checkout.changes()
    written = [(name, data) for name, data in changes.items() if data is not None][:MAX_FILES]
    return {
        "changes": packed(changes),
        "diff": checkout.diff(changes),
        "files": {_printable(name): data[:MAX_FILE_BYTES].decode(errors="replace") for name, data in written},
        "removed": [_printable(name) for name, data in changes.items() if data is None],
    }


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()


class _Launcher:
    """Turns the agent's command into one that runs in the checkout, without the user's keys and files."""

    def __init__(self, context: Context, app: App, scratch: Path, hidden: list[Path], shown: list[Path]) -> None:
        self._root, self._app, self._scratch, self._hidden = context.root, app, scratch, hidden
        self._confines = app.confine and context.settings.sandbox.engine != "none"
        self._shown = [*readable(context.settings.sandbox, context.root), *shown]
        self._apart = set(app.link)

    def lay_out(self, own: Tree, named: set[str]) -> None:
        """Fill the agent's own folder. Where the command has one of the `named` paths, it is led there."""
        for name in ("agent", "home", "tmp"):
            (self._scratch / name).mkdir()
        write_tree(self._scratch / "agent", own)
        self._apart |= named
        for name in (name for name in (*_SHARED, *self._app.link) if (self._root / name).exists()):
            self._shown.append(self._root / name)
            (link := self._scratch / "agent" / name).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                link.symlink_to(self._root / name)

    def __call__(self, argv: list[str], env: dict[str, str]) -> tuple[list[str], dict[str, str]]:
        base = _INSIDE if self._confines else self._scratch
        argv = [self._moved(word, base / "agent") for word in argv]
        # The model can print the environment, so the user's variables stay out unless `app.env` names them.
        tuners = {name: value for name, value in env.items() if value != os.environ.get(name) and name != "PYTHONPATH"}
        keys = {name: "tuner" for name in env if self._app.proxy and name.endswith(("_API_KEY", "_AUTH_TOKEN"))}
        env = bare_environment(()) | keys | tuners | self._app.env
        if argv[1:2] == ["-m"]:
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(base / "agent"), env.get("PYTHONPATH")]))
        if not self._confines:
            return argv, env
        env = {name: value for name, value in env.items() if not name.startswith("XDG_") or name in self._app.env}
        env |= {"PWD": "/workspace", "TMPDIR": "/tmp", "TUNER_CASE": str(base / "case.json")}
        inside = {Path("/tmp"): "tmp", Path.home(): "home", base / "agent": "agent", base / "case.json": "case.json"}
        writable = {place: self._scratch / name for place, name in (inside | {Path("/workspace"): "workspace"}).items()}
        return confined(argv, env.get("PATH", ""), writable, self._shown, self._hidden), env

    def _moved(self, word: str, folder: Path) -> str:
        option, equals, path = word.rpartition("=")
        return f"{option}{equals}{folder / path}" if path.removeprefix("./") in self._apart else word
