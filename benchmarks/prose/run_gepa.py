"""gepa on the simulation, with its defaults. Runs in an environment of its own: a task on stdin, a result on stdout."""

import json
import random
import re
import sys
from collections import defaultdict

import gepa
import simulation
from gepa.adapters.default_adapter.default_adapter import EvaluationResult

_EXAMPLE = re.compile(r"## Inputs\n(.*?)\n+## Generated Outputs\n.*?\n+## Feedback\n(.*?)\n", re.DOTALL)


class Silent:
    def log(self, message: str) -> None:
        pass


class Models:
    def __init__(self, seed: int, validation: list[dict]) -> None:
        self.draw, self.calls = random.Random(f"gepa {seed}"), 0
        self.validation = {case["input"] for case in validation}
        self.seen: defaultdict[str, set[str]] = defaultdict(set)
        self.validated: dict[str, int] = {}

    def agent(self, messages: list[dict]) -> str:
        prompt, message = (each["content"] for each in messages)
        self.calls += 1
        self.seen[prompt].add(message)
        if self.seen[prompt] >= self.validation:
            self.validated.setdefault(prompt, self.calls)
        return simulation.answer(prompt, message, self.draw)

    def analyst(self, shown: str) -> str:
        self.calls += 1
        prompt = shown.split("```")[1].strip()
        for message, feedback in _EXAMPLE.findall(shown):
            expected = re.search(r"Expected '(\w+)'", feedback)
            if expected and (guess := simulation.guess(prompt, message, expected[1], self.draw)):
                prompt = simulation.edited(prompt, guess)
        return f"```\n{prompt}\n```"


def evaluate(case: dict, reply: str) -> EvaluationResult:
    right = reply == case["answer"]
    return EvaluationResult(float(right), "Correct." if right else f"Expected '{case['answer']}', got '{reply}'.")


def run(seed: int, train: list[dict], dev: list[dict], budget: int) -> dict:
    models = Models(seed, dev)
    trainset, valset = (
        [{"input": case["input"], "answer": case["expected"], "additional_context": {}} for case in cases]
        for cases in (train, dev)
    )
    result = gepa.optimize(
        seed_candidate={"system_prompt": simulation.PROMPT.strip()},
        trainset=trainset,
        valset=valset,
        task_lm=models.agent,
        reflection_lm=models.analyst,
        evaluator=evaluate,
        max_metric_calls=budget,
        seed=seed,
        logger=Silent(),
    )
    assert result.num_candidates > 1, "gepa made no candidate, so its reflection failed"
    best, bests = -1.0, []
    for candidate, validated in zip(result.candidates, result.val_aggregate_scores, strict=True):
        if validated > best:
            best, prompt = validated, candidate["system_prompt"]
            bests.append((models.validated[prompt], prompt))
    assert bests[-1][1] == result.best_candidate["system_prompt"]
    return {"bests": bests, "calls": models.calls}


if __name__ == "__main__":
    json.dump([run(**task) for task in json.load(sys.stdin)], sys.stdout)
