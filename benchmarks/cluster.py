"""Throughput of `tuner eval --cluster` with one worker and with four, on an endpoint that takes its time.

python benchmarks/cluster.py [--cases 160] [--latency 2] [--threads 2]

The scheduler and each worker are processes on loopback, started with `dask`. It fails if the whole command
is under 3.5 times as fast.
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from distributed import Client

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.endpoint import Endpoint

TARGET = 3.5
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@contextmanager
def dask(*arguments: object) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        own = ("--local-directory", folder) if arguments[0] == "worker" else ()
        command = [sys.executable, "-m", "dask", *map(str, arguments), *LOOPBACK, *own]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
            try:
                yield
            finally:
                process.kill()


def tuner(folder: Path, *arguments: object) -> str:
    command = [sys.executable, "-m", "tuner", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=160)
    parser.add_argument("--latency", type=float, default=2, help="seconds for each reply")
    parser.add_argument("--threads", type=int, default=2, help="of each worker")
    options, port = parser.parse_args(), free_port()
    address, times, seconds = f"tcp://127.0.0.1:{port}", [], {}

    def slow(body: object) -> str:
        times.append(time.monotonic())
        time.sleep(options.latency)
        times.append(time.monotonic())
        return "yes"

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        endpoint = stack.enter_context(closing(Endpoint(slow)))
        rows = (json.dumps({"input": f"Question {n}?", "expected": "yes"}) for n in range(options.cases))
        (folder / "cases.jsonl").write_text("\n".join(rows))
        tuner(folder, "init", "--model", "slow", "--base-url", endpoint.url)
        tuner(folder, "dataset", "add", "cases.jsonl")
        stack.enter_context(dask("scheduler", "--port", port))
        print("workers  command, s  cases a second  first call to last reply, s")
        for workers, more in ((1, 1), (4, 3)):
            for _ in range(more):
                stack.enter_context(dask("worker", address, "--nthreads", options.threads, "--no-nanny"))
            with Client(address, timeout=120) as client:
                client.wait_for_workers(workers, timeout=120)
            times.clear()
            began = time.monotonic()
            result = json.loads(tuner(folder, "eval", "--split", "all", "--fresh", "--cluster", address, "--json"))
            whole, calling = seconds[workers] = time.monotonic() - began, max(times) - min(times)
            assert result["passed"] == result["usage"]["calls"] == len(times) // 2 == options.cases, result
            print(f"{workers:7}  {whole:10.1f}  {options.cases / calling:14.1f}  {calling:27.1f}", flush=True)
    whole, calling = (one / four for one, four in zip(seconds[1], seconds[4], strict=True))
    print(f"Four workers are {calling:.2f} times as fast as one, and {whole:.2f} times with the command's start.")
    return int(whole < TARGET)


if __name__ == "__main__":
    sys.exit(main())
