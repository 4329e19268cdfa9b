"""What a row is handed: a place to work, and a way to time a whole command."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

TUNER = Path(sys.executable).with_name("tuner")

_KEPT = ("PATH", "LANG", "LC_ALL", "TMPDIR")
# A child's peak memory starts at its parent's, so the parent is the smallest Python there is.
_LAUNCHER = """
import os, sys, time
began = time.perf_counter()
_, status, used = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
figures = [time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss]
with open(sys.argv[1], "w") as file:
    file.write(repr(figures))
sys.exit(os.waitstatus_to_exitcode(status))
"""


class BenchError(Exception):
    """A comparison could not be made, or a tool did not do the work."""


@dataclass(frozen=True)
class Timed:
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The peak resident memory of the largest process."""
    output: str


@dataclass(frozen=True)
class Bench:
    home: Path
    """Outlasts the run, and holds the peers."""
    work: Path
    repeats: int
    sizes: Sequence[float]
    peers: Sequence[str] | None
    patience: float
    """The seconds that one run of a peer may be expected to take."""
    data: Path | None = None
    """Holds the public data sets."""
    llama_server: Path | None = None

    def wants(self, peer: str) -> bool:
        return self.peers is None or peer.lower() in map(str.lower, self.peers)

    def folder(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.work))

    def time(self, command: Sequence[str | Path], folder: Path, variables: Mapping[str, str] | None = None) -> Timed:
        """With `folder` as its home too, so that it finds no key, setting or cache of the user's or an earlier run."""
        report = self.work / "timed.json"
        environment = {name: os.environ[name] for name in _KEPT if name in os.environ}
        ended = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _LAUNCHER, report, *command],
            cwd=folder,
            env={**environment, "HOME": str(folder), **(variables or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if ended.returncode:
            said = (ended.stdout + ended.stderr)[-2000:]
            raise BenchError(f"`{' '.join(map(str, command))}` ended with {ended.returncode}:\n{said}")
        seconds, cpu_seconds, peak = json.loads(report.read_text())
        return Timed(seconds, cpu_seconds, peak / (1 << 20 if sys.platform == "darwin" else 1 << 10), ended.stdout)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
