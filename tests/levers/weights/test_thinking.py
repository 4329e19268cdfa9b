"""Whole commands on tiny models that were taught to think before they answer."""

import json
from functools import cache

import pytest
import torch
import transformers

from tests.levers.weights.conftest import Toy
from tests.models.local import templates
from tests.tiny_model import KINDS, TOY_PROMPT, build_tiny_model
from tuner.models.training import learner

WORDS = {word: kind for kind, words in KINDS.items() for word in words[:2]}
WRITTEN = {
    "opens": (templates.OPENS, "{word} is\n</think>\n\n{kind}<|end|>"),
    "channels": (
        templates.CHANNELS.replace("{{ strftime_now('%Y-%m-%d') }} {{ reasoning_effort or 'medium' }}", ""),
        "<|channel|>analysis<|message|>{word} is<|end|><|start|>assistant<|channel|>final<|message|>{kind}<|return|>",
    ),
}


@pytest.fixture(scope="module")
def thinkers(tmp_path_factory):
    @cache
    def taught(style):
        template, reply = WRITTEN[style]
        marks = templates.CHANNEL_MARKS if style == "channels" else templates.THINK_MARKS
        folder = build_tiny_model(tmp_path_factory.mktemp(style), template=template, marks=marks, num_hidden_layers=1)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        model = transformers.AutoModelForCausalLM.from_pretrained(folder)
        prompts = [
            tokenizer.apply_chat_template(
                [{"role": "system", "content": TOY_PROMPT}, {"role": "user", "content": word}],
                add_generation_prompt=True,
            )["input_ids"]
            for word in WORDS
        ]
        replies = [tokenizer.encode(reply.format(word=word, kind=kind)) for word, kind in WORDS.items()]
        ids = torch.tensor([prompt + said for prompt, said in zip(prompts, replies, strict=True)])
        labels = ids.masked_fill(torch.arange(ids.shape[1]) < len(prompts[0]), -100)
        optimiser = torch.optim.Adam(model.parameters(), 0.004)
        for _ in range(120):
            optimiser.zero_grad()
            model(ids, labels=labels).loss.backward()
            optimiser.step()
        model.save_pretrained(folder)
        return folder

    return taught


@pytest.fixture(params=WRITTEN)
def thinker(request, tuner, tmp_path, thinkers):
    (tmp_path / "prompt.txt").write_text(TOY_PROMPT)
    tuner("init", "project", "--model", thinkers(request.param), "--prompt", tmp_path / "prompt.txt")
    toy = Toy(tuner, tmp_path / "project")
    toy.add([{"input": word, "expected": kind} for word, kind in WORDS.items()], "--split", "train")
    toy.written = WRITTEN[request.param][1]
    return toy


def set_on_model(toy, line):
    agents = toy.root / "agents.yaml"
    agents.write_text(agents.read_text().replace("temperature: 0", f"temperature: 0\n    {line}"))


@pytest.fixture
def taught(monkeypatch):
    """The text of each reply that a training learns."""
    texts, update = set(), learner.AdapterTrainer.update

    def noting(trainer, batch, *arguments, **options):
        texts.update(trainer.base.tokenizer.decode(example.reply) for example in batch)
        return update(trainer, batch, *arguments, **options)

    monkeypatch.setattr(learner.AdapterTrainer, "update", noting)
    return texts


def test_a_model_that_thinks_and_then_answers_rightly_scores_100_with_or_without_labels(thinker):
    assert thinker("eval", "--split", "all", "--json").json["score"] == 1
    thinker.agent("labels: [colour, fruit, animal]")
    assert thinker("eval", "--split", "all", "--json").json["score"] == 1
    answer = thinker("run", "pear", "--json").json
    assert "pear is" in json.dumps(answer) and answer["confidence"] > 0.9


def test_thinking_that_is_cut_off_is_no_answer_but_still_leads_to_a_label(thinker):
    set_on_model(thinker, "max_tokens: 2")
    assert thinker("run", "pear", "--json").json["text"] == ""
    thinker.agent("labels: [colour, fruit, animal]")
    assert thinker("run", "pear", "--json").json["text"] in KINDS


def test_self_training_learns_the_thinking_that_led_to_a_pass_and_a_given_answer_comes_after_none(thinker, taught):
    thinker.add([{"input": "blue", "expected": "no"}], "--split", "train")
    set_on_model(thinker, "max_tokens: 48")
    thinker.tune("sources: [samples, answers], samples: 1, more_samples: 0, temperature: 0.1, epochs: 1")
    thinker.start()
    given = "\n</think>\n\nno<|end|>" if "</think>" in thinker.written else "<|channel|>final<|message|>no<|return|>"
    assert taught == {given, *(thinker.written.format(word=word, kind=kind) for word, kind in WORDS.items())}


def test_grpo_learns_from_the_thinking_that_the_policy_sampled(thinker, taught):
    thinker.add([{"input": "blue", "expected": "no"}], "--split", "train")
    set_on_model(thinker, "max_tokens: 48\n    thinking: true")
    thinker.tune("method: grpo, grpo: {steps: 1, prompts: 7, group: 6, temperature: 1.5}")
    assert "by GRPO" in thinker.start()["candidates"][0]["summary"]
    assert taught & {thinker.written.format(word=word, kind=kind) for word, kind in WORDS.items()}
