"""Where a step's lessons come from."""

from collections import Counter

import pytest

from tests.endpoint import Raw
from tests.routing import write_cases
from tests.tiny_model import TOY_CASES
from tuner.core.case import Case
from tuner.levers.weights.plan import balanced

KIND = dict(TOY_CASES)


def taught(toy):
    return {
        lesson["messages"][-2]["content"]: lesson["messages"][-1]["content"]
        for lesson in toy.artefact("export")["lessons"]
    }


def test_the_models_own_samples_that_pass_are_learnt_and_difficult_cases_get_more(unanswered):
    unanswered.tune("samples: 1, more_samples: 6, temperature: 6")
    summary = unanswered.start()
    assert unanswered.learnt() > 0.8
    assert taught(unanswered).items() <= KIND.items()
    spent = unanswered("spend", "--by", "stage", "--by", "case", "--json").json["lines"]
    calls = {line["case"]: line["spent"]["calls"] for line in spent if line["stage"] == "weights"}
    assert set(calls.values()) == {1, 7}
    assert len(calls) <= summary["splits"]["train"]


def test_without_a_passing_sample_there_is_no_candidate_and_the_cases_say_why(bare):
    bare.add([{"input": text, "checks": [{"type": "contains", "value": "never"}]} for text, _ in TOY_CASES])
    bare.tune("samples: 1, more_samples: 0")
    summary = bare.start()
    assert summary["candidates"] == []
    assert "passed the graders" in summary["difficult"][0]["why"]


def with_teacher(toy, endpoint):
    def reply(body):
        text = body["messages"][-1]["content"]
        return "fruit" if text.endswith("cat") else KIND[text]

    endpoint.script = reply
    agents = toy.root / "agents.yaml"
    text = agents.read_text().replace(
        "providers:\n", f"providers:\n  api: {{base_url: '{endpoint.url}', retries: 0}}\n"
    )
    agents.write_text(text.replace("models:\n", "models:\n  big: {provider: api, name: big}\n"))


def test_a_teachers_replies_are_learnt_only_where_they_pass(unanswered, endpoint):
    with_teacher(unanswered, endpoint)
    unanswered.tune("sources: [teacher], teacher: big")
    summary = unanswered.start()
    assert summary["proof"]["after"] > summary["proof"]["before"]
    assert taught(unanswered).items() <= KIND.items()
    assert not any(text.endswith("cat") for text in taught(unanswered))
    assert len(taught(unanswered)) < endpoint.calls == summary["splits"]["train"]


def test_a_version_on_an_api_model_can_be_the_teacher(bare, endpoint):
    bare.add([{"input": text, "checks": [{"type": "exact", "value": kind}]} for text, kind in TOY_CASES])
    with_teacher(bare, endpoint)
    agents = bare.root / "agents.yaml"
    local = agents.read_text()
    agents.write_text(local[: local.rindex("model:")] + "model: big\n")
    bare("tag", "api")
    agents.write_text(local)
    bare.tune("sources: [teacher], teacher: api")
    assert "(teacher " in bare.start()["candidates"][0]["summary"]


def test_a_teachers_outage_is_resumed_and_an_unknown_teacher_is_refused(unanswered, endpoint):
    with_teacher(unanswered, endpoint)
    unanswered.tune("teacher: bigg")
    assert "no such teacher" in unanswered("start", code=2).err
    unanswered.tune("teacher: big")
    script, endpoint.script = endpoint.script, lambda body: Raw(503)
    assert unanswered("start", "--json", code=1).json["candidates"] == []
    endpoint.script = script
    assert "teacher" in unanswered.start()["candidates"][0]["summary"]


