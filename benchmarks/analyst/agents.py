"""The agents. Each is deterministic, reads the prompt that it is given, and keeps torch to one thread."""

import hashlib
import json
import re
import sqlite3
import threading
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path

import numpy

from benchmarks.analyst.clauses import Reader
from benchmarks.analyst.tasks import Task

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
FRAMES = {"system": "{}", "user": "Message: {}", "assistant": "Intent: {}"}
"""Without these, the small model scores no better on train cases with a good prompt than with a bare one."""
MARGIN = 0.03
"""A category applies if its nearest clause is within this of the nearest of all."""

_CODE = b"".join(Path(__file__).with_name(name).read_bytes() for name in ("agents.py", "clauses.py"))


class Store:
    """Keeps what the models computed, for all runs that share a folder."""

    def __init__(self, path: Path) -> None:
        self.database = sqlite3.connect(path, timeout=600, isolation_level=None, check_same_thread=False)
        self.database.execute("PRAGMA synchronous = OFF")
        self.database.execute("CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, value)")

    def get(self, key: object, compute: Callable[[], str | bytes]) -> str | bytes:
        digest = hashlib.sha256(json.dumps(key).encode()).digest()
        if rows := self.database.execute("SELECT value FROM results WHERE key = ?", [digest]).fetchall():
            return rows[0][0]
        value = compute()
        self.database.execute("INSERT OR IGNORE INTO results VALUES (?, ?)", [digest, value])
        return value


@cache
def _load(name: str):
    import torch
    import transformers

    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    kind = transformers.AutoModel if name == ENCODER else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(name, dtype=torch.float32).requires_grad_(False)
    return transformers.AutoTokenizer.from_pretrained(name), model


class NearestClause:
    """Answers each field with the label of the prompt's clause that a sentence encoder finds nearest to the message."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.vector, self.clauses = cache(self._vector), lru_cache(64)(self._clauses)

    def __call__(self, fields: dict[str, list[str]], messages: list[dict]) -> str:
        *before, asked = messages
        marks = {"user": "Input: ", "assistant": "Reply: "}
        prompt = "\n".join(marks.get(message["role"], "") + message["content"] for message in before)
        reply = {field: self._answer(json.dumps(fields), field, prompt, asked["content"]) for field in fields}
        return reply.get("intent") or json.dumps(reply)

    def _answer(self, fields: str, field: str, prompt: str, message: str) -> str | list[str]:
        labels, vectors = self.clauses(fields, field, prompt)
        if not labels:
            return [] if field == "categories" else "unknown"
        # A mail's one vector says little but its topic, so a clause is as near as the mail's three nearest sentences.
        parts = [message] if field == "intent" else [s for s in re.split(r"(?<=[.?!])\s+|\n+", message) if s.strip()]
        nearness = numpy.sort(numpy.stack([self.vector(part) for part in parts]) @ vectors.T, axis=0)[-3:].mean(axis=0)
        if field == "categories":
            return sorted({labels[n] for n in numpy.flatnonzero(nearness >= nearness.max() - MARGIN)})
        return labels[nearness.argmax()]

    def _clauses(self, fields: str, field: str, prompt: str) -> tuple[list[str], numpy.ndarray]:
        clauses = Reader(json.loads(fields), field).read(prompt)
        return [label for _, label in clauses], numpy.array([self.vector(text) for text, _ in clauses])

    def _vector(self, text: str) -> numpy.ndarray:
        def encode() -> bytes:
            # One text at a time, since padding in a batch would change the last digits.
            tokenizer, model = _load(ENCODER)
            tokens = tokenizer(text, truncation=True, max_length=256, return_tensors="pt")
            mean = model(**tokens).last_hidden_state[0].mean(dim=0)
            return (mean / mean.norm()).numpy().tobytes()

        return numpy.frombuffer(self.store.get([ENCODER, text], encode), dtype=numpy.float32)


class HeldToLabels:
    """A small language model that decodes greedily among the labels. The prompt's keys and values are computed once."""

    def __init__(self) -> None:
        self.prefix = lru_cache(3)(self._prefix)

    def __call__(self, fields: dict[str, list[str]], messages: list[dict]) -> str:
        import torch

        tokenizer, model = _load(LANGUAGE_MODEL)
        framed = [each | {"content": FRAMES[each["role"]].format(each["content"])} for each in messages]
        before = tokenizer.apply_chat_template(framed[:-1], tokenize=False)
        whole = tokenizer.apply_chat_template(framed, tokenize=False, add_generation_prompt=True) + "Intent:"
        left = {label: [*tokenizer.encode(f" {label}"), tokenizer.eos_token_id] for label in fields["intent"]}
        past, pending, position = self.prefix(before), tokenizer.encode(whole[len(before) :]), 0
        length = past.get_seq_length()
        while len(left) > 1:
            options = sorted({tokens[position] for tokens in left.values()})
            chosen = options[0]
            if len(options) > 1:
                hidden = model.model(torch.tensor([pending]), cache=past).last_hidden_state[0, -1]
                chosen, pending = options[(model.lm_head.weight[options] @ hidden).argmax()], []
            left = {label: tokens for label, tokens in left.items() if tokens[position] == chosen}
            pending, position = [*pending, chosen], position + 1
        past.crop(length - past.get_seq_length())
        return next(iter(left))

    def _prefix(self, text: str):
        tokenizer, model = _load(LANGUAGE_MODEL)
        return model.model(tokenizer(text, return_tensors="pt").input_ids, use_cache=True).past_key_values


class Agent:
    """A task's agent, with its answers kept on disk."""

    def __init__(self, task: Task, store: Store) -> None:
        self.task, self.store, self.lock = task, store, threading.Lock()
        self.model = HeldToLabels() if task.name == "small" else NearestClause(store)
        self.identity = [hashlib.sha256(_CODE).hexdigest(), task.name]

    def complete(self, name: str, messages: list[dict]) -> str:
        """Answer one model call, which is made with the prompt of this name."""
        fields = self.task.fields[name]
        messages = [{"role": message["role"], "content": message["content"].strip()} for message in messages]
        with self.lock:
            return self.store.get([self.identity, fields, messages], lambda: self.model(fields, messages))

    def run(self, prompts: dict[str, str], text: str, complete: Callable[[str, list[dict]], str] | None = None) -> str:
        """Run one case: a model call for each prompt, with the fields of several replies joined."""
        asked = {"role": "user", "content": text}
        replies = [
            (complete or self.complete)(name, [{"role": "system", "content": prompts[name]}, asked])
            for name in self.task.prompts
        ]
        if len(replies) == 1:
            return replies[0]
        return json.dumps({field: value for reply in replies for field, value in json.loads(reply).items()})
