"""Whole commands on workers, against a scripted endpoint."""

import json
import shutil
import threading

import pytest

from tests import routing
from tests.experiments import rig as studies
from tests.models.test_plugins import use
from tuner import Project
from tuner.agent.try_state import lay_out
from tuner.core.hunks import Hunk

FEW = routing.cases(2)


def agents_with(root, old, new):
    file = root / "agents.yaml"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_run_that_loses_a_worker_mid_step_ends_as_a_local_one_and_pays_once_more_for_one_call(tuner, endpoint, rig):
    root = routing.make_project(tuner, endpoint, routing.cases(10), "workers: 2", folder="here")
    agents_with(root, "retries: 0", "retries: 0\n    headers: {Who: '${WHO_TOKEN:-nobody}'}")
    shutil.copytree("here", "there")
    local, calls = tuner("-C", "here", "start", "--json").json, endpoint.calls
    doomed, _ = rig.worker({"WHO_TOKEN": "doomed"}, threads=1), rig.worker(threads=1)
    killed = []

    def script(body):
        sender = next(h["who"] for sent, h in zip(endpoint.requests, endpoint.headers, strict=False) if sent is body)
        if len(body["messages"]) > 2 and sender == "doomed" and not killed:  # Its first call for a candidate.
            killed.append(doomed.kill())
        return routing.learner(body)

    endpoint.script = script
    ran = tuner("-C", "there", "start", "-N", 2, "--cluster", rig.address, "--json")
    assert killed
    assert "kept" in [candidate["state"] for candidate in ran.json["candidates"]]
    assert (ran.json["hash"], ran.json["proof"], ran.json["failed"]) == (local["hash"], local["proof"], [])
    assert endpoint.calls - calls == ran.json["usage"]["calls"] == calls + 1
    tuner("-C", "there", "verify")


def test_a_call_that_dies_with_its_worker_is_sent_again_although_retries_are_off(tuner, endpoint, rig):
    routing.make_project(tuner, endpoint, FEW)
    first = rig.worker(threads=1)

    def script(body):
        if endpoint.calls == 3:
            first.kill()
            rig.worker(threads=1)
        return "billing"

    endpoint.script = script
    result = tuner("eval", "--cluster", rig.address, "--json").json
    assert (result["errors"], result["passed"], endpoint.calls, result["usage"]["calls"]) == (0, 2, 9, 9)


def test_limits_hold_across_workers_and_stored_replies_serve_both_ways(tuner, endpoint, rig):
    root = routing.make_project(tuner, endpoint, FEW)
    agents_with(root, "retries: 0", "retries: 0\n    concurrency: 1")
    rig.worker(), rig.worker()
    alone, overlaps = threading.Lock(), []

    def script(body):
        overlaps.append(not alone.acquire(blocking=False))
        threading.Event().wait(0.03)
        alone.release()
        return "billing"

    endpoint.script = script
    assert "limit of 2 calls" in tuner("eval", "--max-calls", 2, "-N", 1, code=1).err
    assert "limit of 3 calls" in tuner("eval", "--max-calls", 3, "--cluster", rig.address, code=1).err
    assert endpoint.calls + len(endpoint.probes) == 5
    tuner("eval", "--cluster", rig.address)
    probes = len(endpoint.probes)
    assert tuner("eval", "--json").json["usage"]["calls"] == len(endpoint.probes) - probes == 1
    assert (endpoint.calls, any(overlaps)) == (8, False)
    assert tuner("spend", "--json").json["total"]["calls"] == 8 + len(endpoint.probes)


def test_keys_come_from_workers_and_one_without_gets_no_calls(tuner, endpoint, rig, monkeypatch):
    root = routing.make_project(tuner, endpoint, FEW)
    agents_with(root, "retries: 0", "retries: 0\n    api_key_env: ROUTER_KEY")
    monkeypatch.setenv("ROUTER_KEY", "the-clients-key")
    keyless = rig.worker()
    refused = " ".join(tuner("eval", "--cluster", rig.address, code=2).err.split())
    assert "ROUTER_KEY is not set. Export it where the worker starts" in refused.replace("hint: ", "")
    assert (keyless.address in refused, endpoint.calls) == (True, 0)
    rig.worker({"ROUTER_KEY": "the-workers-key"})
    monkeypatch.delenv("ROUTER_KEY")
    assert f"{keyless.address} gets no calls" in " ".join(tuner("eval", "--cluster", rig.address).err.split())
    assert {headers["authorization"] for headers in endpoint.headers} == {"Bearer the-workers-key"}


