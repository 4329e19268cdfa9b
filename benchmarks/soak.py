"""A long run through the command line against an endpoint that spoils one reply in ten. It needs Linux's /proc.

    python -m benchmarks.soak [--tries 100000] [--command eval|start]

What tuner reports for each case is held against what the endpoint sent. Then the endpoint is healed, and the same
command must ask for the failed cases and no others. It exits 1 if anything does not add up, or if memory grows.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import linear_regression
from typing import Any

from benchmarks import soak_endpoint
from benchmarks.peers.bench import TUNER
from benchmarks.peers.endpoint import question
from benchmarks.soak_endpoint import TEAMS, is_doomed, is_missed

SHARE = 0.1
WORKERS = 32
TIMEOUT = 15
WARM = 0.2
"""The share of the tries by which every thread, connection and cache is in use."""
MOST_GROWTH = 0.05
_HELD_OUT = 20
COMMANDS = {"eval": ["eval", "--split", "train"], "start": ["start"]}


@dataclass(frozen=True)
class Sample:
    tries: int
    megabytes: float
    threads: int
    files: int


@dataclass(frozen=True)
class Ran:
    code: int
    result: dict[str, Any]
    samples: list[Sample]
    seconds: float
    peak: float


@contextmanager
def serving() -> Iterator[int]:
    command = [sys.executable, "-I", soak_endpoint.__file__, str(SHARE)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield int(process.stdout.readline())
        finally:
            process.terminate()


def ask(port: int, path: str) -> Any:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        return json.load(connection.getresponse())


def make_project(folder: Path, port: int, tries: int) -> None:
    """No lever is on, so either command makes one try of each train case. Without a dev case, some would be moved."""
    with (folder / "cases.jsonl").open("w") as file:
        for n in range(tries + _HELD_OUT):
            case = {"id": f"t{n}", "input": question(n), "expected": TEAMS[n % len(TEAMS)]}
            print(json.dumps(case | {"split": "train" if n < tries else "dev"}), file=file)
    url = f"http://127.0.0.1:{port}/v1"
    for arguments in (["init", "--model", "soak", "--base-url", url], ["dataset", "add", "cases.jsonl"]):
        subprocess.run([TUNER, *arguments], cwd=folder, check=True, capture_output=True)
    agents = folder / "agents.yaml"
    agents.write_text(agents.read_text().replace("type: openai\n", f"type: openai\n    timeout: {TIMEOUT}\n"))
    (folder / "tuner.yaml").write_text(f"levers: []\nworkers: {WORKERS}\n")


def run(folder: Path, port: int, command: str) -> Ran:
    began, samples, peak = time.monotonic(), [], 0.0
    with (folder / "result.json").open("w") as out:
        process = subprocess.Popen([TUNER, *COMMANDS[command], "--json"], cwd=folder, stdout=out)
    while process.poll() is None:
        with suppress(OSError, KeyError):  # It may end at any moment.
            home = Path(f"/proc/{process.pid}")
            status = {name: int(n) for name, n in re.findall(r"(\w+):\s+(\d+)", (home / "status").read_text())}
            files, peak = len(list((home / "fd").iterdir())), status["VmHWM"] / 1024
            samples.append(Sample(ask(port, "/count"), status["VmRSS"] / 1024, status["Threads"], files))
        time.sleep(0.25)
    result = json.loads((folder / "result.json").read_text())
    return Ran(process.returncode, result, samples, time.monotonic() - began, peak)


def outcomes(command: str, result: dict[str, Any]) -> tuple[int, set[int], set[int]]:
    """How many passed, which missed and which failed."""
    if command == "start":
        passed, missed, failed = result["cases"]["completed"], result["difficult"], result["failed"]
    else:
        passed, faults = result["passed"], result["faults"]
        missed, failed = [f for f in faults if f["score"] is not None], [f for f in faults if f["score"] is None]
    return passed, {int(case["id"][1:]) for case in missed}, {int(case["id"][1:]) for case in failed}


def account(command: str, ran: Ran, tally: dict[str, Any], tries: int, earlier_requests: int) -> dict[str, bool]:
    answered = set(map(int, tally["answered"])) & set(range(tries))
    passed, missed, failed = outcomes(command, ran.result)
    sent = requests(tally) - earlier_requests
    print(f"{ran.seconds:.0f} s, {sent:,} requests, {ran.result['usage']['calls']:,} metered.")
    print(f"{passed:,} passed, {len(missed):,} missed, {len(failed):,} failed.")
    return {
        "every case has one outcome": passed + len(missed) + len(failed) == tries,
        "the misses are the cases that got a wrong answer": missed == set(filter(is_missed, answered)),
        "the failures are the cases that got no answer": failed == set(range(tries)) - answered,
        "no answer was fetched twice": set(tally["answered"].values()) == {1},
        "the meter counted every request": ran.result["usage"]["calls"] == sent,
        "the exit code says whether any failed": ran.code == bool(failed),
    }


def requests(tally: dict[str, Any]) -> int:
    return sum(tally["answered"].values()) + sum(tally["faults"].values())


def memory(ran: Ran, tries: int) -> dict[str, bool]:
    during = [sample for sample in ran.samples if 0 < sample.tries < tries]
    print("  tries begun    MB  threads  open files")
    for tenth in range(11):
        near = min(during, key=lambda sample: abs(sample.tries - tries * tenth / 10))
        print(f"{near.tries:13,} {near.megabytes:5.0f} {near.threads:8} {near.files:11}")
    warm = [sample for sample in during if sample.tries >= tries * WARM]
    slope, _ = linear_regression([sample.tries for sample in warm], [sample.megabytes for sample in warm])
    growth = max(sample.megabytes for sample in warm) / warm[0].megabytes - 1
    print(
        f"From {WARM:.0%} of the tries on: {growth:+.1%}, or {slope * 2**20:,.0f} bytes a try. Peak {ran.peak:.0f} MB."
    )
    return {f"memory grows by at most {MOST_GROWTH:.0%}": growth <= MOST_GROWTH}


def soak(folder: Path, port: int, command: str, tries: int) -> Iterator[dict[str, bool]]:
    make_project(folder, port, tries)
    ran, tally = run(folder, port, command), ask(port, "/tally")
    faults, sent = sum(tally["faults"].values()), requests(tally)
    print(f"{faults:,} of {sent:,} replies were spoilt ({faults / sent:.1%}): {dict(sorted(tally['faults'].items()))}")
    print(f"{sum(map(is_doomed, range(tries))):,} cases had every reply spoilt.")
    yield account(command, ran, tally, tries, 0)
    yield memory(ran, tries)
    ask(port, "/heal")
    print("Again, with the endpoint healed:")
    again = run(folder, port, command)
    yield account(command, again, ask(port, "/tally"), tries, sent) | {"none failed": again.code == 0}
    yield {"`verify` passes": subprocess.run([TUNER, "verify"], cwd=folder, capture_output=True).returncode == 0}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tries", type=int, default=100_000)
    parser.add_argument("--command", choices=COMMANDS, default="eval")
    options, sound = parser.parse_args(), True
    with tempfile.TemporaryDirectory(prefix="tuner-soak-") as folder, serving() as port:
        for checks in soak(Path(folder), port, options.command, options.tries):
            for claim, holds in checks.items():
                print(f"  {'yes' if holds else 'NO '}  {claim}", flush=True)
                sound &= holds
    return int(not sound)


if __name__ == "__main__":
    sys.exit(main())
