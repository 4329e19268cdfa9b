"""Each family of models, as a tiny random one, beside plain transformers and peft."""

import peft
import pytest
import torch
import transformers

from tests.models.local import templates
from tests.models.local.harness import ask, request, route, store_adapter
from tests.tiny_model import TEMPLATE, TOY_CASES, build_tiny_model
from tuner.core.config.weights import WeightsSettings
from tuner.core.messages import Message, Params
from tuner.models.local.backend import LocalBackend
from tuner.models.local.merging import save_merged
from tuner.models.training.records import Demonstration
from tuner.models.training.sft import train_adapter

CASES = TOY_CASES[3:6]
NF4 = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": "float32"}
ON_DISK = {"model.layers.1": "disk"} | dict.fromkeys(
    ["model.embed_tokens", "model.layers.0", "model.norm", "model.rotary_emb", "lm_head"], "cpu"
)
FAMILIES = {
    "qwen3": ("qwen3", templates.MAY_THINK, {}),
    "qwen3-moe": ("qwen3_moe", templates.MAY_THINK, {}),
    "qwen3.5": ("qwen3_5_text", templates.OPENS, {}),
    "mixtral": ("mixtral", templates.NO_SYSTEM, {}),
    "deepseek-v3": ("deepseek_v3", templates.OPENS_AND_STRIPS, {}),
    "gpt-oss": ("gpt_oss", templates.CHANNELS, {}),
    "llama-3.2": ("llama", templates.DATED, {}),
    "gemma3": ("gemma3_text", templates.DROPS_SYSTEM, {}),
    "falcon-h1": ("falcon_h1", TEMPLATE, {}),
    "mistral3": ("mistral3", TEMPLATE, {}),
    "nf4": ("llama", TEMPLATE, {"dtype": "nf4"}),
    "a 4-bit checkpoint": ("llama", TEMPLATE, {}),
    "partly on disk": ("llama", TEMPLATE, {"device_map": ON_DISK}),
}


def load(folder, **options):
    wrapped = transformers.AutoConfig.from_pretrained(folder).model_type == "mistral3"
    loader = transformers.AutoModelForImageTextToText if wrapped else transformers.AutoModelForCausalLM
    return loader.from_pretrained(folder, dtype="float32", **options)


def generated(model, tokenizer, requests, template=None):
    replies = []
    for asked in requests:
        turns = [message.compact() for message in asked.messages]
        prompt = tokenizer.apply_chat_template(
            turns, chat_template=template, add_generation_prompt=True, return_tensors="pt"
        )["input_ids"]
        options = {"max_new_tokens": 5, "do_sample": False, "eos_token_id": tokenizer.eos_token_id}
        output = model.generate(input_ids=prompt, attention_mask=torch.ones_like(prompt), **options)
        replies.append(output[0, prompt.shape[1] :].tolist())
    return replies


def plain_loss(model, examples):
    total = 0
    for prompt, reply, _ in examples:
        logits = model(input_ids=torch.tensor([prompt + reply])).logits[0, len(prompt) - 1 : -1]
        total += torch.nn.functional.cross_entropy(logits, torch.tensor(reply), reduction="sum").item()
    return total / sum(len(example.reply) for example in examples)


def train(backend, lessons, folder, **settings):
    settings = WeightsSettings(epochs=2, learning_rate=0.02, **settings)
    options = {"seed": 0, "start": None, "checkpoints": folder, "progress": lambda *_: None}
    return train_adapter(backend.route, lessons, settings, **options)


def lessons():
    answered = ([*request(text).messages, Message(role="assistant", content=kind)] for text, kind in CASES)
    return [Demonstration(messages=messages) for messages in answered]


@pytest.mark.parametrize("family", FAMILIES)
def test_text_loss_and_exports_agree_with_plain_transformers(tmp_path, family):
    architecture, template, provider = FAMILIES[family]
    folder = build_tiny_model(tmp_path / "base", architecture, template=template, marks=templates.marks_of(template))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    in_4_bits = family in ("nf4", "a 4-bit checkpoint")
    plain = load(folder, **{"quantization_config": transformers.BitsAndBytesConfig(**NF4)} if in_4_bits else {})
    if family == "a 4-bit checkpoint":
        plain.save_pretrained(folder)
    backend = LocalBackend(route(folder, **provider))
    requests = [request(text, max_tokens=5) for text, _ in CASES[:2]]
    before = [reply.token_ids for reply in ask(backend, requests)]
    assert before == generated(plain, tokenizer, requests, backend.chat.template)

    trained = train(backend, lessons(), tmp_path, gradient_checkpointing=family in ("partly on disk", "gpt-oss"))
    examples = [example for lesson in lessons() for example in lesson.examples(backend.chat)]
    assert trained.losses[0] == pytest.approx(plain_loss(plain, examples), abs=1e-4)

    adapter = store_adapter(trained.files, tmp_path)
    after = [reply.token_ids for reply in ask(backend, [r.model_copy(update={"adapter": adapter}) for r in requests])]
    assert after != before
    for name, data in trained.files.items():
        (tmp_path / name).write_bytes(data)
    adapted = peft.PeftModel.from_pretrained(plain, tmp_path)
    assert generated(adapted, tokenizer, requests, backend.chat.template) == after
    merged = tmp_path / "merged"
    save_merged(backend.source, backend.placement.rounding, adapter, Params(), "float32", merged)
    assert generated(load(merged), transformers.AutoTokenizer.from_pretrained(merged), requests) == after


def test_int8_stays_close_to_float32_under_an_identity_of_its_own_and_trains(tiny, tmp_path):
    exact, rounded = LocalBackend(route(tiny)), LocalBackend(route(tiny, dtype="int8"))
    assert exact.identity != rounded.identity
    firsts = [request(word, max_tokens=1) for word, _ in TOY_CASES[:24]]
    pairs = zip(ask(exact, firsts), ask(rounded, firsts), strict=True)
    gaps = [abs(a.logprobs[0] - b.logprobs[0]) for a, b in pairs if a.token_ids == b.token_ids]
    assert len(gaps) > 0.7 * len(firsts) and 1e-3 < max(gaps) < 0.3
    trained = train(rounded, lessons(), tmp_path)
    assert trained.losses[1] < trained.losses[0]
    save_merged(
        rounded.source, "int8", store_adapter(trained.files, tmp_path), Params(), "float32", tmp_path / "merged"
    )
    assert not hasattr(load(tmp_path / "merged").config, "quantization_config")


def test_an_adapter_from_elsewhere_on_fused_experts_answers_and_merges_as_in_peft(tmp_path):
    folder = build_tiny_model(tmp_path / "base", "qwen3_moe")
    config = peft.LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False)
    adapted, tokenizer = peft.get_peft_model(load(folder), config), transformers.AutoTokenizer.from_pretrained(folder)
    adapted.save_pretrained(tmp_path / "adapter")
    adapter = store_adapter({file.name: file.read_bytes() for file in (tmp_path / "adapter").iterdir()}, tmp_path)
    backend, requests = LocalBackend(route(folder)), [request("a cat", max_tokens=5, adapter=adapter)]
    expected = generated(adapted.eval(), tokenizer, requests)
    assert [reply.token_ids for reply in ask(backend, requests)] == expected
    save_merged(backend.source, "", adapter, Params(), "float32", tmp_path / "merged")
    assert generated(load(tmp_path / "merged"), tokenizer, requests) == expected
