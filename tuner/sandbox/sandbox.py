"""Choosing an engine that works, and running commands in it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path

from tuner.core.config.sandbox import SandboxSettings
from tuner.core.fingerprints import local
from tuner.core.hashing import digest
from tuner.core.text import clip
from tuner.core.usercode.packages import is_installed, releases
from tuner.sandbox.bubblewrap import Bubblewrap
from tuner.sandbox.containers import Containers
from tuner.sandbox.engine import Engine, Launch, Limit, SandboxError, Unconfined
from tuner.sandbox.folder import SandboxFolder, sandbox_folder
from tuner.sandbox.supervise import Outcome, script_for, supervise

_PROGRAMS = {"bubblewrap": "bwrap", "docker": "docker", "podman": "podman"}
_ENV = {"LANG": "C.UTF-8", "TZ": "UTC", "NO_COLOR": "1", "OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
_ENGINE_FAILED = 125
_VARYING = re.compile(
    r"(?<= at )0x[0-9a-f]{6,}|(?<= in )\d+\.\d+s\b|(?<=duration_ms[: ]) ?[\d.]+"
    r"|(?<=/tuner-sandbox-)\w+|(?<=/tmp/)tmp\w+"
)

# However many workers there are, code gets a processor, so that waiting for one is not taken for a hang.
_processors = threading.Semaphore(len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1)
_opening = threading.Lock()
_opened: dict[str, "Sandbox"] = {}


class Sandbox:
    """Runs shell commands in an engine, within the limits of the settings."""

    def __init__(self, engine: Engine, settings: SandboxSettings) -> None:
        self.engine = engine
        self.settings = settings
        self._programs: set[str] = set()

    def run(
        self,
        command: str,
        folder: SandboxFolder,
        *,
        stdin: str = "",
        seconds: int | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Outcome:
        """Run a shell command. Whatever the code does is in the outcome; a `SandboxError` is never its doing."""
        outcome = self._launch(command, folder, stdin, seconds, env or {})
        killed = outcome.code < 0 and not outcome.limit and self.engine.name != "none"
        if outcome.started and outcome.code == _ENGINE_FAILED:  # The code's own status, or an engine lost midway.
            trouble = self.trouble()
        else:
            trouble = _complaint(outcome) if killed or not outcome.started else None
        if trouble:
            raise SandboxError(
                f"The sandbox ({self.engine.name}) is down: {trouble}.",
                "No case was marked as failed. Fix the sandbox, then run the same command to continue.",
            )
        return outcome

    def trouble(self) -> str | None:
        """Say why no command can run now, or return None."""
        with sandbox_folder({}) as folder:
            outcome = self._launch(": > probe", folder, "", None, {})
        return None if outcome.ok else _complaint(outcome)

    def require(self, command: str) -> None:
        """Raise if the program that `command` begins with is not there, or every case would miss for the lack of it."""
        program = command.split()[0]
        if program in self._programs or not re.fullmatch(r"\w[\w.+-]*|/[\w./+-]+", program):
            return
        with sandbox_folder({}) as folder:
            if not self.run(f"command -v {shlex.quote(program)}", folder).ok:
                hint = (
                    "Name an image that has it under `sandbox.image`."
                    if isinstance(self.engine, Containers)
                    else "Install it. If it lies outside /usr, add its folder to `sandbox.read` and `sandbox.env.PATH`."
                )
                raise SandboxError(f"The sandbox ({self.engine.name}) has no program '{program}'.", hint)
        self._programs.add(program)

    def describe(self, limit: Limit, seconds: int | None = None) -> str:
        """Put an exceeded limit into words that can follow "the code"."""
        settings = self.settings
        return {
            "time": f"ran past the time limit of {seconds or settings.seconds} s",
            "memory": f"ran out of memory (the limit is {settings.memory_mb} MB)",
            "output": f"printed more than the limit of {settings.output_kb} KB",
            "disk": f"wrote more than the limit of {settings.disk_mb} MB",
            "processes": f"started more than the limit of {settings.processes} processes",
        }[limit]

    def _launch(
        self, command: str, folder: SandboxFolder, stdin: str, seconds: int | None, env: Mapping[str, str]
    ) -> Outcome:
        limits = self.settings.model_copy(update={"seconds": seconds}) if seconds else self.settings
        launch = Launch(script_for(command, limits), folder, {**_ENV, **env, **limits.env}, limits)
        with _processors:
            size = folder.size()
            try:
                running = self.engine.start(launch)
            except OSError as error:
                return Outcome(1, "", str(error), started=False)
            return supervise(running, launch, stdin.encode(errors="replace"), size)


def open_sandbox(settings: SandboxSettings, root: Path) -> Sandbox:
    """Open the first engine that the settings allow and that really runs a command."""
    key = digest(settings.compact(), str(root))
    with _opening:
        if key not in _opened:
            _opened[key] = _first_working(settings, root)
        return _opened[key]


def sandbox_fingerprint(settings: SandboxSettings) -> str:
    """Hash what can change an outcome, starting nothing. It holds only where the same packages are installed."""
    given = settings.env.get("PYTHONPATH", "").split(os.pathsep)
    places = [*filter(is_installed, map(Path, sys.path)), *map(Path, filter(None, given))]
    for folder in (Path(name).expanduser() for name in settings.read):
        places += [folder, *folder.glob("lib/python*/site-packages")]
    return local(digest(settings.compact(), sys.version_info[:2]), digest(releases(places)))


def without_varying(output: str) -> str:
    """Blank the addresses, timings and paths that differ from run to run, so that a model's request does not."""
    return _VARYING.sub("…", output)


def _first_working(settings: SandboxSettings, root: Path) -> Sandbox:
    if os.name != "posix":
        raise SandboxError("Model-written code cannot be run on Windows itself.", "Run tuner under WSL 2.")
    if settings.engine == "none":
        return Sandbox(Unconfined(), settings)
    reasons = []
    for name in _PROGRAMS if settings.engine == "auto" else [settings.engine]:
        trouble: str | None = "not installed"
        if program := shutil.which(_PROGRAMS[name]):
            try:
                sandbox = Sandbox(_engine(name, program, settings, root), settings)
                if not (trouble := sandbox.trouble()):
                    return sandbox
            except (OSError, subprocess.TimeoutExpired) as error:
                trouble = str(error)
        reasons.append(f"{name}: {trouble}")
    raise SandboxError(
        f"These cases run code that a model wrote, and no sandbox works here ({'; '.join(reasons)}).",
        f"On Linux, install bubblewrap. Or start Docker or Podman and pull {settings.image}. "
        "To run the code with your own permissions instead, put `sandbox: {engine: none}` in tuner.yaml.",
    )


def _engine(name: str, program: str, settings: SandboxSettings, root: Path) -> Engine:
    return Bubblewrap(program, settings, root) if name == "bubblewrap" else Containers(name, program, settings, root)


def _complaint(outcome: Outcome) -> str:
    if outcome.code < 0:
        return "it did not start in time" if outcome.limit else f"it was ended by signal {-outcome.code}"
    return clip(outcome.stderr, 240).rstrip(".") or f"it exited with {outcome.code}"