def test_a_worker_keeps_objects_and_fetches_only_what_it_lacks_or_has_damaged(tuner, endpoint, rig):
    root = routing.make_project(tuner, endpoint, FEW[:1])
    worker = rig.worker()
    tuner("eval", "--cluster", rig.address)
    kept, damaged = worker.objects.values()
    whole, inode = damaged.read_bytes(), kept.stat().st_ino
    damaged.write_bytes(b"x")
    (root / "agents/notes.md").write_text("More.")
    with Project(root) as project:
        assert project.compare("v01", split="all", fresh=True, cluster=rig.address).unresolved == []
    assert (len(worker.objects), kept.stat().st_ino, damaged.read_bytes()) == (3, inode, whole)


GRADER = """
import json, os, pathlib
import wording

def grade(case, trajectory):
    data = json.loads((pathlib.Path(__file__).parent / "data/marks.json").read_text())
    return data["mark"], f"{wording.WORD} on {os.environ.get('WHO')}"
"""


def test_a_python_grader_runs_on_a_worker_with_its_modules_as_they_are_now_and_never_with_keys(tuner, endpoint, rig):
    settings = "graders: [{type: python, function: 'grader.py:grade', checks_answer: true}]\ncluster: {files: [data]}"
    root = routing.make_project(tuner, endpoint, FEW[:1], settings)
    (root / "data").mkdir()
    for name, text in {"grader.py": GRADER, "data/marks.json": '{"mark": 0.5}', "data/.env": "A=hidden"}.items():
        (root / name).write_text(text)
    worker = rig.worker({"WHO": "a worker"})
    for word in ("first", "second"):
        (root / "wording.py").write_text(f"WORD = '{word}'")
        ran = tuner("eval", "--fresh", "--cluster", rig.address, "--json")
        assert (ran.json["score"], ran.json["faults"][0]["feedback"]) == (0.5, f"{word} on a worker")
    assert "Not sent to workers: cases.jsonl." in ran.err
    held = b"".join(path.read_bytes() for path in worker.objects.values())
    assert b"hidden" not in held and b"question" not in held


def test_an_outside_grader_is_made_and_run_on_a_worker(tuner, endpoint, rig):
    root = routing.make_project(tuner, endpoint, FEW[:1], "graders: [{type: 'mine.py:Who', verb: Graded}]")
    (root / "mine.py").write_text(
        "import os\nclass Who:\n    def __init__(self, verb): self.said = f\"{verb} on {os.environ['WHO']}\"\n"
        "    def grade(self, case, trajectory, context, model): return 0.5 * bool(case.expected), self.said\n"
    )
    rig.worker({"WHO": "a worker"})
    ran = tuner("eval", "--cluster", rig.address, "--json").json
    assert (ran["score"], ran["faults"][0]["feedback"]) == (0.5, "Graded on a worker")


def test_a_tool_with_side_effects_acts_once_because_its_tries_stay_here(tuner, endpoint, rig):
    root = routing.make_project(tuner, endpoint, FEW[:1])
    (root / "shop.py").write_text(
        f"def order() -> str:\n    'Order it.'\n    print(1, file=open({str(root / 'orders')!r}, 'a'))\n    return 'ok'"
    )
    with (root / "agents.yaml").open("a") as file:
        file.write(
            "    tools: [order]\ntools:\n  order: {python: 'shop.py:order', side_effects: true, consent: true}\n"
        )
    call = {"tool_calls": [{"id": "1", "type": "function", "function": {"name": "order", "arguments": "{}"}}]}
    endpoint.script = lambda body: "billing" if body["messages"][-1]["role"] == "tool" else call
    rig.worker()
    assert "cases run on this machine" in " ".join(tuner("eval", "--cluster", rig.address).err.split())
    assert tuner("eval", "--fresh", "--json").json["passed"] == 1
    assert (root / "orders").read_text() == "1\n"


APP = """
import json, os, urllib.request

def answer(text):
    body = {"model": "m", "messages": [{"role": "user", "content": open("prompt.txt").read() + text}]}
    sent = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode())
    said = json.load(urllib.request.urlopen(sent))["choices"][0]["message"]["content"]
    return f"{said} {os.environ.get('WHO')} {os.path.exists('.env')}"
"""


def test_an_application_runs_on_a_worker_from_its_own_copy(tuner, endpoint, rig):
    root = routing.make_project(tuner, endpoint, [{"input": "hi", "expected": "Say: hi worker False"}])
    agents = (root / "agents.yaml").read_text().partition("agents:")[0]
    files = {
        "agents.yaml": f"{agents}app: {{python: 'app.py:answer'}}",
        "app.py": APP,
        "prompt.txt": "Say: ",
        ".env": "",
    }
    for name, text in files.items():
        (root / name).write_text(text)
    endpoint.script = lambda body: body["messages"][0]["content"]
    rig.worker({"WHO": "worker", "OPENAI_BASE_URL": endpoint.url})
    assert tuner("eval", "--cluster", rig.address, "--json").json["faults"] == []
    (root / "agents.yaml").write_text("app: {python: 'app.py:answer'}")  # It keeps the provider that the worker names.
    assert tuner("eval", "--cluster", rig.address, "--json").json["faults"] == [] and endpoint.calls == 2


