import math

import pytest
import torch

from tests.models.local.harness import Plain, ask, request, route, tokens
from tests.tiny_model import TOY_CASES, build_tiny_model
from tuner.models.local import attention, decoding, linear
from tuner.models.local.attention import PACKED_ARCHITECTURES, PrefixCache
from tuner.models.local.backend import LocalBackend
from tuner.models.local.linear import OneDnnLinear

EXAMPLES = TOY_CASES[:12]


def wave():
    """Prompts that share all of a prefix, part of it or next to none, with replies that end at different steps."""
    return [
        *(request("what " * n + "cat", examples=EXAMPLES, max_tokens=1 + n * 5 % 7) for n in range(6)),
        *(request("a dog", examples=EXAMPLES[:n] + EXAMPLES[n + 1 :]) for n in (0, 5, 11)),
        request("what cat", examples=EXAMPLES),
        request("plum", system="Reply with one word.", max_tokens=14),
    ]


def count_tokens(backend):
    seen = []
    embedding = backend.base.model.get_input_embeddings()
    return seen, embedding.register_forward_hook(lambda _, inputs, __: seen.append(inputs[0].numel()))


@pytest.mark.parametrize("architecture", PACKED_ARCHITECTURES)
def test_packed_rows_give_the_tokens_of_generate(tmp_path, architecture):
    model = build_tiny_model(tmp_path, architecture, sliding_window=None)
    backend = LocalBackend(route(model))
    assert backend.base.packs
    assert tokens(backend, wave()) == Plain(model).tokens(wave())


@pytest.mark.parametrize(
    ("architecture", "config"),
    [
        ("mistral", {"sliding_window": 8}),
        ("gemma2", {"sliding_window": 8}),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}),
        ("gpt2", {}),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}}),
    ],
)
def test_other_architectures_fall_back_and_give_the_tokens_of_generate(tmp_path, architecture, config):
    model = build_tiny_model(tmp_path, architecture, **config)
    backend = LocalBackend(route(model))
    assert not backend.base.packs
    assert tokens(backend, wave()[-3:]) == Plain(model).tokens(wave()[-3:])


@pytest.mark.parametrize("batch_size", [1, 2, 5])
def test_the_batch_size_changes_no_reply(tiny, batch_size):
    assert tokens(LocalBackend(route(tiny, batch_size=batch_size)), wave()) == Plain(tiny).tokens(wave())


def test_prompts_read_in_several_chunks_give_the_same_tokens(tiny, backend, monkeypatch):
    monkeypatch.setattr(decoding, "_PREFILL_TOKENS", 20)
    monkeypatch.setattr(decoding, "_PIECE_TOKENS", 7)
    assert tokens(backend, wave()) == Plain(tiny).tokens(wave())


def test_rows_that_attend_in_several_parts_and_outgrow_their_room_give_the_same_tokens(tiny, backend, monkeypatch):
    for name, value in {"_SLOTS": 3, "_BAND": 12, "_GROWTH": 2}.items():
        monkeypatch.setattr(attention, name, value)
    requests = [*wave(), request("what " * 9, system="No.", max_tokens=60), request("pear", max_tokens=45)]
    assert tokens(backend, requests) == Plain(tiny).tokens(requests)


def test_log_probabilities_are_those_of_a_plain_forward_pass(tiny, backend):
    plain = Plain(tiny)
    for one, reply in zip(wave(), ask(backend, wave()), strict=True):
        prompt = plain.encode(one.messages)["input_ids"][0].tolist()
        logits = plain.model(torch.tensor([prompt + reply.token_ids])).logits[0, len(prompt) - 1 : -1]
        expected = logits.log_softmax(-1)[range(len(logits)), reply.token_ids]
        assert reply.logprobs == pytest.approx(expected.tolist(), abs=1e-4)


def test_bfloat16_stays_close_to_float32(tiny, backend):
    halved = LocalBackend(route(tiny, dtype="bfloat16"))
    pairs = zip(ask(backend, wave()), ask(halved, wave()), strict=True)
    agreeing = [(a.logprobs, b.logprobs) for a, b in pairs if a.token_ids == b.token_ids]
    assert halved.base.model.dtype == torch.bfloat16
    assert len(agreeing) >= len(wave()) / 2
    assert all(a == pytest.approx(b, abs=0.2) for a, b in agreeing)


