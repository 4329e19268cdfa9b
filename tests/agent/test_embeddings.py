import json
import sqlite3
from contextlib import closing

import pytest

from tests.endpoint import Raw
from tests.routing import TOPICS, cases, make_project
from tests.tiny_encoder import build_tiny_encoder
from tests.tiny_model import WORDS
from tuner import Project, load
from tuner.agent.retrieval import vectors
from tuner.core.config.settings import Settings
from tuner.core.hashing import digest
from tuner.loop.engine import Engine

SHOWN = [{"input": "invoice overdue", "reply": "billing"}, {"input": "receipts of a parcel", "reply": "shipping"}]
CODED = {digest(row["input"])[:12]: row["input"] for row in cases()}
ASKED = "receipt please"
"""Its letters are nearest to the second example, and its meaning to the first."""


def meaning(body):
    """Embeds a text as its topic, last text first, and answers a chat as the last example was answered."""
    if "input" not in body:
        said = [m["content"] for m in body["messages"] if m["role"] == "assistant"]
        return said[-1] if said else body["messages"][0]["content"]
    texts = [CODED.get(text, text) for text in body["input"]]
    rows = [[3.0 * bool({*text.split()} & {*words}) for words in TOPICS.values()] for text in texts]
    data = [{"index": n, "embedding": row} for n, row in enumerate(rows)][::-1]
    return Raw(200, {"data": data, "model": "vec-1", "usage": {"prompt_tokens": 10 * len(rows)}})


def embedded(endpoint):
    return [body["input"] for body in endpoint.requests if "input" in body]


def project(tuner, endpoint, settings="", rows=None):
    provider = f"providers: {{far: {{base_url: '{endpoint.url}'}}}}\n"
    root = make_project(tuner, endpoint, rows, f"{provider}{settings}")
    endpoint.script = meaning
    return root


def show_nearest(root, endpoint, owner="agents", provider="far", **more):
    examples = {"file": "agents/shown.jsonl", "nearest": 1, "embeddings": {"provider": provider, "name": "vec"}}
    config = {"providers": {"far": {"base_url": endpoint.url}}, "models": {"m": {"provider": "far", "name": "chat"}}}
    main = {"examples": examples | more.pop("examples", {}), **more}
    config[owner] = main if owner == "app" else {"main": {"model": "m", **main}}
    (root / "agents.yaml").write_text(json.dumps(config))
    (root / "agents/shown.jsonl").write_text("".join(json.dumps(row) + "\n" for row in SHOWN))


def test_the_lever_tries_the_configured_model_and_the_version_then_names_it(tuner, endpoint):
    rows = [row | {"input": digest(row["input"])[:12]} for row in cases()]  # No two have a word in common.
    settings = "embeddings: {provider: far, name: vec}\nlevers: [examples]\nexamples: {fixed: 0, nearest: 1, steps: 1}"
    root = project(tuner, endpoint, settings, rows)
    tuner("start")
    assert "by vec" in tuner("log").out
    (root / "tuner.yaml").write_text("")
    assert tuner("eval", "--split", "test", "--json").json["score"] == 1
    with load(project=root) as system:
        assert system("courier").text == "shipping"


def test_run_load_and_a_stream_choose_alike_and_tuner_yaml_changes_no_version(tuner, endpoint):
    root = project(tuner, endpoint, "embeddings: {provider: far, name: vec}")
    show_nearest(root, endpoint, examples={"embeddings": None})
    assert tuner("run", ASKED, "--json").json["text"] == "shipping"
    assert not embedded(endpoint)
    show_nearest(root, endpoint)
    tuner("snapshot")
    assert tuner("run", ASKED, "--json").json["text"] == "billing"
    with load(project=root) as system:
        pieces = []
        assert system(ASKED).text == system(ASKED, on_text=pieces.append).text == "".join(pieces) == "billing"
        assert system(ASKED).usage.calls == 2
    assert tuner("doctor", "--json").json["ok"]


