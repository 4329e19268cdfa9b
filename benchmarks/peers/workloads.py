"""The conversations that the local comparisons run, from Banking77 and GSM8K. Every tool is given the same file."""

import csv
import json
import random
from pathlib import Path
from typing import Any

from benchmarks.peers.bench import BenchError

INTENTS = (
    *("card_arrival", "exchange_rate", "change_pin", "terminate_account"),
    *("lost_or_stolen_phone", "age_limit", "request_refund", "top_up_failed"),
)

_UNSEEN = 16

Pair = list[str]
"""A question and its answer."""
Work = dict[str, Any]


def intents(data: Path | None, cases: int, *, kinds: int = 8, examples: int = 0) -> Work:
    """Behind a prompt that lists the intents, and as many fixed examples of each."""
    names = INTENTS[:kinds]
    with _file(data, "banking77/train.csv").open(newline="", encoding="utf-8") as file:
        rows = [[row["text"].strip(), row["category"]] for row in csv.DictReader(file) if row["category"] in names]
    random.Random(0).shuffle(rows)
    by_intent = [[row for row in rows if row[1] == name] for name in names]
    shown = [group[turn] for turn in range(examples // kinds) for group in by_intent]
    prompt = f"Classify the customer's message as one of these intents: {', '.join(names)}. Reply with the intent only."
    return _work(prompt, shown, [row for row in rows if row not in shown], cases)


def sums(data: Path | None, cases: int, prompt: str) -> Work:
    lines = _file(data, "gsm8k/train_first1000.jsonl").read_text(encoding="utf-8").splitlines()
    return _work(prompt, [], [[row["question"].strip(), row["answer"]] for row in map(json.loads, lines)], cases)


def _work(prompt: str, examples: list[Pair], rows: list[Pair], cases: int) -> Work:
    if cases > len(rows) - _UNSEEN:
        raise BenchError(f"There are only {len(rows) - _UNSEEN} cases, not {cases}. Give smaller --sizes.")
    return {"prompt": prompt, "examples": examples, "cases": rows[:cases], "unseen": rows[-_UNSEEN:]}


def _file(data: Path | None, name: str) -> Path:
    if data is None or not (data / name).is_file():
        raise BenchError(f"This comparison needs {name}. Name the folder that holds it with --data.")
    return data / name