@pytest.mark.skipif(not linear.has_onednn(), reason="oneDNN is used on x86 only")
@pytest.mark.parametrize("copy_bytes", [0, 1 << 30])
def test_onednn_layers_give_the_tokens_of_generate(tmp_path, monkeypatch, copy_bytes):
    monkeypatch.setattr(linear, "_COPY_BYTES", copy_bytes)
    model = build_tiny_model(tmp_path, intermediate_size=1024, mlp_bias=True)
    backend = LocalBackend(route(model))
    layers = [module for module in backend.base.model.modules() if isinstance(module, OneDnnLinear)]
    assert {layer.laid_out is not None for layer in layers} == {bool(copy_bytes)}
    assert tokens(backend, wave()) == Plain(model).tokens(wave())


def test_a_prefix_runs_once_across_batches_and_calls_and_finished_rows_run_no_more(tmp_path):
    backend = LocalBackend(route(build_tiny_model(tmp_path), batch_size=4))
    words = ["cat", "dog", "horse", "sheep", "apple", "pear", "plum", "lemon"]
    requests = [request(word, examples=EXAMPLES, max_tokens=1 + n) for n, word in enumerate(words)]
    seen, _ = count_tokens(backend)
    usages = [reply.usage for reply in ask(backend, requests)]
    own = sum(usage.input_tokens - usage.cached_tokens + usage.output_tokens - 1 for usage in usages)
    assert usages[0].cached_tokens > backend.base.prefixes.block
    assert sum(seen) == usages[0].cached_tokens + own
    seen.clear()
    ask(backend, requests)
    assert sum(seen) == own


def test_a_full_prefix_cache_gives_up_the_end_of_a_prefix_first(tmp_path):
    backend = LocalBackend(route(build_tiny_model(tmp_path)))
    prefix = list(range(256))
    whole = backend.base.prefixes.states(prefix, "")
    small = PrefixCache(backend.base.model, capacity=whole.nbytes // 2)
    small.states(prefix, "")
    seen, _ = count_tokens(backend)
    small.states(prefix[:128], "")
    assert seen == []
    assert torch.equal(small.states(prefix, ""), whole)
    assert seen == [128]


def test_a_resumed_call_with_a_cold_cache_repeats_the_remaining_batches_bit_for_bit(tiny):
    def outline(batches, indexes):
        return [[(indexes[at], reply.token_ids, reply.logprobs) for at, reply in batch] for batch in batches]

    backend, requests = LocalBackend(route(tiny, batch_size=3)), wave()
    whole = outline(backend.generate(requests), range(len(requests)))
    for done in range(1, len(whole)):
        left = sorted(index for batch in whole[done:] for index, _, _ in batch)
        backend.base.prefixes = PrefixCache(backend.base.model)
        assert outline(backend.generate([requests[index] for index in left]), left) == whole[done:]


def test_a_sampled_reply_follows_its_seed_whatever_is_beside_it(backend, monkeypatch):
    draws = [request("a cat", temperature=1, seed=seed) for seed in range(4)]
    together = tokens(backend, [*draws, *wave()])[:4]
    assert len({tuple(reply) for reply in together}) == 4
    assert [tokens(backend, [draw])[0] for draw in draws] == together
    monkeypatch.setattr(backend.base, "packs", False)
    assert tokens(backend, draws) == together


def test_temperature_zero_is_greedy_for_any_seed(backend):
    greedy, zero = tokens(backend, [request("a cat"), request("a cat", temperature=0, seed=7)])
    assert zero == greedy


def test_draws_follow_the_tempered_distribution_inside_top_p(tiny, backend):
    plain = Plain(tiny)
    logits = plain.model(**plain.encode(request("a cat").messages)).logits[0, -1]
    ranked, order = (logits / 0.4).softmax(-1).sort(descending=True)
    top_p = ranked[:3].sum().item() - 1e-3
    draws = [request("a cat", temperature=0.4, top_p=top_p, max_tokens=1, seed=seed) for seed in range(600)]
    drawn = [token for (token,) in tokens(backend, draws)]
    assert set(drawn) == set(order[:3].tolist())
    for token, share in zip(order[:3].tolist(), (ranked[:3] / ranked[:3].sum()).tolist(), strict=True):
        assert drawn.count(token) / 600 == pytest.approx(share, abs=4 * math.sqrt(share * (1 - share) / 600))


@pytest.mark.real_model
def test_smollm2_gives_the_tokens_of_generate():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    requests = [request(text, examples=TOY_CASES[2:10:2]) for text in ("a cow", "one very ripe banana", "purple")]
    assert tokens(LocalBackend(route(name)), requests) == Plain(name).tokens(requests)
