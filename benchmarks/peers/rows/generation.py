"""Local generation beside transformers' `generate` and llama.cpp's server, all in float32.

SmolLM2-135M-Instruct decodes greedily, and is timed once it is loaded. tuner's time is a whole `eval`, which stores
every reply. The work is 64 Banking77 cases behind 24 fixed examples, and 40 GSM8K replies of up to 256 tokens.

llama.cpp has its prompt cache and float32 keys and values, and its fastest number of slots counts. conda-forge's build
uses no more than SSE3. One built with GGML_NATIVE=ON took 15.6 s and 81.4 s in a separate run, where conda-forge's took
24.0 s and 104 s, and tuner 6.7 s and 37.5 s. Pass such a build with --llama-server.
"""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from operator import eq

from benchmarks.peers import workloads
from benchmarks.peers.bench import Bench
from benchmarks.peers.environments import TOOLS, conda_program, python_with
from benchmarks.peers.race import OURS, Results, Tools, Worked, against, model_folder, ours, race, timings
from benchmarks.peers.tables import Table
from benchmarks.peers.workloads import Work
from tuner.graders.number import read_number

LLAMA_CPP = "9222"
SINGLY, BATCHED, LLAMA = "`generate`, one at a time", "`generate`, batched", "llama.cpp"
STEPWISE = "Solve the problem step by step."


def run(bench: Bench) -> Iterator[Table]:
    def intents(size: float) -> Work:
        return workloads.intents(bench.data, round(64 * size), examples=24) | {"max_tokens": 16}

    def sums(size: float) -> Work:
        return workloads.sums(bench.data, round(40 * size), STEPWISE) | {"max_tokens": 256}

    yield from race(
        bench, _tools(bench, batches=(16,), slots=(1, 4)), intents, partial(_table, "Banking77, 24 fixed examples")
    )
    tools = _tools(bench, batches=(16, 40), slots=(40,))
    yield from race(bench, tools, sums, partial(_table, "GSM8K, replies of up to 256 tokens"))


def _tools(bench: Bench, batches: Sequence[int], slots: Sequence[int]) -> Tools:
    tools = {OURS: ours("generate", "float32")}
    if bench.wants("transformers"):
        script = [python_with(bench.home, "trl"), TOOLS / "generate_transformers.py"]
        tools |= {SINGLY: [*script, "1"]} | {f"{BATCHED} by {size}": [*script, str(size)] for size in batches}
    if bench.wants(LLAMA):
        server = bench.llama_server or conda_program(bench.home, LLAMA, LLAMA_CPP, "llama-server")
        gguf = bench.work / "model.gguf"
        if not gguf.exists():
            bench.time(
                [python_with(bench.home, "trl"), TOOLS / "to_gguf.py", model_folder(), gguf, "float32"], bench.work
            )
        script = [sys.executable, TOOLS / "generate_llama.py", server.absolute(), gguf]
        tools |= {f"{LLAMA}, slots: {count}": [*script, str(count)] for count in slots}
    return tools


def _table(title: str, work: Work, results: Results) -> Table:
    answers, texts = [answer for _, answer in work["cases"]], results[OURS][0].said["texts"]

    def right(run: Worked) -> str:
        return str(sum(map(_is_right, run.said["texts"], answers)))

    columns = {"same text as tuner": lambda run: str(sum(map(eq, run.said["texts"], texts))), "right": right}
    targets = [*against(results, SINGLY, 10), *against(results, BATCHED, 2), *against(results, LLAMA, 1)]
    return timings(f"{title}: {len(answers)} cases", results, columns, *targets)


def _is_right(text: str, answer: str) -> bool:
    return read_number(text) == read_number(answer) if "####" in answer else text.strip().lower() == answer
