"""`eval` on an endpoint that takes 100 ms: against the ideal, against promptfoo, Inspect and DSPy, and once more.

Every tool makes one call a case and must pass every case. tuner syncs each reply to the disk before it uses it. The
ideal for 2,000 cases on 32 workers is 6.25 s, and is compared with the time from the first call to the last. That ratio
follows the processor's speed, since 320 calls a second leave only 3.1 ms of Python for each.

For docs/benchmarks.md, tuner and DSPy ran five times, promptfoo and Inspect three times, and 20,000 cases once.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import median

from benchmarks.peers.bench import TUNER, Bench, BenchError, Timed, say
from benchmarks.peers.endpoint import Counts, Endpoint, answer, question, serving
from benchmarks.peers.environments import TOOLS, node_program, pinned, python_with
from benchmarks.peers.tables import Table, Target, growth, megabytes, seconds, spread

CASES = 2000
WORKERS = 32
DELAY = 0.1
PROMPT = "Route the ticket to billing, shipping, returns or accounts. Reply with JSON that names the team."
PROMPTFOO = "0.126.0"
OURS, AGAIN = "tuner", "tuner, again"


@dataclass(frozen=True)
class Setup:
    """A tool that is ready to run on the cases in its folder."""

    name: str
    command: Sequence[str | Path]
    passed: Callable[[str], int]
    """Reads the number of cases that passed from what the command printed."""
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Ran(Timed):
    counts: Counts


Tool = Callable[[Bench, Path, str], Setup]
Results = Mapping[str, Sequence[Ran]]


def tuner(bench: Bench, folder: Path, url: str) -> Setup:
    (folder / "prompt.txt").write_text(PROMPT)
    bench.time([TUNER, "init", "--model", "bench", "--base-url", url, "--prompt", "prompt.txt"], folder)
    bench.time([TUNER, "dataset", "add", "cases.jsonl"], folder)
    command = [TUNER, "eval", "--split", "all", "-N", str(WORKERS), "--json"]
    return Setup(OURS, command, lambda output: json.loads(output)["passed"])


def promptfoo(bench: Bench, folder: Path, url: str) -> Setup:
    program = node_program(bench.home, "promptfoo", PROMPTFOO, node=(22, 22))
    cases = map(json.loads, (folder / "cases.jsonl").read_text().splitlines())
    tests = ({"vars": {"input": c["input"]}, "assert": [{"type": "equals", "value": c["expected"]}]} for c in cases)
    _write_lines(folder / "tests.jsonl", tests)
    chat = [{"role": "system", "content": PROMPT}, {"role": "user", "content": "{{input}}"}]
    provider = {"id": "openai:chat:bench", "config": {"apiBaseUrl": url, "apiKey": "none", "temperature": 0}}
    config = {"prompts": ["file://chat.json"], "providers": [provider], "tests": "file://tests.jsonl"}
    (folder / "chat.json").write_text(json.dumps(chat))
    (folder / "promptfooconfig.json").write_text(json.dumps(config))
    off = {f"PROMPTFOO_DISABLE_{what}": "1" for what in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")}
    command = [program, "eval", "--max-concurrency", str(WORKERS), "--no-table", "--no-progress-bar"]
    return Setup(f"promptfoo {PROMPTFOO}", command, lambda output: _number(r"([\d,]+) passed", output), off)


def inspect(bench: Bench, folder: Path, url: str) -> Setup:
    return _script(bench, "Inspect", "inspect_ai", url, {"BENCH_API_KEY": "none"})


def dspy(bench: Bench, folder: Path, url: str) -> Setup:
    return _script(bench, "DSPy", "dspy", url, {"LITELLM_LOCAL_MODEL_COST_MAP": "True"})


def run(bench: Bench) -> Iterator[Table]:
    tools = [tuner, *(peer for peer in (promptfoo, inspect, dspy) if bench.wants(peer.__name__))]
    found: dict[int, Results] = {}
    with serving(DELAY) as endpoint:
        warm = _in_turn(bench, endpoint, tools, WORKERS, 1)  # Installs, compiles and fills the page cache.
        peers = dict(zip([name for name in warm if name not in (OURS, AGAIN)], tools[1:], strict=True))
        for cases in (max(round(CASES * size), 1) for size in bench.sizes):
            first = min(found, default=0)
            foreseen = {name: seconds(found[first][name]) * cases / first for name in peers if first}
            slow = {name: f"{name} (about {time:,.0f} s)" for name, time in foreseen.items() if time > bench.patience}
            tools = [tuner, *(peer for name, peer in peers.items() if name not in slow)]
            found[cases] = _in_turn(bench, endpoint, tools, cases, bench.repeats if cases <= CASES else 1)
            note = (
                f"Left out, as a run would take over {bench.patience:g} s: {', '.join(slow.values())}." if slow else ""
            )
            yield replace(_table(cases, found[cases]), note=note)
    if len(found) > 1:
        few, many = min(found), max(found)
        targets = [t for name in (OURS, AGAIN) for t in growth(name, found[few][name], found[many][name], many / few)]
        yield Table(f"`eval`, from {few:,} cases to {many:,}", targets=targets)


def _in_turn(bench: Bench, endpoint: Endpoint, tools: Sequence[Tool], cases: int, repeats: int) -> Results:
    """The tools take turns, so that a slow minute of the machine's falls on all of them."""
    results = defaultdict(list)
    for tool in list(tools) * repeats:
        folder = bench.folder(tool.__name__)
        rows = ({"id": f"t{n}", "input": question(n), "expected": answer(n)} for n in range(cases))
        _write_lines(folder / "cases.jsonl", rows)
        setup = tool(bench, folder, endpoint.url)
        for name, calls in [(setup.name, cases), *([(AGAIN, 0)] if tool is tuner else [])]:
            timed = bench.time(setup.command, folder, {**setup.variables, **endpoint.as_proxy})
            counts, passed = endpoint.take_counts(), setup.passed(timed.output)
            say(f"{name}, {cases:,} cases: {timed.seconds:.2f} s")
            if (passed, counts.calls) != (cases, calls) or counts.most_at_once > WORKERS:
                raise BenchError(f"{name} did other work than was asked: {passed} of {cases} cases passed, {counts}.")
            results[name].append(Ran(**asdict(timed), counts=counts))
    return results


