"""Running the user's own programs. They are trusted, so there is no sandbox, but none outlives its try."""

import errno
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from tuner.core.case import as_text
from tuner.core.errors import InputError
from tuner.core.keys import Mask, named_like_keys
from tuner.core.text import clip

MAX_OUTPUT = 1 << 20
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_SHORTEST_KEY = 12
_ORDINARY = re.compile(
    r"PATH|PATHEXT|HOME|USER(NAME|PROFILE)?|LANG|LC_\w+|XDG_\w+|TZ|TMPDIR|TE?MP|SYSTEMROOT|VIRTUAL_ENV"
)


@dataclass(frozen=True)
class Streams:
    """A program's input and output, in files: it cannot block on them as on pipes, nor can a child hold them open."""

    stdin: IO[bytes]
    stdout: IO[bytes]
    stderr: IO[bytes]

    @property
    def flooded(self) -> bool:
        return (
            os.fstat(self.stdout.fileno()).st_size > MAX_OUTPUT
            or os.fstat(self.stderr.fileno()).st_size > 64 * MAX_OUTPUT
        )

    def output(self) -> str:
        self.stdout.seek(0)
        return self.stdout.read(MAX_OUTPUT).decode(errors="replace").replace("\r\n", "\n").strip()

    def complaint(self) -> str:
        return log_tail(self.stderr)


def log_tail(file: IO[bytes], separator: str = " | ") -> str:
    """Read the end of a log, where a traceback has its cause."""
    file.seek(max(file.seek(0, os.SEEK_END) - 4000, 0))
    lines = [line for line in without_keys(file.read().decode(errors="replace")).splitlines() if line.strip(" ^~")]
    return separator.join(clip(line, 300) for line in lines[-3:])


def without_keys(error: str) -> str:
    """Mask the keys in an error, which may quote a header and goes into the store, to the analyst and into reports."""
    return Mask(named_like_keys(os.environ.items()), _SHORTEST_KEY, shapes=False)(error)


@contextmanager
def streams(given: str) -> Iterator[Streams]:
    with ExitStack() as stack:
        files = Streams(*(stack.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(3)))
        files.stdin.write(given.encode(errors="replace"))
        files.stdin.seek(0)
        yield files


@contextmanager
def running(
    argv: Sequence[str], folder: Path, env: Mapping[str, str], files: Streams
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start a program in a session of its own, so that Ctrl-C lets it finish and its children end with it."""
    try:
        process = subprocess.Popen(
            argv,
            cwd=folder,
            env=env,
            stdin=files.stdin,
            stdout=files.stdout,
            stderr=files.stderr,
            start_new_session=True,
        )
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.EACCES, errno.ENOEXEC):
            raise
        hint = "Check `command` in the config. A script needs a #! line, or its interpreter before it."
        raise InputError(f"{argv[0]} cannot be run: {error.strerror}.", hint) from None
    try:
        yield process
    finally:
        end_group(process.pid)
        process.kill()
        process.wait()


def end_group(leader: int) -> None:
    if os.name != "nt":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def find_program(name: str, root: Path) -> str:
    """Find a program. `python` is tuner's own unless another is active: the PATH's seldom has the user's packages."""
    if name in ("python", "python3") and not (os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")):
        return sys.executable
    if found := shutil.which(str(root / name) if "/" in name else name):
        return found
    raise InputError(f"There is no program '{name}' that can be run.", "Install it, or give its path.")


def placeholders(argv: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name for word in argv for name in _PLACEHOLDER.findall(word)))


def filled(argv: Iterable[str], values: Mapping[str, object]) -> list[str]:
    """Fill in a command's placeholders in one pass. Each value stays within its own argument."""

    def value(found: re.Match[str]) -> str:
        return as_text(values[found[1]]).replace("\0", "") if found[1] in values else found[0]

    return [_PLACEHOLDER.sub(value, word).encode(errors="replace").decode() for word in argv]


def bare_environment(granted: Iterable[str]) -> dict[str, str]:
    """Return the ordinary variables and the granted ones, so that a program gets no key unless it is named."""
    return {k: v for k, v in os.environ.items() if _ORDINARY.fullmatch(k)} | variables({name: name for name in granted})


def variables(names: Mapping[str, str]) -> dict[str, str]:
    """Map each key to the value of the variable that it names."""
    for name in names.values():
        if name not in os.environ:
            raise InputError(
                f"agents.yaml names the variable {clip(name, 12)!r}, which is not set.", "Set it, or put it in .env."
            )
    return {key: os.environ[name] for key, name in names.items()}
