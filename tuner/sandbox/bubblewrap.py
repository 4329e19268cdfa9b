"""Isolation by Linux namespaces. The code sees the system's programs and tuner's Python, and nothing else."""

import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tuner.core.config.sandbox import SandboxSettings
from tuner.sandbox.engine import Launch, Limit, Running, readable

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_ETC = ("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "java*", "ssl/openssl.cnf")
_PRIVATE_MEMORY = re.compile(r"^Rss(?:Anon|Shmem):\s*(\d+)", re.MULTILINE)


class Bubblewrap:
    """Starts scripts in new Linux namespaces, through `bwrap`."""

    name = "bubblewrap"

    def __init__(self, program: str, settings: SandboxSettings, root: Path) -> None:
        python = {Path(sys.prefix), Path(sys.base_prefix)}
        shown = [*python, *{folder.resolve() for folder in python} - python, *readable(settings, root)]
        self._program = program
        self._view = list(view(shown, hidden=[root.resolve(), Path.home()]))
        usage = subprocess.run([program, "--help"], capture_output=True, text=True, timeout=30, check=False).stdout
        self._flags = ["--disable-userns"] if "--disable-userns" in usage else []

    def start(self, launch: Launch) -> Running:
        work, tmp = str(launch.folder.work), str(launch.folder.tmp)
        path = f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin"
        env = {"PATH": path, "HOME": "/tmp", "TMPDIR": "/tmp", **launch.env}
        options = [
            *("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--hostname", "sandbox", *self._flags),
            # With the shell as process 1, the kernel ends all the others before bubblewrap returns.
            *("--die-with-parent", "--new-session", "--as-pid-1"),
            *("--bind", tmp, "/tmp", "--bind", work, "/workspace", "--chdir", "/workspace", *self._view),
            *("--proc", "/proc", "--dev", "/dev", "--bind", tmp, "/dev/shm"),
            *("--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/"),
            *(word for name, value in env.items() for word in ("--setenv", name, value)),
        ]
        script = _process_cap(launch.limits.processes) + launch.script
        return _Namespace([self._program, *options], script, launch)


def view(shown: Sequence[Path], hidden: Sequence[Path]) -> Iterator[str]:
    """Yield the mounts that show the system and `shown`, but none of `hidden` that lies within them."""
    system = [Path(name) for name in SYSTEM] + [path for name in _ETC for path in sorted(Path("/etc").glob(name))]
    folders = [path for path in system if path.exists()]
    folders += [path for path in shown if path != Path("/") and path not in folders]
    masks = {path for path in hidden if path.is_dir() and any(folder in path.parents for folder in folders)}
    for path in sorted({*folders, *masks}, key=lambda path: (len(path.parts), path)):
        yield from ("--ro-bind", str(path), str(path)) if path in folders else ("--tmpfs", str(path))
    for path in masks:
        yield from ("--remount-ro", str(path))
    # An environment made in the project's own folder holds its keys, and pip.conf may hold a password.
    for secret in (folder / name for folder in shown for name in (".env", "pip.conf", "credentials.toml")):
        if secret.is_file():
            yield from ("--ro-bind", os.devnull, str(secret))


def _process_cap(processes: int) -> str:
    """Make a `ulimit` line as a backstop between polls. Before Linux 5.14 it would count all the user's processes."""
    if [int(number) for number in re.findall(r"\d+", os.uname().release)[:2]] < [5, 14]:
        return ""
    return f"{{ ulimit -u {2 * processes} || ulimit -p {2 * processes}; }} 2>/dev/null\n"


class _Namespace(Running):
    def __init__(self, command: list[str], script: str, launch: Launch) -> None:
        self._limits = launch.limits
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb") as info:
            try:
                arguments = [*command, "--info-fd", str(writing), "/bin/sh", "-c", script]
                super().__init__(arguments, {}, launch.folder.work, [writing])
            finally:
                os.close(writing)
            told = info.read()
        self._init: int | None = json.loads(told)["child-pid"] if told else None

    def exceeded(self) -> Limit | None:
        try:
            processes = [path for path in Path(f"/proc/{self._init}/root/proc").iterdir() if path.name.isdigit()]
        except OSError:
            return None
        if len(processes) > self._limits.processes:
            return "processes"
        kilobytes = 0
        for process in processes:
            with suppress(OSError):
                kilobytes += sum(map(int, _PRIVATE_MEMORY.findall((process / "status").read_text("latin-1"))))
        return "memory" if kilobytes > self._limits.memory_mb * 1024 else None

    def end(self) -> None:
        if self._init and self.process.poll() is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.kill(self._init, signal.SIGKILL)
                self.process.wait(30)
        if self.process.poll() is None:
            super().end()
