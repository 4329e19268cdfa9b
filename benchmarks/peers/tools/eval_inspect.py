"""Inspect on cases.jsonl: python eval_inspect.py URL WORKERS PROMPT. Prints the number passed."""

import sys

from inspect_ai import Task, eval
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import match
from inspect_ai.solver import generate, system_message

url, workers, prompt = sys.argv[1:]
task = Task(
    dataset=json_dataset("cases.jsonl", FieldSpec(target="expected")),
    solver=[system_message(prompt), generate()],
    scorer=match("exact"),
)
(log,) = eval(
    task,
    model="openai-api/bench/bench",
    model_base_url=url,
    max_connections=int(workers),
    temperature=0,
    display="none",
)
if log.status != "success":
    sys.exit(str(log.error))
print(round(log.results.scores[0].metrics["accuracy"].value * log.results.completed_samples))
