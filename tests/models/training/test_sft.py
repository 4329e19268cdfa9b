import json
import random
import shutil
from functools import partial

import pytest
import safetensors.torch
import torch

from tests.models.local.harness import Plain, ask, request, route, store_adapter, tokens
from tests.tiny_model import KINDS, TOY_CASES, build_tiny_model
from tuner.core.config.weights import WeightsSettings
from tuner.core.errors import InputError, StoppedError, TunerError
from tuner.core.messages import Message, ToolCall, ToolSpec
from tuner.models.local.attention import PACKED_ARCHITECTURES
from tuner.models.local.backend import LocalBackend
from tuner.models.local.lora import CONFIG, WEIGHTS
from tuner.models.training import learner, packing, sft
from tuner.models.training.records import Demonstration, Example
from tuner.models.training.sft import varied


def conversation(text, answer, **options):
    return [*request(text, **options).messages, Message(role="assistant", content=answer)]


TOY = [conversation(text, kind) for text, kind in TOY_CASES]
MIXED = [
    *TOY[:3],
    TOY[0],
    conversation("a cat", "animal please"),
    conversation("a plum", "this is a fruit", examples=TOY_CASES[:2]),
    conversation("red", "", system="Reply with one word."),
]


def last_turn(messages):
    return Demonstration(messages=messages, start=len(messages) - 1)


def train(model, folder, conversations=TOY[:12], *, seed=0, start=None, progress=lambda *_: None, **settings):
    settings = WeightsSettings(**{"epochs": 2, "batch_size": 4} | settings)
    return sft.train_adapter(
        route(model),
        [last_turn(messages) for messages in conversations],
        settings,
        seed=seed,
        start=start,
        checkpoints=folder,
        progress=lambda steps, total: progress(len(steps), total),
    )


def unpack(trained, folder):
    for name, data in trained.files.items():
        (folder / name).write_bytes(data)
    return folder


def reference_loss(plain, conversations):
    """Each conversation alone, with logits at every position and transformers' own loss."""
    total = count = 0
    for messages in conversations:
        # The template writes a line break after the end token, which no reply includes.
        ids = plain.encode(messages, open_turn=False)["input_ids"][:, :-1]
        labels = ids.clone()
        labels[:, : plain.encode(messages[:-1])["input_ids"].shape[1]] = -100
        learnt = int((labels != -100).sum())
        total, count = total + plain.model(input_ids=ids, labels=labels).loss * learnt, count + learnt
    return total / count


@pytest.mark.parametrize(
    ("architecture", "config", "extra_tokens"),
    [
        ("llama", {}, 512),
        ("llama", {}, 10),
        *((name, {"sliding_window": None}, 512) for name in PACKED_ARCHITECTURES if name != "llama"),
        ("mistral", {"sliding_window": 8}, 512),
        ("gpt2", {}, 512),
    ],
)
@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
def test_losses_agree_with_a_plain_loop_on_peft(tmp_path, monkeypatch, architecture, config, extra_tokens):
    monkeypatch.setattr(learner, "MemoryPolicy", partial(learner.MemoryPolicy, room=extra_tokens))
    monkeypatch.setattr(packing, "_BAND", 9)
    model = build_tiny_model(tmp_path / "model", architecture, **config)
    first = train(model, tmp_path)
    start = store_adapter(first.files, tmp_path)
    trained = train(model, tmp_path, MIXED, start=start, epochs=4, batch_size=8, learning_rate=2e-3, warmup=0.5)

    plain = Plain(model, unpack(first, tmp_path))
    weights = [weight.requires_grad_() for name, weight in plain.model.named_parameters() if "lora_" in name]
    optimiser = torch.optim.Adam(weights)
    losses = []
    for factor in (1 / 2, 1, 2 / 3, 1 / 3):
        optimiser.param_groups[0]["lr"] = 2e-3 * factor
        optimiser.zero_grad()
        loss = reference_loss(plain, MIXED)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        losses.append(loss.item())
    assert trained.losses == pytest.approx(losses, abs=1e-3)
    assert losses[-1] < losses[0] - 0.1


