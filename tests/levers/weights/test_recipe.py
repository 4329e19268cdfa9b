"""What the lever works out from the cases, and replies that are stopped once they cannot pass."""

import json
import random

import pytest

from tests.tiny_model import KINDS, TOY_CASES
from tuner import Project
from tuner.core.case import Case
from tuner.core.config.weights import WeightsSettings
from tuner.levers.weights.recipe import closed_set, for_labels

TOPICS = [(f"{lead} {word}", kind) for lead in ("a", "the", "my") for kind, words in KINDS.items() for word in words]


def cases(rows):
    return [Case(id=str(number), input=text, expected=answer) for number, (text, answer) in enumerate(rows)]


@pytest.fixture
def system(bare):
    with Project(bare.root) as project:
        yield project.workspace.resolve(None)[1]


def test_answers_are_a_closed_set_only_if_a_new_one_is_unlikely(system):
    def found(rows, **settings):
        return closed_set(system, cases(rows), WeightsSettings(**settings))

    assert found([*TOPICS, ("a pear", "Fruit ")]) == ["animal", "colour", "fruit"]
    assert not found([*TOPICS, ("one", "1"), ("two", "2")])
    assert not found([(text, f"{kind}\nsince it is one") for text, kind in TOPICS])
    assert not found([*TOPICS, ("no answer", None)])
    assert not found(TOPICS[:10])
    assert not any(found(TOPICS, **each) for each in ({"find_labels": False}, {"background": "chat.jsonl"}))


def test_the_recipe_follows_the_cases_and_gives_way_to_the_users_settings(system):
    def chosen(rows, **settings):
        return for_labels(system, cases(rows), WeightsSettings(**settings))

    assert chosen(TOPICS) == {"epochs": 7, "beta2": 0.98, "word_dropout": 0.2, "splice": 0.5}
    assert chosen(TOPICS, epochs=3, splice=0) == {"beta2": 0.98, "word_dropout": 0.2}
    assert chosen(TOPICS * 3) == {}
    pairs = [random.Random(seed).sample(range(9), 2) for seed in range(36)]
    assert "splice" not in chosen([(f"is {a} above {b}", "yes" if a > b else "no") for a, b in pairs])


def test_a_closed_set_becomes_the_agents_labels_and_the_adapter_can_still_spell_them(toy):
    toy.tune("epochs: 9")
    ran = toy("start", "--json")
    assert "held to their 3 answers" in ran.json["candidates"][0]["summary"]
    assert "so it should fit" in " ".join(ran.err.split())
    assert (toy.root / "agents/main.labels.txt").read_text() == "animal\ncolour\nfruit\n"
    held, agents = toy.learnt(), toy.root / "agents.yaml"
    agents.write_text(agents.read_text().replace("labels:", "# labels:"))
    assert held > 0.8 and toy("eval", "--split", "train", "--json").json["score"] > held - 0.1


def test_a_reply_that_can_no_longer_pass_is_stopped_and_never_used_where_it_could(bare):
    def scored():
        result = bare("eval", "--split", "all", "--json").json
        return result["passed"], result["usage"]["calls"], result["usage"]["output_tokens"]

    agents = bare.root / "agents.yaml"
    agents.write_text(agents.read_text().replace("max_tokens: 4", "max_tokens: 150"))
    text = TOY_CASES[0][0]
    bare.add([{"id": "one", "input": text, "expected": "animal"}])
    _, calls, stopped_at = scored()
    assert calls == 1 and "too long to pass" in json.dumps(bare("show", "one", "--json").json)

    whole = bare("run", text, "--json").json
    assert whole["usage"]["output_tokens"] > 1.5 * stopped_at
    bare.add([{"id": "one", "input": text, "expected": whole["text"]}], "--overwrite")
    assert scored()[:2] == (1, 0)


def test_another_grader_gets_the_whole_of_a_reply_that_was_stopped(bare):
    agents = bare.root / "agents.yaml"
    agents.write_text(agents.read_text().replace("max_tokens: 4", "max_tokens: 150"))
    bare.add([{"input": TOY_CASES[0][0], "expected": "animal"}])
    stopped = bare("eval", "--split", "all", "--json").json["usage"]
    bare.tune(more="graders: [{type: contains}]\n")
    whole = bare("eval", "--split", "all", "--json").json["usage"]
    assert whole["calls"] == 1 and whole["output_tokens"] > 1.5 * stopped["output_tokens"]