def test_a_background_set_is_mixed_in_without_what_is_held_out(toy):
    rows = [("yes", "no"), ("no", "yes"), *TOY_CASES]
    (toy.root / "general.csv").write_text("question,answer\n" + "".join(f"{a.upper()},{b}\n" for a, b in rows))
    toy.tune("epochs: 1, background: general.csv, background_share: 0.9")
    summary = toy.start()
    general = [lesson["messages"] for lesson in toy.artefact("export")["lessons"] if len(lesson["messages"]) == 2]
    assert len(general) == summary["splits"]["train"] + 2
    assert f"background {len(general)}" in summary["candidates"][0]["summary"]


@pytest.mark.parametrize(("rows", "error"), [(None, "no such file"), ([{"input": "a"}], "and an answer")])
def test_a_background_set_that_cannot_be_used_is_refused(toy, rows, error):
    if rows:
        write_cases(toy.root / "general.jsonl", rows)
    toy.tune("background: general.jsonl")
    assert error in toy("start", code=2).err


def test_an_overlong_example_is_named_and_left_out_whole(toy):
    toy.add([{"id": "long", "input": "cat " * 80, "expected": "animal"}], "--split", "train")
    toy.tune("max_length: 5")
    assert "Every training example is longer than 5" in toy("start", code=2).err
    toy.tune("epochs: 1, max_length: 60")
    assert "longer than `weights.max_length`: long." in " ".join(toy("start").err.split())
    assert max(map(len, taught(toy))) < 20


def test_replay_takes_the_classes_in_turn():
    cases = [Case(id=f"{name}{n}", class_=name) for name, size in (("a", 90), ("b", 9), ("c", 2)) for n in range(size)]
    assert Counter(case.class_ for case in balanced(cases, 12, seed=0)) == {"a": 5, "b": 5, "c": 2}


def test_a_held_out_question_in_a_background_chat_is_left_out(toy):
    def chat(text, kind):
        turns = (("system", "Be brief."), ("user", text), ("assistant", kind), ("user", "yes"), ("assistant", "no"))
        return {"messages": [{"role": role, "content": content} for role, content in turns]}

    write_cases(toy.root / "general.jsonl", [chat(*pair) for pair in TOY_CASES])
    toy.tune("epochs: 1, background: general.jsonl, background_share: 0.9")
    ran = toy("start", "--json")
    assert toy.artefact("export")["sources"]["background"] == ran.json["splits"]["train"]
    assert "as held out: 29 rows" in ran.err


def test_a_teachers_sentence_counts_as_the_one_label_that_it_names(bare, endpoint):
    bare.add([{"input": text, "checks": [{"type": "contains", "value": kind}]} for text, kind in TOY_CASES])
    bare.agent("labels: [animal, fruit, colour, 1]")
    with_teacher(bare, endpoint)
    endpoint.script = lambda body: (
        f"It is {KIND[(text := body['messages'][-1]['content'])]}{', or 1' * ('cat' in text)}."
    )
    bare.tune("epochs: 1, sources: [teacher], teacher: big")
    assert "as the reply is no label" in bare("start").err
    assert taught(bare).items() <= {(text, kind) for text, kind in TOY_CASES if "cat" not in text}
    assert "new_labels" not in bare.artefact("export")


def test_settings_that_do_nothing_are_named(toy):
    toy.tune("method: grpo, grpo: {steps: 1}, among_labels: true")
    said = " ".join(toy("start").err.split())
    assert "these do nothing: among_labels, epochs." in said
    assert "the agent has no `labels`" in said


def test_a_dry_run_counts_the_teachers_calls_at_its_price_and_the_plays_of_grpo(unanswered, endpoint):
    def stages():
        return {stage["stage"]: stage for stage in unanswered.start("--dry-run")["stages"]}

    with_teacher(unanswered, endpoint)
    unanswered.tune("teacher: big", "budget: {prices: {big: {input: 100, output: 100}}}\n")
    teacher = stages()["teacher"]
    assert (teacher["model"], teacher["calls"], endpoint.calls) == ("big", stages()["train"]["calls"], 0)
    assert teacher["cost"] > 0
    unanswered.tune("method: grpo, grpo: {steps: 3}")
    assert stages()["weights"]["calls"] == 3 * 4 * 8
