"""What every local tool shares: work.json in, result.json out, and the reward of GRPO."""

import json
import time
from difflib import SequenceMatcher
from pathlib import Path

WORK = json.loads(Path("work.json").read_text())
WARM_UP = [{"role": "user", "content": "Hello"}]


def conversation(question: str) -> list[dict[str, str]]:
    """An empty prompt is given too, since the chat template would put its own in its place."""
    turns = [("system", WORK["prompt"])]
    for asked, answer in WORK["examples"]:
        turns += [("user", asked), ("assistant", answer)]
    return [{"role": role, "content": text} for role, text in [*turns, ("user", question)]]


def likeness(reply: str, answer: str) -> float:
    """Graded, so that no group's rewards are all equal: tuner would skip such a group, and trl would not."""
    return SequenceMatcher(None, reply, answer).ratio()


def report(began: float, **made: object) -> None:
    Path("result.json").write_text(json.dumps({"seconds": time.perf_counter() - began, **made}))
