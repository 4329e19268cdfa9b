import pytest
import torch

from tests.models.local.harness import Plain, ask, one_thread, request, route, tiny, tokens
from tests.tiny_model import TOY_CASES, build_tiny_model
from tuner.models.local import decoding
from tuner.models.local.backend import LocalBackend

__all__ = ["one_thread", "tiny"]

LABELS = ["red", "red apple", "red plum please", "green pear", "green lemon", "é — x"]


def held(text, **options):
    return request(text, **options).model_copy(update={"labels": LABELS})


def plain_walk(plain, asked):
    """Token by token to the very end, each time among the tokens that some label goes on with."""
    spelt = {(*plain.tokenizer.encode(label), plain.tokenizer.eos_token_id): label for label in LABELS}
    prompt, path, chance = plain.encode(asked.messages)["input_ids"][0].tolist(), (), 1.0
    while path not in spelt:
        allowed = sorted({label[len(path)] for label in spelt if label[: len(path)] == path})
        chances = plain.model(input_ids=torch.tensor([[*prompt, *path]])).logits[0, -1, allowed].softmax(-1)
        path, chance = (*path, allowed[chances.argmax()]), chance * chances.max().item()
    return spelt[path], pytest.approx(chance, abs=1e-4)


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_a_reply_is_a_label_with_its_probability_among_the_labels(tmp_path, architecture):
    model = build_tiny_model(tmp_path / "model", architecture)
    requests = [held(text, max_tokens=1, stop=["r"]) for text, _ in TOY_CASES[:24]]
    replies, plain = ask(LocalBackend(route(model)), requests), Plain(model)
    assert [(reply.text, reply.confidence) for reply in replies] == [plain_walk(plain, one) for one in requests]
    assert {reply.finish for reply in replies} == {"stop"}


def test_samples_are_labels_whose_confidences_add_up_to_one(tiny):
    replies = ask(LocalBackend(route(tiny)), [held("a cat", seed=seed, temperature=30) for seed in range(96)])
    confidences = {reply.text: reply.confidence for reply in replies}
    assert confidences.keys() == set(LABELS)
    assert sum(confidences.values()) == pytest.approx(1, abs=1e-4)


def test_a_free_reply_beside_held_ones_is_as_it_would_be_alone(tiny):
    backend = LocalBackend(route(tiny))
    _, free = ask(backend, [held("a cat"), request("a cat")])
    assert ([free.token_ids], free.confidence) == (tokens(backend, [request("a cat")]), None)


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory (MPS allocated")])
def test_a_batch_that_does_not_fit_on_the_device_is_halved(tiny, monkeypatch, error):
    requests = [request(text, seed=n, temperature=1) for n, (text, _) in enumerate(TOY_CASES[:12])]
    expected, packed, sizes = tokens(LocalBackend(route(tiny)), requests), decoding._decode_packed, []

    def cramped(base, rows, adapter):
        sizes.append(len(rows))
        packed(base, rows, adapter)
        if len(rows) > 4:
            raise error

    monkeypatch.setattr(decoding, "_decode_packed", cramped)
    assert tokens(LocalBackend(route(tiny)), requests) == expected
    assert sizes == [12, 6, 3, 3, 3, 3]
