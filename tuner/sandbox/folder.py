"""The throwaway folder that sandboxed code may write to."""

import os
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tuner.core.errors import TunerError
from tuner.core.scratch import scratch_folder
from tuner.sandbox.tree import Executable, write_tree

_BLOCK = 4096


@dataclass(frozen=True)
class SandboxFolder:
    """The working and temporary folders of one sandboxed run."""

    home: Path

    @property
    def work(self) -> Path:
        """Where the code starts."""
        return self.home / "work"

    @property
    def tmp(self) -> Path:
        return self.home / "tmp"

    def size(self) -> int:
        total = 0
        for folder, folders, files in os.walk(self.home):
            for name in (*folders, *files):
                with suppress(OSError):
                    total += max(Path(folder, name).lstat().st_size, _BLOCK)
        return total

    def read(self, name: str, limit: int) -> bytes:
        """Read a file that the code left at the top of `work`. A link, a pipe or one over `limit` reads as empty."""
        try:
            descriptor = os.open(self.work / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError:
            return b""
        try:
            status = os.fstat(descriptor)
            return os.read(descriptor, limit) if stat.S_ISREG(status.st_mode) and status.st_size <= limit else b""
        finally:
            os.close(descriptor)


@contextmanager
def sandbox_folder(files: Mapping[str, bytes], executable: Collection[str] = ()) -> Iterator[SandboxFolder]:
    with scratch_folder("sandbox") as home:
        folder = SandboxFolder(home)
        try:
            folder.work.mkdir()
            folder.tmp.mkdir()
            write_tree(folder.work, {n: Executable(data) if n in executable else data for n, data in files.items()})
        except OSError as error:
            hint = "Free some space there, or set TMPDIR."
            raise TunerError(f"Cannot write to the sandbox's folder {home}: {error.strerror}.", hint) from None
        yield folder
