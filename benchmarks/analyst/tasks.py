"""The three tasks: their cases, their starting prompts, and what each prompt must answer."""

import csv
import json
import random
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

TOPICS = ["top_up", "transfer", "payment", "cash", "card", "verify", "exchange"]
"""Banking77's intents that share one of these words are easily confused."""


@dataclass(frozen=True)
class Task:
    name: str
    prompts: dict[str, str]
    fields: dict[str, dict[str, list[str]]]
    """For each prompt, the fields that it answers, with their labels."""
    train: list[dict]
    dev: list[dict]
    test: list[dict]


def routing(data: Path, seed: int) -> Task:
    """Draw 20 related intents, with 160 train, 80 dev and 800 test cases."""
    draw, intents = random.Random(f"routing {seed}"), _intents(data)
    draw.shuffle(intents)
    related = dict.fromkeys(name for topic in draw.sample(TOPICS, len(TOPICS)) for name in intents if topic in name)
    return _banking("routing", data, draw, list(related)[:20], train=8, dev=4)


def small(data: Path, seed: int) -> Task:
    """Draw five intents, with 20 train, 10 dev and 200 test cases."""
    draw = random.Random(f"small {seed}")
    return _banking("small", data, draw, draw.sample(_intents(data), 5), train=4, dev=2)


def facility(data: Path, seed: int) -> Task:
    """Split the 200 messages into 66 train, 66 dev and 68 test cases."""
    rows, cases = json.loads((data / "facility/dataset.json").read_text(encoding="utf-8")), []
    for number, row in enumerate(rows):
        answer = json.loads(row["answer"])
        expected = {name: answer[name] for name in ("urgency", "sentiment")}
        expected["categories"] = sorted(name for name, applies in answer["categories"].items() if applies)
        cases.append({"id": f"case-{number:03}", "input": row["fields"]["input"].strip(), "expected": expected})
    random.Random(f"facility {seed}").shuffle(cases)
    categories = sorted(json.loads(rows[0]["answer"])["categories"])
    triage = {"urgency": ["low", "medium", "high"], "sentiment": ["negative", "neutral", "positive"]}
    prompts = {
        "triage": "Read the message to a facility company, and reply with a JSON object.\n"
        + "\n".join(f'"{name}" is one of: {", ".join(labels)}.' for name, labels in triage.items()),
        "categories": "Read the message to a facility company, and reply with a JSON object.\n"
        f'"categories" lists all that apply of: {", ".join(categories)}.',
    }
    fields = {"triage": triage, "categories": {"categories": categories}}
    return Task("facility", prompts, fields, cases[:66], cases[66:132], cases[132:])


TASKS = {"routing": routing, "small": small, "facility": facility}


def _intents(data: Path) -> list[str]:
    return sorted(_texts(data / "banking77/test.csv"))


def _texts(path: Path) -> dict[str, list[str]]:
    """Group a file's distinct texts by intent. Two intents are respelt, as one has a capital and one ends in `?`."""
    with path.open(encoding="utf-8", newline="") as file:
        intents = {" ".join(row["text"].split()): row["category"].lower().rstrip("?") for row in csv.DictReader(file)}
    texts = defaultdict(list)
    for text, intent in intents.items():
        texts[intent].append(text)
    return texts


def _banking(name: str, data: Path, draw: random.Random, intents: list[str], train: int, dev: int) -> Task:
    """Take `train` and `dev` cases of each intent from the official train rows, and all its official test rows."""
    given, held_out = _texts(data / "banking77/train.csv"), _texts(data / "banking77/test.csv")
    tested = {text.lower() for texts in held_out.values() for text in texts}
    splits = defaultdict(list)
    for intent in sorted(intents):
        texts = draw.sample([text for text in given[intent] if text.lower() not in tested], train + dev)
        for split, part in (("train", texts[:train]), ("dev", texts[train:]), ("test", held_out[intent])):
            splits[split] += [{"input": text, "expected": intent} for text in part]
    for split, cases in splits.items():
        draw.shuffle(cases)
        splits[split] = [{"id": f"{split}-{number:03}"} | case for number, case in enumerate(cases)]
    labels = sorted(intents)
    prompt = f"Classify the bank customer's message. Reply with one of these intents alone: {', '.join(labels)}."
    return Task(name, {"main": prompt}, {"main": {"intent": labels}}, **splits)
