import json
import threading

import pytest

from tests.endpoint import Endpoint, Raw
from tests.routing import learner, make_project
from tuner.core.events import Event
from tuner.loop.loop import Loop
from tuner.project import Project
from tuner.storage.volatile import RotatingLog

TOKEN = "not-a-real-token-0123456789"


@pytest.fixture
def hook():
    server = Endpoint(lambda body: Raw(200))
    yield server
    server.close()


def rows(text):
    return [json.loads(line) for line in text.splitlines()]


def test_the_stream_and_the_webhook_tell_a_whole_run(tuner, endpoint, hook, monkeypatch):
    monkeypatch.setattr("tuner.loop.watch.webhook._LAST_WORD", 120)
    monkeypatch.setenv("HOOK", TOKEN)
    settings = f"watch: {{webhook: '{hook.url}', every: 0.1, headers: {{Authorization: 'Bearer ${{HOOK}}'}}}}"
    root = make_project(tuner, endpoint, settings=settings)
    beaten = threading.Event()
    hook.script = lambda body: (body["event"] == "heartbeat" and body["total"] and beaten.set(), Raw(200))[-1]
    endpoint.script = lambda body: (beaten.wait(120), learner(body))[-1]

    ran = tuner("start", "--events", "-")

    events = rows(ran.out)
    assert events == rows((root / ".tuner/events.jsonl").read_text())
    assert (events[0]["kind"], events[-1]["kind"], "Proof" in ran.err) == ("start", "end", True)
    assert {"progress", "cases", "candidate", "version", "heartbeat"} <= {event["kind"] for event in events}
    assert {"train", "gate", "proof"} <= {event["text"] for event in events if event["kind"] == "phase"}
    beat = next(message for message in hook.requests if message["event"] == "heartbeat" and message["total"])
    assert (beat["state"], beat["phase"], beat["done"], beat["total"]) == ("running", "train", 0, 32)
    assert {"heartbeat", "seconds_left"} <= beat.keys()
    end = max(hook.requests, key=lambda message: message["number"])
    assert (end["event"], end["state"], end["version"], end["proof"]["verdict"]) == ("end", "finished", "v02", "better")
    assert hook.headers[0]["authorization"] == f"Bearer {TOKEN}"


@pytest.mark.parametrize("fault", ["error", "redirect", "closed", "hang"])
def test_a_failing_webhook_costs_one_warning_that_does_not_name_it(tuner, root, hook, fault, monkeypatch):
    monkeypatch.setattr("tuner.loop.watch.webhook._DRAINING", 0.1)
    over, moved = threading.Event(), Raw(307, headers={"Location": f"{hook.url}/elsewhere"})
    hook.script = lambda body: (fault == "hang" and over.wait(120), moved if fault == "redirect" else Raw(500))[-1]
    if fault == "closed":
        hook.close()
    ran = tuner("start", "--webhook", f"{hook.url}/{TOKEN}", "--json")
    over.set()
    assert (ran.json["ending"], ran.err.count("The webhook failed")) == ("proved", 1)
    assert TOKEN not in ran.err + ran.out + (root / ".tuner/events.jsonl").read_text()
    assert len({message["number"] for message in hook.requests}) == hook.calls


def test_no_key_reaches_the_stream_and_no_error_output_the_webhook(tuner, root, hook, monkeypatch):
    def careless(loop):
        loop.engine.emit(Event("warning", f"refused {TOKEN}", {"nested": [TOKEN]}))
        raise RuntimeError("private words")

    agents = root / "agents.yaml"
    agents.write_text(agents.read_text().replace("retries: 0", "api_key_env: ODDLY_NAMED"))
    monkeypatch.setenv("ODDLY_NAMED", TOKEN)
    monkeypatch.setattr(Loop, "tune", careless)
    monkeypatch.setattr("tuner.loop.watch.webhook._LAST_WORD", 120)
    with pytest.raises(RuntimeError):
        tuner("start", "--webhook", hook.url, "--events", "copy.jsonl")
    stream, posted = (root / "copy.jsonl").read_text(), json.dumps(hook.requests)
    assert "refused [key]" in stream and '"state": "dead"' in posted
    assert TOKEN not in stream + posted and "private words" not in posted


def test_a_stream_that_breaks_does_not_end_the_run(root):
    heard = []
    with (root / "tuner.yaml").open() as unwritable, Project(root, on_event=heard.append) as project:
        assert project.start(events=unwritable).ending == "proved"
    assert sum("can no longer be written" in event.text for event in heard) == 1


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--webhook", "hooks.example/secret"], "http or https"),
        (["--webhook", "${NO_SUCH_HOOK}"], "NO_SUCH_HOOK is not set"),
        (["--events", "no/such/folder.jsonl"], "Events cannot be written"),
        (["--events", "-", "--json"], "both write to stdout"),
    ],
)
def test_an_outlet_that_cannot_work_is_refused_before_any_call(tuner, endpoint, root, arguments, said):
    assert said in tuner("start", *arguments, code=2).err
    assert endpoint.calls == 0


def test_the_stream_is_kept_to_two_files_of_whole_rows(tmp_path):
    (tmp_path / "log").write_text('{"torn": ')
    log = RotatingLog(tmp_path / "log", 20)
    for number in range(7):
        log.append(b'{"n": %d}' % number)
    assert [row["n"] for name in ("log.1", "log") for row in rows((tmp_path / name).read_text())] == [3, 4, 5, 6]


@pytest.mark.parametrize("status", [400, 401, 404, 500])
def test_the_webhook_gets_nothing_that_a_provider_says(tuner, root, endpoint, hook, monkeypatch, status):
    monkeypatch.setattr("tuner.loop.watch.webhook._LAST_WORD", 120)
    endpoint.script = lambda body: Raw(status, {"error": {"message": f"Bad: {body['messages'][-1]['content']}"}})
    ran = tuner("start", "--webhook", hook.url, code=None)
    assert "question" in ran.out + ran.err and "question" not in json.dumps(hook.requests)
    end = max(hook.requests, key=lambda message: message["number"])
    assert end["event"] == "end" and "tuner status" in end["message"]


def test_a_message_has_its_line_where_slack_and_discord_look_for_it(tuner, root, hook, monkeypatch):
    monkeypatch.setattr("tuner.loop.watch.webhook._LAST_WORD", 120)
    tuner("start", "--webhook", hook.url)
    assert hook.requests and all(message["content"] == message["text"] != "" for message in hook.requests)
