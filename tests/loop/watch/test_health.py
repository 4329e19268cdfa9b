import json
import threading
import time
from datetime import timedelta

import pytest

from tests.routing import cases, learner, make_project
from tuner.core.stop import Stop
from tuner.loop.watch.activity import Heartbeat, utc_now
from tuner.models.ledger import Spent
from tuner.project import Project


@pytest.mark.parametrize(
    ("phase", "silent", "still", "state"),
    [
        ("train", 1, 599, "running"),
        ("train", 1, 601, "stalled"),
        ("train", 61, 61, "stalled"),
        ("idle", 1, 1, "idle"),
        ("idle", 61, 61, "stalled"),
    ],
)
def test_a_run_is_stalled_without_progress_or_without_a_heartbeat(phase, silent, still, state):
    now = utc_now()
    beat, moved = now - timedelta(seconds=silent), now - timedelta(seconds=still)
    pulse = Heartbeat(phase=phase, pid=1, heartbeat=beat, moved=moved, stall_after=600, seconds=1, usage=Spent())
    assert pulse.state(now) == state


def test_a_watcher_sees_a_hung_call_as_stalled_and_follows_the_run_to_its_end(tuner, endpoint, root):
    (root / "tuner.yaml").write_text("levers: []\nwatch: {stall_after: 1}\n")
    assert tuner("status", "--json").json["state"] == "new"
    reached, go_on, seen = threading.Event(), threading.Event(), []
    endpoint.script = lambda body: (reached.set(), go_on.wait(120), learner(body))[-1]
    with Project(root) as runner, Project(root) as watcher:
        thread = threading.Thread(target=runner.start)
        thread.start()
        assert reached.wait(120)
        for status in watcher.watch(every=0.2):
            seen.append((status.state, status.running))
            if status.state == "stalled" and not go_on.is_set():
                assert "stalled at train: v01 0/12" in tuner("status").out
                go_on.set()
        thread.join()
    assert ("stalled", True) in seen
    assert seen[-1] == ("finished", False)


def test_a_long_wait_for_the_analyst_is_no_stall(tuner, endpoint):
    root, states = make_project(tuner, endpoint, cases(per_class=3)), []
    analyst = "analyst: {provider: default, name: slow}"
    (root / "tuner.yaml").write_text(f"levers: [prose]\n{analyst}\nwatch: {{stall_after: 1, every: 1}}\n")

    def script(body):
        if body["model"] == "slow" and not states:
            time.sleep(2.2)
            with Project(root) as watcher:
                states.append(watcher.status().pulse)
            states.append((utc_now() - states[0].moved).total_seconds())
            (root / ".tuner/stop").touch()
        return learner(body)

    endpoint.script = script
    tuner("-C", root, "start", code=None)
    assert states[1] < 2


def test_a_continuous_run_is_idle_while_it_waits_and_paused_once_stopped(tuner, root, monkeypatch):
    seen = []

    def look_instead(stop, seconds):
        with Project(root) as other:
            seen.append(other.status())
        if len(seen) == 3:
            stop.ask()
        stop.check()

    monkeypatch.setattr(Stop, "sleep", look_instead)
    ran = tuner("start", "--continuous", "--json", code=130)
    assert {(status.state, status.running) for status in seen} == {("idle", True)}
    assert (ran.json["state"], ran.json["running"]) == ("paused", False)
    assert "Paused." in ran.err and "idle" not in ran.err
    assert (root / ".tuner/events.jsonl").read_text().count('"kind": "phase", "text": "idle"') == 1


def test_a_run_that_reached_a_limit_is_stopped_and_status_says_why(tuner, root):
    tuner("start", "--max-calls", 3, code=1)
    status = tuner("status", "--json").json
    assert (status["state"], status["death"]) == ("stopped", None)
    assert "--max-calls" in status["message"]


def test_another_writer_does_not_make_a_dead_run_look_alive(root, die):
    die(RuntimeError(), silently=True)
    with Project(root) as project, project.workspace.writing():
        status = project.status()
    assert (status.running, status.pulse) == (True, None)


def test_watch_exits_1_on_a_dead_run_and_prints_json_lines(tuner, root, die, monkeypatch):
    monkeypatch.setattr("tuner.project.status._GRACE", 0)
    die(RuntimeError(), silently=True)
    assert "dead. The run was killed at train: v01" in tuner("status", "--watch", code=1).out
    lines = tuner("status", "--watch", "--json", code=1).out.splitlines()
    assert [json.loads(line)["state"] for line in lines] == ["dead"]
