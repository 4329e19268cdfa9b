"""Ways to ask the local back end, and to ask plain transformers and peft the same thing."""

from pathlib import Path

import peft
import pytest
import torch
import transformers

from tests.tiny_model import build_tiny_model
from tuner.core.config.models import ModelSpec, Provider, Route
from tuner.core.hashing import digest, hash_bytes
from tuner.core.messages import Adapter, Message, Params, Request


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(autouse=True)
def one_thread():
    """On tensors this small, threads only wait for one another, and badly so on a busy machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def route(model, **provider):
    settings = {"type": "local", "device": "cpu", "dtype": "float32"} | provider
    return Route(Provider(**settings), ModelSpec(provider="local", name=str(model)))


def request(text, *, system="Name the kind of thing.", examples=(), adapter=None, seed=0, **params):
    messages = [Message(role="system", content=system)]
    for question, answer in examples:
        messages += [Message(role="user", content=question), Message(role="assistant", content=answer)]
    messages.append(Message(role="user", content=text))
    return Request(
        model="m", messages=messages, params=Params(**{"max_tokens": 6} | params), adapter=adapter, seed=seed
    )


def ask(backend, requests):
    results = sorted((pair for batch in backend.generate(requests) for pair in batch), key=lambda pair: pair[0])
    assert [index for index, _ in results] == list(range(len(requests)))
    return [result for _, result in results]


def tokens(backend, requests):
    return [reply.token_ids for reply in ask(backend, requests)]


def store_adapter(files, folder: Path):
    """As the object store holds one: under the hashes of its files, without their names."""
    paths = {name: folder / hash_bytes(data) for name, data in files.items()}
    for name, data in files.items():
        paths[name].write_bytes(data)
    return Adapter(name="main", hash=digest({name: path.name for name, path in paths.items()}), files=paths)


class Plain:
    def __init__(self, model, adapter_folder=None):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
        if adapter_folder:
            self.model = peft.PeftModel.from_pretrained(self.model, adapter_folder)

    def encode(self, messages, *, open_turn=True):
        turns = [{"role": message.role, "content": message.text} for message in messages]
        return self.tokenizer.apply_chat_template(turns, add_generation_prompt=open_turn, return_tensors="pt")

    def tokens(self, requests):
        replies = []
        for one in requests:
            inputs = self.encode(one.messages)
            output = self.model.generate(**inputs, max_new_tokens=one.params.max_tokens, do_sample=False)
            replies.append(output[0, inputs["input_ids"].shape[1] :].tolist())
        return replies