def test_a_repo_and_a_code_grader_give_on_a_worker_what_they_give_here(tuner, endpoint, rig):
    rows = [
        {"id": "repo", "input": "Mend it.", "setup": {"repo": "repos/a"}, "checks": [{"type": "reward"}]},
        {"id": "code", "input": "Write one().", "checks": [{"type": "code", "tests": ["assert one() == 1"]}]},
    ]
    root = routing.make_project(tuner, endpoint, rows, "sandbox: {engine: none}")
    script = b"echo 1..1; grep -q yes src/said && echo ok 1 - said || { echo not ok 1 - said; exit 1; }"
    manifest = b"test: sh test.sh\nruns: 1\nsteps: 1"
    lay_out(root / "repos/a", {"repo.yaml": manifest, "test.sh": script, "src/said": b"no\n"})
    replies = {"Mend": f"CAUSE: It says no.\n{Hunk('src/said', 'no', 'yes')}", "Write": "def one():\n    return 1"}
    endpoint.script = lambda body: replies["Mend" if "src/said" in str(body) else "Write"]
    rig.worker()
    there = tuner("eval", "--cluster", rig.address, "--json").json
    assert there["score"] > 0.5
    assert tuner("eval", "--fresh", "--json").json["faults"] == there["faults"]


def test_a_stop_lets_the_calls_in_flight_be_stored(tuner, endpoint, rig):
    root = routing.make_project(tuner, endpoint, FEW, "levers: []")
    rig.worker()

    def script(body):
        if endpoint.calls == 2:
            (root / ".tuner/stop").touch()
        return "billing"

    endpoint.script = script
    assert tuner("start", "--cluster", rig.address, "--json", code=130).json["ending"] == "stopped"
    assert endpoint.calls < 8
    tuner("start")
    assert endpoint.calls == 8


def test_seeds_of_an_experiment_run_side_by_side_to_the_same_results_and_accounts(tuner, endpoint, rig):
    root = studies.project(tuner, endpoint, "seeds: 2\n" + studies.SHOWN)
    shutil.copytree(root, twin := root.with_name(root.name + "-twin"))
    local = tuner("-C", twin, "experiment", twin / "study.yaml", "--json").json
    rig.worker(threads=1), rig.worker(threads=1)
    both, calls = threading.Barrier(2, timeout=60), endpoint.calls

    def script(body):
        if endpoint.calls - calls <= 2:
            both.wait()
        return studies.agent(body)

    endpoint.script = script
    report = studies.run(tuner, "--cluster", rig.address)
    assert json.dumps(endpoint.requests[calls]) == json.dumps(endpoint.requests[calls + 1])  # One case, two seeds.
    assert (report["cells"], report["rows"]) == (local["cells"], local["rows"])
    here, there = (tuner("-C", at, "spend", "--by", "step", "--json").json["lines"] for at in (root, twin))
    assert sorted(here, key=str) == sorted(there, key=str)


@pytest.mark.parametrize("command", [["check", "--against", "v01"], ["compare", "v01"]])
def test_comparisons_take_the_option(tuner, endpoint, command):
    routing.make_project(tuner, endpoint, FEW)
    assert "not the address of a Dask scheduler" in tuner(*command, "--cluster", "somewhere", code=2).err


def test_a_worker_that_joins_after_a_version_was_kept_gets_the_graders_files(tuner, endpoint, rig):
    settings = "levers: [examples]\ngraders: [{type: python, function: 'grader.py:grade'}]"
    root = routing.make_project(tuner, endpoint, routing.cases(10), settings)
    (root / "grader.py").write_text("def grade(case, trajectory):\n    return trajectory.text == case.expected\n")
    first, late = rig.worker(), []

    def hear(event):
        if event.kind == "version" and "v02" in event.text and not late:
            late.append(rig.worker())
            first.kill()

    with Project(root, on_event=hear) as project:
        summary = project.start(cluster=rig.address)
    assert late and (summary.version, summary.ending) == ("v02", "proved")


OWN_PROVIDER = """
import os
from tuner.core.messages import Reply

class Own:
    def __init__(self, *_): pass
    def send(self, *_): return Reply(text=f"in {os.getpid()}")
"""


def test_a_provider_of_the_users_own_answers_on_workers_and_its_replies_serve_here(tuner, endpoint, rig):
    root = routing.make_project(tuner, endpoint, FEW[:1])
    (root / "own.py").write_text(OWN_PROVIDER)
    use(root, "{type: 'own.py:Own'}")
    said = f"in {rig.worker().process.pid}"
    assert said in tuner("eval", "--cluster", rig.address, "--json").json["faults"][0]["feedback"]
    here = tuner("eval", "--json").json
    assert said in here["faults"][0]["feedback"] and here["usage"]["calls"] == 0
