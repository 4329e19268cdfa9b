"""The local back end beside one-at-a-time `generate`, on Banking77 with 24 fixed examples, in float32.

DATA_DIR holds Banking77's train.csv. Exits 1 if any reply differs.
"""

import argparse
import csv
import random
import sys
import time
from pathlib import Path

import torch
import transformers

from tuner.core.config.models import ModelSpec, Provider, Route
from tuner.core.errors import TunerError
from tuner.core.messages import Message, Params, Request
from tuner.models.local import connect

INTENTS = (
    "card_arrival",
    "exchange_rate",
    "change_pin",
    "terminate_account",
    "lost_or_stolen_phone",
    "age_limit",
    "request_refund",
    "top_up_failed",
)
PROMPT = f"Classify the customer's message as one of these intents: {', '.join(INTENTS)}. Reply with the intent only."
EXAMPLES_AN_INTENT = 3
MAX_TOKENS = 16


def load_conversations(folder: Path, count: int) -> list[list[Message]]:
    with (folder / "train.csv").open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["category"] in INTENTS]
    random.Random(0).shuffle(rows)
    by_intent = [[row for row in rows if row["category"] == intent] for intent in INTENTS]
    examples = [group[turn] for turn in range(EXAMPLES_AN_INTENT) for group in by_intent]
    shared = [Message(role="system", content=PROMPT)]
    for row in examples:
        shared += [Message(role="user", content=row["text"]), Message(role="assistant", content=row["category"])]
    return [[*shared, Message(role="user", content=row["text"])] for row in rows if row not in examples][:count]


def time_tuner(name: str, conversations: list[list[Message]]) -> tuple[list[str], float]:
    backend = connect(Route(Provider(type="local", device="cpu", dtype="float32"), ModelSpec(provider="", name=name)))
    params = Params(max_tokens=MAX_TOKENS)
    # Loads the model with an unrelated prompt, so that the shared prefix is computed inside the timing.
    list(backend.generate([Request(model=name, messages=[Message(role="user", content="Hello")], params=params)]))
    requests = [Request(model=name, messages=messages, params=params) for messages in conversations]
    texts = [""] * len(requests)
    began = time.perf_counter()
    for batch in backend.generate(requests):
        for index, result in batch:
            if isinstance(result, TunerError):
                raise result
            texts[index] = result.text
    return texts, time.perf_counter() - began


def time_generate(name: str, conversations: list[list[Message]]) -> tuple[list[str], float]:
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    def answer(messages: list[Message]) -> str:
        turns = [{"role": message.role, "content": message.text} for message in messages]
        inputs = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
        output = model.generate(**inputs, max_new_tokens=MAX_TOKENS, do_sample=False)
        return str(tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))

    answer([Message(role="user", content="Hello")])
    began = time.perf_counter()
    texts = [answer(messages) for messages in conversations]
    return texts, time.perf_counter() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, metavar="DATA_DIR")
    parser.add_argument("--cases", type=int, default=64)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    arguments = parser.parse_args()
    if not (arguments.data_dir / "train.csv").is_file():
        parser.error(f"{arguments.data_dir} has no train.csv")
    conversations = load_conversations(arguments.data_dir, arguments.cases)
    ours, our_seconds = time_tuner(arguments.model, conversations)
    theirs, their_seconds = time_generate(arguments.model, conversations)
    same = sum(one == other for one, other in zip(ours, theirs, strict=True))
    print(f"{arguments.model}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    print(f"generate, one at a time  {their_seconds:7.1f} s")
    print(f"tuner                    {our_seconds:7.1f} s  ({their_seconds / our_seconds:.1f} times as fast)")
    print(f"same text                {same} of {len(conversations)}")
    return 0 if same == len(conversations) else 1


if __name__ == "__main__":
    sys.exit(main())
