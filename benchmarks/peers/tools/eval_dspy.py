"""DSPy on cases.jsonl: python eval_dspy.py URL WORKERS PROMPT. Prints the number passed."""

import json
import sys
from pathlib import Path

import dspy

url, workers, prompt = sys.argv[1:]
# Without the model's type and the JSON adapter, DSPy makes each call twice.
model = dspy.LM("openai/bench", api_base=url, api_key="none", model_type="chat", temperature=0)
dspy.configure(lm=model, adapter=dspy.JSONAdapter())
cases = [
    dspy.Example(ticket=row["input"], **json.loads(row["expected"])).with_inputs("ticket")
    for row in map(json.loads, Path("cases.jsonl").read_text().splitlines())
]
evaluate = dspy.Evaluate(
    devset=cases, metric=lambda case, reply, trace=None: reply.team == case.team, num_threads=int(workers)
)
result = evaluate(dspy.Predict(dspy.Signature("ticket -> team", prompt)))
print(sum(bool(score) for _, _, score in result.results))