def test_among_labels_the_loss_is_a_smoothed_choice_and_agrees_with_a_plain_one(tiny, tmp_path):
    demonstrations, labels = [last_turn(messages) for messages in TOY[:12]], list(KINDS)
    settings = WeightsSettings(epochs=1, batch_size=12, among_labels=True)
    options = {"seed": 0, "start": None, "checkpoints": tmp_path, "progress": lambda *_: None}
    (loss,) = sft.train_adapter(route(tiny), demonstrations, settings, labels=labels, **options).losses
    plain = Plain(tiny)
    allowed = [plain.tokenizer.encode(label)[0] for label in labels]
    logits = torch.stack([plain.model(**plain.encode(messages[:-1])).logits[0, -1, allowed] for messages in TOY[:12]])
    right = torch.tensor([labels.index(messages[-1].text) for messages in TOY[:12]])
    assert loss == pytest.approx(torch.nn.functional.cross_entropy(logits, right, label_smoothing=0.1).item(), abs=1e-4)


def test_a_question_is_reworded_only_with_words_from_those_that_have_its_reply():
    texts = {"x": ["a b c d e f", "g h i j k l"], "y": ["m n o p q r"]}
    demonstrations = [last_turn(conversation(text, reply)) for reply, group in texts.items() for text in group]
    demonstrations.append(Demonstration(messages=conversation("s t u v w", "x"), verbatim=True))
    settings = WeightsSettings(word_dropout=0.3, splice=0.5)
    epochs = [varied(demonstrations, settings, random.Random(seed)) for seed in range(20)]
    said = [{word for epoch in epochs for word in epoch[at].messages[1].text.split()} for at in range(3)]
    assert set("abkl") <= said[0] <= set("abcdefghijkl")
    assert said[2] == set("mnopqr")
    assert any(len(epoch[2].messages[1].text.split()) < 5 for epoch in epochs)
    assert all(
        epoch[3] == demonstrations[3] and epoch[0].messages[::2] == demonstrations[0].messages[::2] for epoch in epochs
    )


def test_a_pack_holds_the_shared_prefix_once():
    examples = [Example([1, 2, 3, last], [8, 9]) for last in (4, 5)]
    assert [part.tokens for part in packing.pack(examples, together=True)] == [[1, 2, 3, 4, 8, 5, 8]]


def test_an_adapter_learns_to_answer_and_stop_and_plain_peft_agrees(tiny, tmp_path):
    backend = LocalBackend(route(tiny))
    untuned = [request(text) for text, _ in TOY_CASES]
    before = ask(backend, untuned)
    trained = train(tiny, tmp_path, TOY, epochs=8)
    adapter = store_adapter(trained.files, tmp_path)
    tuned = [request(text, adapter=adapter) for text, _ in TOY_CASES]
    assert [(reply.text, reply.finish) for reply in ask(backend, tuned)] == [(kind, "stop") for _, kind in TOY_CASES]
    assert tokens(backend, tuned[:12]) == Plain(tiny, unpack(trained, tmp_path)).tokens(tuned[:12])
    assert [reply.logprobs for reply in ask(backend, untuned)] == [reply.logprobs for reply in before]


def test_continuing_an_adapter_keeps_its_rank_and_leaves_the_one_in_use_alone(tiny, tmp_path):
    backend = LocalBackend(route(tiny))
    first = train(tiny, tmp_path, rank=4)
    start = store_adapter(first.files, tmp_path)
    (before,) = ask(backend, [request("a cat", adapter=start)])
    second = train(tiny, tmp_path, start=start)
    assert json.loads(second.files[CONFIG])["r"] == 4
    assert second.losses[0] < first.losses[0] - 1
    assert ask(backend, [request("a cat", adapter=start)])[0].logprobs == before.logprobs


def test_the_bytes_follow_the_seed_and_not_the_place(tiny, tmp_path):
    moved = shutil.copytree(tiny, tmp_path / "elsewhere" / tiny.name)
    files = train(tiny, tmp_path / "a").files
    assert train(moved, tmp_path / "b").files == files
    assert train(tiny, tmp_path / "a", seed=1).files[WEIGHTS] != files[WEIGHTS]


def test_a_stopped_training_resumes_to_the_same_bytes(tiny, tmp_path):
    def stop_at_four(done, total):
        if done == 4:
            raise StoppedError("Stopped.")

    with pytest.raises(StoppedError):
        train(tiny, tmp_path / "stopped", progress=stop_at_four)
    steps = []
    resumed = train(tiny, tmp_path / "stopped", progress=lambda *step: steps.append(step))
    assert steps == [(5, 6), (6, 6)]
    assert resumed == train(tiny, tmp_path / "unbroken")


