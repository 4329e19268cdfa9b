import json
import math

import pytest
from openai import OpenAI

from tests.endpoint import Raw
from tests.routing import TOPICS, cases, learner, make_project
from tuner import Project, load
from tuner.levers.cascade import apart, joined
from tuner.models.wire import responses

LABELS = {word: label for label, words in TOPICS.items() for word in words}
HARD = ("invoice", "parcel", "password", "refund")
"""The topics that the small model gets wrong, and is not sure of."""
PRICES = "budget: {prices: {small: {input: 0, output: 100}, large: {input: 0, output: 1000}}}"


def models(body):
    topic = body["messages"][-1]["content"].split()[0]
    if body["model"] == "large":
        return LABELS.get(topic, "none")
    text, chance = ("guess", 0.4) if topic in HARD else (LABELS[topic], 0.9)
    tokens = [{"token": "t", "logprob": math.log(chance) / 2}] * 2
    choice = {
        "message": {"content": text},
        "finish_reason": "stop",
        "logprobs": body.get("logprobs") and {"content": tokens},
    }
    return Raw(200, {"choices": [choice], "usage": {"prompt_tokens": 5, "completion_tokens": 1}})


def write(root, endpoint, **agents):
    named = {name: {"provider": "far", "name": name} for name in ("small", "large")}
    config = {"providers": {"far": {"base_url": endpoint.url, "retries": 0}}, "models": named, "agents": agents}
    (root / "agents.yaml").write_text(json.dumps(config))


def by_hand(root, endpoint, **cascade):
    first = {"model": "small", "prompt": "agents/small.md", "cascade": {"to": "big", **cascade}}
    write(root, endpoint, main=first, big={"model": "large", "prompt": "agents/large.md"})


@pytest.fixture
def root(tuner, endpoint):
    root = make_project(tuner, endpoint, settings=PRICES)
    endpoint.script = models
    for name in ("small", "large"):
        (root / f"agents/{name}.md").write_text(f"You are {name}.")
    return root


def asked(endpoint, model):
    return [[message["content"] for message in b["messages"]] for b in endpoint.requests if b["model"] == model]


def test_only_what_the_small_model_is_unsure_of_goes_to_the_large_one_with_its_own_prompt(tuner, endpoint, root):
    by_hand(root, endpoint, threshold=0.5)
    tuner("snapshot")
    hard = [row["input"] for row in cases() if row["input"].startswith(HARD)]
    result = tuner("eval", "--split", "all", "--json").json
    assert (result["score"], result["handed_on"]) == (1, len(hard) / 100)
    assert sorted(asked(endpoint, "large")) == sorted(["You are large.", text] for text in hard)
    took = tuner("compare", "v02", "v02", "--split", "all", "--json").json["effort"]["after"]
    assert (took["calls"], took["handed_on"], took["cost"]) == pytest.approx((1.36, 0.36, 0.0001 + 0.36 * 0.001))
    assert "handed on 36.0%" in tuner("eval", "--split", "all").out


def test_a_loaded_cascade_streams_no_answer_that_it_throws_away(tuner, endpoint, root):
    by_hand(root, endpoint, threshold=0.5)
    tuner("snapshot")
    with load(project=root) as system:
        pieces = []
        sure, unsure = system("charge x"), system("invoice x", on_text=pieces.append)
    assert (sure.text, sure.handed_on, sure.confidence) == ("billing", False, pytest.approx(0.9))
    assert (unsure.text, unsure.handed_on, unsure.confidence, unsure.usage.calls) == ("billing", True, None, 2)
    assert "".join(pieces) == "billing"
    assert not any(body.get("stream") for body in endpoint.requests if body["model"] == "small")


def test_a_served_reply_says_whether_it_was_handed_on(tuner, endpoint, root):
    by_hand(root, endpoint, threshold=0.5)
    tuner("snapshot")
    with Project(root) as project, project.serve(port=0) as server, OpenAI(base_url=server.url, api_key="-") as client:
        messages = [{"role": "user", "content": "invoice x"}]
        (choice,) = client.chat.completions.create(model="v02", messages=messages).choices
    assert (choice.message.content, choice.handed_on) == ("billing", True)


def test_an_export_has_both_agents_and_the_threshold(tuner, endpoint, root):
    by_hand(root, endpoint, threshold=0.5)
    tuner("snapshot")
    tuner("export", "--out", "out")
    cascade = json.loads((root / "out/cascade.json").read_text())
    prompts = [json.loads((root / "out" / folder / "messages.json").read_text()) for folder in ("", cascade["second"])]
    assert (cascade["threshold"], [each[0]["content"] for each in prompts]) == (
        0.5,
        ["You are small.", "You are large."],
    )
    assert "above 0.5" in (root / "out/README.md").read_text()


