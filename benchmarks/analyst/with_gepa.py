"""gepa 0.1.4, with its defaults but for the size of its minibatch.

It stops after 24 analyst calls with a minibatch of 3, and after 12 with one of 24. A minibatch without a miss costs no
analyst call, so it also stops after 30 agent calls for each case that it was given.
"""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.analyst.metric import field_feedback, grade
from benchmarks.analyst.run import Run

ANALYST_CALLS = {3: 24, 24: 12}
CALLS_PER_CASE = 30


class Adapter:
    """Runs cases for gepa, and shows them as its default adapter does. Of two prompts, each gets its own fields."""

    propose_new_texts = None

    def __init__(self, run: Run) -> None:
        self.run, self.best = run, -1.0

    def evaluate(self, batch: list[dict], candidate: dict[str, str], capture_traces: bool = False):
        from gepa import EvaluationBatch

        replies = [self.run.answer(candidate, case) for case in batch]
        tries = list(zip(batch, replies, strict=True))
        scores = [grade(case["expected"], reply)[0] for case, reply in tries]
        return EvaluationBatch(outputs=replies, scores=scores, trajectories=tries if capture_traces else None)

    def make_reflective_dataset(self, candidate: dict[str, str], batch, names: list[str]) -> dict[str, list[dict]]:
        return {name: [self._shown(name, case, reply) for case, reply in batch.trajectories] for name in names}

    def _shown(self, name: str, case: dict, reply: str) -> dict[str, str]:
        feedback = grade(case["expected"], reply)[1]
        if len(self.run.task.prompts) > 1:
            own, fields = self.run.task.fields[name], json.loads(reply)
            said = field_feedback(case["expected"], fields)
            reply, feedback = json.dumps({key: fields[key] for key in own}), " ".join(said[key] for key in own)
        return {"Inputs": case["input"], "Generated Outputs": reply, "Feedback": feedback}

    def on_valset_evaluated(self, event: dict) -> None:
        if event["average_score"] > self.best:
            self.best = event["average_score"]
            if event["candidate_idx"]:
                self.run.keep(event["candidate"])


def tune(run: Run, minibatch: int, folder: Path) -> None:
    if not (folder / "gepa").exists():
        install = ["pip", "install", "--quiet", "--no-deps", "--target", folder, "gepa==0.1.4"]
        subprocess.run([sys.executable, "-m", *install], check=True)
    sys.path.insert(0, str(folder))
    import gepa

    task, adapter = run.task, Adapter(run)
    run.keep(task.prompts)
    result = gepa.optimize(
        seed_candidate=dict(task.prompts),
        trainset=task.train,
        valset=task.dev,
        adapter=adapter,
        reflection_lm=run.ask,
        reflection_minibatch_size=min(minibatch, len(task.train)),
        max_metric_calls=CALLS_PER_CASE * len(task.train + task.dev),
        stop_callbacks=lambda _: run.record["analyst_calls"] >= ANALYST_CALLS[minibatch],
        callbacks=[adapter],
        seed=run.seed,
    )
    run.save(candidates=result.num_candidates)
    handed_over = {name: text.strip() for name, text in result.best_candidate.items()}
    if handed_over != run.record["bests"][-1]["prompts"]:
        raise SystemExit("gepa's result is not the last best prompt that was recorded.")
