"""What every kind of isolation has to offer, and the kind that offers none."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from tuner.core.config.sandbox import SandboxSettings
from tuner.core.errors import TunerError
from tuner.sandbox.folder import SandboxFolder

Limit = Literal["time", "memory", "output", "disk", "processes"]

WAITING = 3
"""Time on the clock, as a multiple of the processor time allowed."""


class SandboxError(TunerError):
    """The sandbox is missing or down. It stops the run and says nothing about the code."""


@dataclass(frozen=True)
class Launch:
    """A shell script to run, with its folder, variables and limits."""

    script: str
    folder: SandboxFolder
    env: Mapping[str, str]
    limits: SandboxSettings


class Running:
    """A script that has been started, in a session of its own so that Ctrl-C does not fail it."""

    def __init__(
        self, arguments: Sequence[str], env: Mapping[str, str] | None, cwd: Path, keep: Sequence[int] = ()
    ) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            arguments, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=cwd, pass_fds=keep, start_new_session=True
        )

    def exceeded(self) -> Limit | None:
        """Name a limit on all of its processes together that they are over now."""
        return None

    def end(self) -> None:
        """Kill the script, and leave no process behind."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Engine(Protocol):
    """Starts scripts under one kind of isolation."""

    name: str

    def start(self, launch: Launch) -> Running: ...


class Unconfined:
    """Starts scripts with the user's own rights, and no isolation."""

    name = "none"

    def start(self, launch: Launch) -> Running:
        scratch = str(launch.folder.tmp)
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        env = {"PATH": path, "HOME": scratch, "TMPDIR": scratch, **launch.env}
        return Running(["/bin/sh", "-c", launch.script], env, launch.folder.work)


def readable(settings: SandboxSettings, root: Path) -> list[Path]:
    """Resolve the folders under `read:`, and refuse any that would show the user's keys."""
    folders = [(root / Path(name).expanduser()).resolve() for name in settings.read]
    for name, folder in zip(settings.read, folders, strict=True):
        if not folder.exists():
            raise SandboxError(f"`sandbox.read` names {name}, which does not exist.", "Fix tuner.yaml.")
        if root.resolve().is_relative_to(folder) or Path.home().is_relative_to(folder):
            raise SandboxError(
                f"`sandbox.read` names {name}, which holds the project or your home folder, and so your keys.",
                "Name only the folder that the code needs.",
            )
    return folders