def test_each_turn_is_decided_anew_on_the_answers_that_the_user_got(tuner, endpoint, root):
    by_hand(root, endpoint, threshold=0.5)
    turns = {"turns": ["courier b", "refund c"]}
    (root / "talk.jsonl").write_text(
        json.dumps({"id": "talk", "input": "invoice a", "expected": "returns", "setup": turns})
    )
    tuner("dataset", "add", "talk.jsonl")
    assert tuner("eval", "--split", "all", "--json").json["score"] == 1
    whole = ["invoice a", "billing", "courier b", "shipping", "refund c"]
    assert [sent[1:] for sent in asked(endpoint, "large") if "invoice a" in sent] == [whole[:1], whole]
    assert [sent[1:] for sent in asked(endpoint, "small") if "invoice a" in sent] == [whole[:1], whole[:3], whole]


def test_a_prompt_that_is_too_long_for_the_small_model_is_handed_on(tuner, endpoint, root):
    by_hand(root, endpoint, threshold=0)
    endpoint.script = lambda body: models(body) if body["model"] == "large" else Raw(400, "prompt is too long")
    assert tuner("run", "charge x", "--json").json["text"] == "billing"


@pytest.mark.parametrize("reply", ["billing", Raw(400, {"error": "logprobs is not supported with this model"})])
def test_a_model_without_confidence_is_named_and_nothing_is_scored(tuner, endpoint, root, reply):
    by_hand(root, endpoint, threshold=0.5)
    endpoint.script = lambda body: reply
    assert "small gives no confidence" in tuner("eval", code=2).err


def test_the_responses_api_gives_its_logprobs():
    part = {"type": "output_text", "text": "a", "logprobs": [{"token": "a", "logprob": -0.5}]}
    assert responses.read_reply({"output": [{"type": "message", "content": [part]}]}).logprobs == [-0.5]


def test_a_cascade_written_by_hand_is_fitted_on_dev_cases_alone(tuner, endpoint, root):
    by_hand(root, endpoint)
    assert "`tuner cascade --margin 2%` to fit one" in tuner("eval", code=2).err
    assert "Add dev cases" in tuner("cascade", code=1).err
    fitted = tuner("cascade", "--margin", "10%", "--json").json
    assert 0.4 <= fitted["threshold"] < 0.9
    assert (fitted["score"], fitted["second_alone"]) == (1, 1)
    assert fitted["first_alone"] == pytest.approx(1 - fitted["effort"]["handed_on"])
    with Project(root) as project:
        dev = sorted(case.text for case in project.workspace.cases.cases("dev"))
    assert [sorted(sent[-1] for sent in asked(endpoint, model)) for model in ("small", "large")] == [dev, dev]
    assert tuner("eval", fitted["version"], "--split", "test", "--json").json["score"] == 1


def test_tuning_a_cascade_says_that_its_threshold_is_stale(tuner, endpoint, root):
    by_hand(root, endpoint, threshold=0.1)
    endpoint.script = lambda b: Raw(
        200, json.loads(json.dumps(models(b).body).replace("guess", learner(b) if b["messages"][2:] else "guess"))
    )
    assert "Run `tuner cascade` to fit it again" in tuner("start").out
    assert not tuner("start", "--json").json["stale_threshold"]


def test_cases_that_a_version_was_made_from_do_not_fit_the_threshold(tuner, endpoint, root):
    by_hand(root, endpoint)
    with Project(root) as project:
        versions, dev = project.workspace.versions, project.workspace.cases.cases("dev")
        head = versions.snapshot(project.workspace.roots)
        taught = versions.system(head.hash).changed({"agents/small.md": "Taught."})
        versions.keep(head, taught, lever="weights", cases=[case.id for case in dev[:5]])
    assert tuner("cascade", "--margin", "15%", "--json").json["cases"] == len(dev) - 5


def test_a_version_becomes_the_second_agent_with_its_own_files_and_stored_replies(tuner, endpoint, root):
    (root / "agents/shown.jsonl").write_text('{"input": "hello", "reply": "none"}\n')
    write(
        root, endpoint, main={"model": "large", "prompt": "agents/main.md", "examples": {"file": "agents/shown.jsonl"}}
    )
    tuner("snapshot")
    tuner("eval")
    write(root, endpoint, main={"model": "small", "prompt": "agents/main.md"})
    (root / "agents/main.md").write_text("Another prompt.")
    (root / "agents/shown.jsonl").unlink()
    endpoint.requests.clear()
    assert "Hands on" in tuner("cascade", "--to", "v02", "--margin", "10%").out
    assert not asked(endpoint, "large")
    assert tuner("compare", "v02", "--split", "test", "--json").json["after"] == 1
    with Project(root) as project:
        cheap, cascade = (project.workspace.resolve(name)[1] for name in ("v03", "v04"))
        assert (apart(cascade).config, apart(cascade).files.keys()) == (cheap.config, cheap.files.keys())
        assert joined(cascade, cascade).config.agents["fallback"] == cascade.config.agents["fallback"]


def test_what_cannot_be_a_cascade_is_refused(tuner, endpoint, root):
    write(root, endpoint, main={"model": "small", "handoffs": ["b"], "cascade": {"to": "b"}}, b={"model": "large"})
    assert "cannot call tools" in tuner("cascade", code=2).err
    (root / "agents.yaml").write_text("app: {command: cat}")
    assert "an application chooses its own models" in tuner("cascade", code=2).err