def test_an_application_gets_the_nearest_in_its_prompt_file(tuner, endpoint):
    root = project(tuner, endpoint, "track: [prompt.txt]")
    (root / "prompt.txt").write_text("Route it.\n")
    show_nearest(root, endpoint, "app", command="cat prompt.txt", examples={"into": "prompt.txt"})
    text = tuner("run", ASKED, "--json").json["text"]
    assert "Reply: billing" in text
    assert "shipping" not in text


def test_a_try_pays_for_its_own_text_and_the_examples_are_embedded_once(tuner, endpoint):
    root = project(tuner, endpoint, "budget: {prices: {vec: {input: 1000, output: 0}, chat: {input: 0, output: 0}}}")
    show_nearest(root, endpoint)
    tuner("snapshot")
    first = tuner("eval", "--json", "--max-cost", "5").json
    assert sorted(map(len, embedded(endpoint))) == [1] * first["cases"] + [2]
    assert first["usage"]["cost"] == pytest.approx(0.01 * (first["cases"] + 2))
    assert tuner("compare", "v02", "v02", "--json").json["effort"]["after"]["cost"] == pytest.approx(0.01)
    endpoint.requests.clear()
    tuner("eval", "--fresh")
    assert embedded(endpoint) == [["Say OK."]]
    tuner("dataset", "purge", "billing-00", "--yes")
    with closing(sqlite3.connect(root / ".tuner/state.db")) as database:
        assert not database.execute("SELECT 1 FROM replies WHERE model = 'vec'").fetchall()


def test_many_texts_go_in_batches_and_a_busy_server_is_asked_again(tuner, endpoint):
    root = project(tuner, endpoint, "embeddings: {provider: far, name: vec}")
    busy = iter([Raw(429, "", {"retry-after": 0})])
    endpoint.script = lambda body: next(busy, None) or meaning(body)
    texts = [*(row["input"] for row in cases()), "", cases()[0]["input"]]
    with Project(root) as opened, Engine(opened.workspace) as engine:
        rows = vectors(texts, engine.settings, engine.role_model("modes", ""))
    assert list(map(len, embedded(endpoint))) == [64, 64, 37]
    assert rows[[0, 99, 100, 101]].tolist() == [[1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 0, 0], [1, 0, 0, 0]]


def test_a_local_encoder_chooses_for_tries_in_lockstep_as_it_does_when_loaded(tuner, endpoint, tmp_path_factory):
    pytest.importorskip("sentence_transformers")
    folder = build_tiny_encoder(tmp_path_factory.mktemp("encoder"))
    words = WORDS.lower().split()
    rows = [{"input": f"{words[n]} {words[n + 1]}", "expected": "billing"} for n in range(12)]
    root = project(tuner, endpoint, rows=rows)
    show_nearest(root, endpoint, examples={"embeddings": str(folder)})
    shown = [{"input": word, "reply": word} for word in words[:12]]
    (root / "agents/shown.jsonl").write_text("".join(json.dumps(row) + "\n" for row in shown))
    tuner("snapshot")
    tuner("eval", "-N", "2")
    scored = {body["messages"][-1]["content"]: body["messages"][-2]["content"] for body in endpoint.requests}
    assert len(set(scored.values())) > 2
    with load(project=root) as system:
        assert {row["input"]: system(row["input"]).text for row in rows} == scored


def test_without_a_model_the_vectors_are_tf_idf():
    rows = vectors(["my card is late", "the card was late", "wrong exchange rate"], Settings(), None)
    near = rows @ rows[0]
    assert near[0] == pytest.approx(1)
    assert near[1] > 0.3 > near[2]


def test_a_model_that_cannot_embed_is_named(tuner, endpoint):
    root = project(tuner, endpoint)
    show_nearest(root, endpoint, provider="anthropic")
    assert "anthropic gives no embeddings" in tuner("eval", code=2).err
    show_nearest(root, endpoint)
    endpoint.script = lambda body: Raw(400, {"error": "This model's maximum context length is 512 tokens"})
    assert "`context`" in tuner("eval", code=2).err
