"""Learning from a grader alone: no case has an answer that a lever could read.

python benchmarks/weights/rewards.py DATA_DIR WORK_DIR [self|grpo|tool]... [--seeds 0 1 2]

`self` and `grpo` sort the messages of four Banking77 intents. `tool` is GRPO on a model-written task of two turns:
look an order up, then answer from the result. Each is a whole `tuner start`. Run again, it resumes the projects.

The intents have 96 train cases and 160 official test rows. The tool task has 30 train and 48 test cases. It was shaped
on other cases to be within the model's reach, and has two worked examples. With only one, the model never called the
tool. When some questions asked for another field of the result, 12 steps did not teach it to tell them apart.
"""

import argparse
import json
import random
from pathlib import Path

from projects import add, banking77, make, tuner

INTENTS = ["card_arrival", "exchange_rate", "change_pin", "terminate_account"]
PROMPT = f"Classify the bank customer's message as one of: {', '.join(INTENTS)}. Reply with the intent only."
METHODS = {"self": {"sources": ["samples"], "epochs": 2}, "grpo": {"method": "grpo"}}

SHOP = '''
import json
import random

FIELDS = {
    "item": ["lamp", "chair", "desk", "book", "phone", "clock", "bike", "coat", "table", "radio"],
    "city": ["Paris", "Rome", "Oslo", "Lima", "Cairo", "Tokyo", "Delhi", "Berlin", "Dublin", "Sydney"],
}


def find(order: int) -> dict:
    """Look up an order."""
    rng = random.Random(order)
    return {name: rng.choice(values) for name, values in FIELDS.items()}


def grade(case, trajectory):
    """All or nothing: the right call, and then just the city."""
    order = int("".join(filter(str.isdigit, case.text)))
    calls = [(call.name, "".join(call.arguments.split())) for call in trajectory.tool_calls]
    asked = calls == [("find", json.dumps({"order": order}, separators=(",", ":")))]
    return asked and trajectory.text.strip().rstrip(".") == find(order)["city"]
'''
QUESTIONS = ["Where is order {}?", "Which city is order {} in?", "Order {} is late. Where is it?", "Locate order {}."]
SHOWN = [(731, "desk", "Rome"), (48, "coat", "Lima")]


def worked(order: int, item: str, city: str) -> dict[str, object]:
    """Without a few of these, the model never calls the tool, and there is no reward to learn from."""
    call, found = (
        {"id": "call00000", "name": "find", "arguments": f'{{"order": {order}}}'},
        {"item": item, "city": city},
    )
    steps = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(found)},
    ]
    return {"input": QUESTIONS[0].format(order), "steps": steps, "reply": city}


def intents(data: Path, folder: Path, method: str) -> None:
    settings = {"levers": ["weights"], "weights": {"steps": 1, **METHODS[method]}}
    make(folder, PROMPT, settings, max_tokens=8, labels=INTENTS)
    train, test = banking77(data / "train.csv"), banking77(data / "test.csv")
    splits = {"train": (train, slice(24)), "dev": (train, slice(24, 34)), "test": (test, slice(None))}
    cases = [
        {"input": text, "split": split, "checks": [{"type": "exact", "value": intent}]}
        for split, (rows, part) in splits.items()
        for intent in INTENTS
        for text in rows[intent][part]
    ]
    add(folder, "cases", cases)


def tool(folder: Path) -> None:
    weights = {"steps": 1, "trim": False, "method": "grpo", "grpo": {"steps": 8, "turns": 2, "learning_rate": 4e-4}}
    settings = {"levers": ["weights"], "weights": weights, "graders": [{"type": "python", "function": "shop.py:grade"}]}
    make(
        folder,
        "Look the order up, then name its city in one word.",
        settings,
        max_tokens=32,
        defined={"find": {"python": "shop.py:find"}},
        tools=["find"],
        examples={"file": "agents/shown.jsonl"},
        max_turns=2,
    )
    (folder / "shop.py").write_text(SHOP.lstrip())
    (folder / "agents/shown.jsonl").write_text("".join(json.dumps(worked(*shown)) + "\n" for shown in SHOWN))
    rng, cases = random.Random(0), []
    splits = ["train"] * 30 + ["dev"] * 18 + ["test"] * 48
    for order, split in zip(rng.sample(range(100, 1000), len(splits)), splits, strict=True):
        cases.append({"input": rng.choice(QUESTIONS).format(order), "split": split})
    add(folder, "cases", cases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("tasks", nargs="*", default=["self", "grpo", "tool"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    given = parser.parse_args()
    for task in given.tasks:
        for seed in given.seeds:
            folder = given.work.resolve() / f"{task}-{seed}"
            if not folder.exists():
                tool(folder) if task == "tool" else intents(given.data, folder, task)
            run = tuner(folder, "start", "--seed", seed)
            proof = run["proof"]
            print(
                f"{task}, seed {seed}: {proof['before']:.1%} to {proof['after']:.1%} on {proof['cases']} test cases "
                f"({proof['verdict']}), {run['seconds']:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