def _table(cases: int, results: Results) -> Table:
    ideal, ours = cases * DELAY / WORKERS, results[OURS]
    rows = [
        [
            name,
            spread((ran.counts.calls for ran in runs), 0),
            spread((ran.counts.most_at_once for ran in runs), 0),
            spread(ran.counts.seconds for ran in runs) if runs[0].counts.calls else "",
            spread(ran.seconds for ran in runs),
            spread((ran.cpu_seconds for ran in runs), 1),
            spread((ran.megabytes for ran in runs), 0),
        ]
        for name, runs in results.items()
    ]
    targets = [Target("first call to last, over the ideal", median(ran.counts.seconds for ran in ours) / ideal, 1.15)]
    if peers := [runs for name, runs in results.items() if name not in (OURS, AGAIN)]:
        above = (seconds(ours) - ideal) / (min(map(seconds, peers)) - ideal)
        targets.append(Target("time above the ideal, over the fastest peer's", above, 0.5))
        targets.append(Target("peak memory, over the least peer's", megabytes(ours) / min(map(megabytes, peers)), 1))
    targets.append(Target("again, over the first run", seconds(results[AGAIN]) / seconds(ours), 0.2))
    headers = ["tool", "calls", "at once", "first call to last, s", "whole command, s", "CPU, s", "peak memory, MB"]
    return Table(f"`eval` of {cases:,} cases (ideal {ideal:g} s; runs of each: {len(ours)})", headers, rows, targets)


def _script(bench: Bench, title: str, package: str, url: str, variables: Mapping[str, str]) -> Setup:
    name = title.lower()
    command = [python_with(bench.home, name), TOOLS / f"eval_{name}.py", url, str(WORKERS), PROMPT]
    return Setup(f"{title} {pinned(name, package)}", command, lambda output: _number(r"(\d+)\s*\Z", output), variables)


def _number(pattern: str, output: str) -> int:
    return int(found[1].replace(",", "")) if (found := re.search(pattern, output)) else 0


def _write_lines(path: Path, rows: Iterator[object]) -> None:
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