def test_what_a_kill_leaves_at_any_step_resumes_to_the_same_bytes(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(learner, "CHECKPOINT_SECONDS", 0)
    live = tmp_path / "live"
    live.mkdir()
    unbroken = train(tiny, live, progress=lambda done, _: shutil.copytree(live, tmp_path / str(done)))
    steps = []
    for killed in range(1, 7):
        steps.clear()
        assert train(tiny, tmp_path / str(killed), progress=lambda done, _: steps.append(done)) == unbroken
        assert steps == list(range(killed, 7))


def test_a_checkpoint_of_other_data_or_a_damaged_one_is_not_used(tiny, tmp_path):
    expected = train(tiny, tmp_path / "clean")
    train(tiny, tmp_path / "used", TOY[12:24])
    assert train(tiny, tmp_path / "used") == expected
    for file in (tmp_path / "used").iterdir():
        file.write_bytes(file.read_bytes()[:500])
    assert train(tiny, tmp_path / "used") == expected


@pytest.mark.parametrize("conversations", [[], [TOY[0][:-1]]])
def test_data_that_teaches_nothing_is_an_error(tiny, tmp_path, conversations):
    with pytest.raises(InputError, match="nothing to train on"):
        train(tiny, tmp_path, conversations)


def test_only_the_assistants_turns_are_learnt_each_behind_the_prompt_that_generation_gives_it(tiny):
    chat, call = LocalBackend(route(tiny)).chat, ToolCall(id="call00000", name="look", arguments='{"word": "cat"}')
    messages = [
        *conversation("a plum", "fruit"),
        Message(role="user", content="a cat"),
        Message(role="assistant", tool_calls=[call]),
        Message(role="tool", content="sheep", tool_call_id=call.id),
        Message(role="assistant", content="animal"),
    ]
    tools = [ToolSpec(name="look")]
    examples = Demonstration(messages=messages, start=3, tools=tools).examples(chat)
    assert [example.prompt for example in examples] == [chat.prompt(messages[:at], tools) for at in (4, 6)]
    assert [chat.parse(chat.text(example.reply)) for example in examples] == [("", [call]), ("animal", [])]
    assert len(Demonstration(messages=messages).examples(chat)) == 3


@pytest.mark.parametrize(
    ("failures", "error"), [(1, torch.OutOfMemoryError("CUDA")), (5, RuntimeError("MPS out of memory"))]
)
def test_out_of_memory_brings_checkpointing_and_then_smaller_parts_and_the_same_losses(
    tiny, tmp_path, monkeypatch, failures, error
):
    expected = train(tiny, tmp_path / "roomy").losses
    logprobs, seen = packing.Pack.logprobs, []

    def cramped(part, base, **scoring):
        seen.append((len(part.tokens), "forward" in vars(base.model.model.layers[0])))
        result = logprobs(part, base, **scoring)
        if len(seen) <= failures:
            result.sum().backward()  # What a step that fails halfway leaves behind must not count.
            raise error
        return result

    monkeypatch.setattr(packing.Pack, "logprobs", cramped)
    assert train(tiny, tmp_path / "cramped").losses == pytest.approx(expected, abs=1e-4)
    assert [recomputed for _, recomputed in seen[:2]] == [False, True]
    assert (seen[failures][0] < seen[0][0]) == (failures > 1)


def test_an_example_that_does_not_fit_alone_is_a_clear_error(tiny, tmp_path, monkeypatch):
    def full(*_, **__):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(packing.Pack, "logprobs", full)
    with pytest.raises(TunerError, match="ran out of memory"):
        train(tiny, tmp_path)


def test_a_diverged_training_is_an_error(tiny, tmp_path):
    with pytest.raises(TunerError, match="diverged"):
        train(tiny, tmp_path, learning_rate=1e30)


def test_a_bfloat16_base_trains_float32_weights(tiny, tmp_path):
    settings, demonstrations = WeightsSettings(epochs=4), [last_turn(messages) for messages in TOY[:8]]
    options = {"seed": 0, "start": None, "checkpoints": tmp_path, "progress": lambda *_: None}
    halved = sft.train_adapter(route(tiny, dtype="bfloat16"), demonstrations, settings, **options)
    assert halved.losses == pytest.approx(
        sft.train_adapter(route(tiny), demonstrations, settings, **options).losses, abs=0.2
    )
    assert {tensor.dtype for tensor in safetensors.torch.load(halved.files[WEIGHTS]).values()} == {torch.float32}
