"""LoRA training beside trl's `SFTTrainer`, and GRPO beside its `GRPOTrainer`, all in float32.

Both tools train SmolLM2-135M-Instruct with tuner's default recipe: rank 16 on all linear layers, and for supervised
training one epoch in batches of 8. trl's defaults recompute activations, so it also runs with that turned off. tuner
computes a shared prompt once, so it gains more with a longer one. Loss is measured on 16 rows that neither trained on.
"""

import json
from collections.abc import Iterator
from functools import partial

from benchmarks.peers import workloads
from benchmarks.peers.bench import Bench
from benchmarks.peers.environments import TOOLS, python_with
from benchmarks.peers.race import OURS, Results, Tools, against, ours, race, timings
from benchmarks.peers.tables import Table, Target
from benchmarks.peers.workloads import Work

TRL, TUNED = "trl's defaults", "trl without gradient checkpointing"


def run(bench: Bench) -> Iterator[Table]:
    def shared(size: float) -> Work:
        return workloads.intents(bench.data, round(96 * size))

    def unshared(size: float) -> Work:
        return workloads.sums(bench.data, round(16 * size), "")

    def groups(size: float) -> Work:
        steps = max(round(2 * size), 1)
        return workloads.intents(bench.data, 4 * steps, kinds=4) | {"max_tokens": 16, "steps": steps}

    tools = _tools(bench, "sft")
    yield from race(bench, tools, shared, partial(_sft, bench, "LoRA on Banking77, with a shared system prompt", 5))
    yield from race(bench, tools, unshared, partial(_sft, bench, "LoRA on GSM8K, without one", 1.5))
    yield from race(bench, _tools(bench, "grpo"), groups, _grpo)


def _tools(bench: Bench, method: str) -> Tools:
    if not bench.wants("trl"):
        return {OURS: ours(method)}
    script = [python_with(bench.home, "trl"), TOOLS / "train_trl.py", method]
    return {OURS: ours(method), TRL: script, TUNED: [*script, "--no-checkpointing"]}


def _sft(bench: Bench, title: str, least: float, work: Work, results: Results) -> Table:
    """Plain transformers and peft measure every adapter, on cases that none was trained on."""
    folders = [runs[0].folder for runs in results.values()]
    measured = bench.time([python_with(bench.home, "trl"), TOOLS / "loss_plain.py", *folders], folders[0])
    before, *after = json.loads(measured.output)
    losses = dict(zip(folders, after, strict=True))
    targets = _against_both(results, least)
    if TRL in results:
        targets.append(Target("tuner's loss, over trl's", after[0] / losses[results[TRL][0].folder], 1.05))
    columns = {f"loss, from {before:.3f}": lambda run: f"{losses[run.folder]:.3f}"}
    return timings(f"{title}: {len(work['cases'])} rows", results, columns, *targets)


def _grpo(work: Work, results: Results) -> Table:
    columns = {
        "groups learnt from": lambda run: str(run.said["groups"]),
        "reward, first step": lambda run: f"{run.said['rewards'][0]:.2f}",
        "last": lambda run: f"{run.said['rewards'][-1]:.2f}",
    }
    return timings(f"GRPO: {work['steps']} steps of 4 groups of 8", results, columns, *_against_both(results, 3))


def _against_both(results: Results, least: float) -> list[Target]:
    return [*against(results, TRL, least), *against(results, TUNED, least)]
