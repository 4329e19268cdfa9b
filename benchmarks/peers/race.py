"""Tools that run or train a local model, each in a process of its own, on the same file of work."""

import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.peers.bench import Bench, Timed, say
from benchmarks.peers.environments import TOOLS
from benchmarks.peers.tables import Table, Target, growth, megabytes, seconds, spread
from benchmarks.peers.workloads import Work
from tuner.models.local.source import locate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OURS = "tuner"
_LONG_SECONDS = 30
"""A run that takes longer is repeated only if it is tuner's own."""


@dataclass(frozen=True)
class Worked(Timed):
    """`seconds` are of the work, once the libraries and the model are loaded."""

    said: Mapping[str, Any]
    folder: Path


Tools = Mapping[str, Sequence[str | Path]]
Results = Mapping[str, Sequence[Worked]]


def ours(*arguments: str) -> list[str | Path]:
    return [sys.executable, TOOLS / "local_tuner.py", *arguments]


def model_folder() -> Path:
    return locate(MODEL, None).folder


def race(
    bench: Bench, tools: Tools, work: Callable[[float], Work], table: Callable[[Work, Results], Table]
) -> Iterator[Table]:
    """A table for each size, of the `work` at that size. The last one also says how tuner grew."""
    found: dict[float, Results] = {}
    for size in bench.sizes:
        first = min(found, default=0)
        foreseen = {name: seconds(found[first][name]) * size / first for name in tools if first}
        slow = [name for name, time in foreseen.items() if time > bench.patience and name != OURS]
        running = {name: command for name, command in tools.items() if name not in slow}
        found[size] = _in_turn(bench, running, work(size), bench.repeats if size <= 1 else 1)
        made = table(work(size), found[size])
        if first:
            grown = growth(f"{size / first:g} times the work", found[first][OURS], found[size][OURS], size / first)
            note = f"Left out, as a run would take over {bench.patience:g} s: {'; '.join(slow)}." if slow else ""
            made = replace(made, targets=[*made.targets, *grown], note=note)
        yield made


def timings(title: str, results: Results, columns: Mapping[str, Callable[[Worked], str]], *targets: Target) -> Table:
    """`columns` say what each tool's first run made."""
    rows = [
        [
            name,
            str(len(runs)),
            spread((run.seconds for run in runs), 1),
            f"{seconds(runs) / seconds(results[OURS]):.2f}",
            f"{megabytes(runs):,.0f}",
            *(column(runs[0]) for column in columns.values()),
        ]
        for name, runs in results.items()
    ]
    return Table(title, ["tool", "runs", "seconds", "over tuner's", "peak memory, MB", *columns], rows, targets)


def against(results: Results, peer: str, least: float) -> list[Target]:
    """Against the fastest of the tools whose names begin with `peer`, if any ran."""
    times = [seconds(runs) for name, runs in results.items() if name.startswith(peer)]
    return [Target(f"{peer}, over tuner", min(times) / seconds(results[OURS]), least, at_least=True)] if times else []


def _in_turn(bench: Bench, tools: Tools, work: Work, repeats: int) -> Results:
    results: dict[str, list[Worked]] = defaultdict(list)
    for name, command in list(tools.items()) * repeats:
        if name != OURS and results[name] and results[name][0].seconds > _LONG_SECONDS:
            continue
        folder = bench.folder("local")
        (folder / "work.json").write_text(json.dumps({**work, "model": str(model_folder())}))
        timed = bench.time(command, folder, {"HF_HUB_OFFLINE": "1"})
        said = json.loads((folder / "result.json").read_text())
        results[name].append(Worked(said["seconds"], timed.cpu_seconds, timed.megabytes, timed.output, said, folder))
        say(f"{name}, {len(work['cases'])} cases: {said['seconds']:.1f} s")
    return results
