"""One run of one tool: the agent and the analyst as the tool reaches them, and the record of what it spent."""

import json
import os
import threading
import urllib.request
from collections import Counter
from pathlib import Path
from statistics import fmean

from benchmarks.analyst.agents import Agent
from benchmarks.analyst.metric import grade

TIMEOUT = 86_400
SPENDING = ("agent_calls", "analyst_calls", "analyst_tokens")


def post(base_url: str, body: dict, key: str | None) -> dict:
    """Send one chat completion, once."""
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
    request = urllib.request.Request(f"{base_url.rstrip('/')}/chat/completions", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request, timeout=TIMEOUT) as response:
        return json.load(response)


class Run:
    """Counts every tool's calls in the same way, and saves each prompt that becomes its best."""

    def __init__(self, agent: Agent, tool: str, seed: int, analyst_url: str, analyst_model: str, out: Path) -> None:
        self.agent, self.task, self.seed = agent, agent.task, seed
        self.url, self.model, self.name = analyst_url, analyst_model, f"{agent.task.name}-{seed}-{tool}"
        self.path, self.lock, self.asked = out / f"{self.name}.json", threading.RLock(), Counter()
        self.held_out = {case["input"] for case in self.task.test}
        self.record = {"task": self.task.name, "seed": seed, "tool": tool, "analyst": analyst_model, "finished": False}
        self.record |= dict.fromkeys((*SPENDING, "proof_calls", "scoring_calls"), 0) | {"bests": []}

    def count(self, text: str) -> None:
        """Count one run of a case. A tool runs test cases only to prove its result, so those are counted apart."""
        with self.lock:
            self.record["proof_calls" if text.strip() in self.held_out else "agent_calls"] += 1

    def answer(self, prompts: dict[str, str], case: dict) -> str:
        self.count(case["input"])
        return self.agent.run(prompts, case["input"])

    def forward(self, body: dict) -> dict:
        """Pass a request to the analyst, and count the tokens that the endpoint reports."""
        response = post(self.url, body | {"model": self.model}, os.environ.get("ANALYST_API_KEY"))
        with self.lock:
            self.record["analyst_calls"] += 1
            self.record["analyst_tokens"] += response["usage"]["prompt_tokens"] + response["usage"]["completion_tokens"]
            self.save()
        return response

    def ask(self, text: str) -> str:
        """Ask the analyst. A repeat has a new seed, so that an endpoint which stores replies draws again."""
        self.asked[text] += 1
        try:
            response = self.forward({"messages": [{"role": "user", "content": text}], "seed": self.asked[text]})
            return response["choices"][0]["message"]["content"]
        except Exception as error:
            # gepa would only log an ordinary exception, and go on without its analyst.
            raise SystemExit(f"The analyst at {self.url} failed: {error!r}") from error

    def keep(self, prompts: dict[str, str], *, score: bool = True) -> dict:
        """Record what the tool would hand over now, with what it has spent and its test score."""
        prompts = {name: text.strip() for name, text in prompts.items()}
        best = {name: self.record[name] for name in SPENDING}
        best |= {"bytes": sum(len(text.encode()) for text in prompts.values()), "test": None, "prompts": prompts}
        if score:
            test = self.task.test
            best["test"] = fmean(grade(case["expected"], self.agent.run(prompts, case["input"]))[0] for case in test)
            self.record["scoring_calls"] += len(test)
        self.record["bests"].append(best)
        self.save()
        return best

    def save(self, **changes: object) -> None:
        with self.lock:
            self.record |= changes
            part = self.path.with_suffix(".part")
            part.write_text(json.dumps(self.record, indent=1))
            part.replace(self.path)
