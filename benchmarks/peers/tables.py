"""Figures with their spread, targets, and the machine, as Markdown."""

import os
import platform
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.peers.bench import Timed


@dataclass(frozen=True)
class Target:
    """A ratio of medians, and its limit."""

    what: str
    ratio: float
    limit: float
    at_least: bool = False

    @property
    def holds(self) -> bool:
        return self.ratio >= self.limit if self.at_least else self.ratio <= self.limit

    @property
    def cells(self) -> list[str]:
        wanted = f"at {'least' if self.at_least else 'most'} {self.limit:g}"
        return [self.what, f"{self.ratio:.2f}", wanted, "yes" if self.holds else "**no**"]


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    targets: Sequence[Target] = ()
    note: str = ""

    @property
    def missed(self) -> bool:
        return not all(target.holds for target in self.targets)

    def markdown(self) -> str:
        verdicts = [target.cells for target in self.targets]
        grids = [_grid(self.headers, self.rows), _grid(["ratio", "reached", "target", "holds"], verdicts)]
        return "\n\n".join([f"### {self.title}", *filter(None, [*grids, self.note])])


def seconds(runs: Iterable[Timed]) -> float:
    return median(timed.seconds for timed in runs)


def megabytes(runs: Iterable[Timed]) -> float:
    return median(timed.megabytes for timed in runs)


def growth(name: str, small: Sequence[Timed], large: Sequence[Timed], times: float) -> list[Target]:
    """Time and memory must grow no faster than the work, which is `times` as much."""
    return [
        Target(f"{name}: time", seconds(large) / seconds(small), times),
        Target(f"{name}: peak memory", megabytes(large) / megabytes(small), times),
    ]


def spread(figures: Iterable[float], digits: int = 2) -> str:
    """The median, and the least and the most where they differ."""
    ordered = sorted(figures)
    low, middle, high = (f"{figure:,.{digits}f}" for figure in (ordered[0], median(ordered), ordered[-1]))
    return middle if low == high else f"{middle} ({low}–{high})"


def hardware(folder: Path) -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    processor = next((line.partition(":")[2].strip() for line in lines if "model name" in line), platform.machine())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / (1 << 30)
    return (
        f"{processor}, {os.cpu_count()} cores, {memory:.0f} GB, {platform.system()}, "
        f"Python {platform.python_version()}. An append with fsync takes {_fsync_seconds(folder) * 1000:.1f} ms."
    )


def _fsync_seconds(folder: Path) -> float:
    times = []
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        for _ in range(50):
            began = time.perf_counter()
            file.write(bytes(4096))
            os.fsync(file.fileno())
            times.append(time.perf_counter() - began)
    return median(times)


def _grid(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headers, ["---"] * len(headers), *rows]) if rows else ""
