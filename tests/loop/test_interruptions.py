"""Real processes and real signals, against an endpoint that counts its calls."""

import itertools
import json
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from tests.endpoint import Endpoint
from tests.killed import run_killed
from tests.routing import cases, learner, make_project
from tuner.cli.main import main

WORKERS = 4
PATIENCE = 120


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """The endpoint, a project that has not run, and how an unbroken run of it ends."""
    endpoint, folder = Endpoint(), tmp_path_factory.mktemp("unbroken")
    make_project(lambda *arguments: main(list(map(str, arguments))), endpoint, cases(hard=2), folder=folder / "new")
    shutil.copytree(folder / "new", folder / "run")
    with started(folder / "run") as process:
        summary = json.loads(process.communicate()[0])
    yield endpoint, folder / "new", summary
    endpoint.close()


@pytest.fixture
def scene(unbroken, tmp_path):
    endpoint, new, _ = unbroken
    endpoint.script = learner
    endpoint.requests.clear()
    return endpoint, shutil.copytree(new, tmp_path, dirs_exist_ok=True)


@contextmanager
def started(root):
    command = [sys.executable, "-m", "tuner", "-C", root, "start", "-N", str(WORKERS), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def held_at(endpoint, root, nth):
    """A live run whose calls hang from the nth on, until the event is set."""
    reached, go_on, number = threading.Event(), threading.Event(), itertools.count(1)

    def script(body):
        if next(number) >= nth:
            reached.set()
            go_on.wait(PATIENCE)
        return learner(body)

    endpoint.script = script
    with started(root) as process:
        try:
            assert reached.wait(PATIENCE)
            yield process, go_on
        finally:
            go_on.set()


def assert_resumes(tuner, endpoint, unbroken):
    """Returns how many calls were made twice."""
    summary, expected = tuner("start", "-N", WORKERS, "--json").json, unbroken[2]
    for key in ("hash", "version", "cases", "proof", "candidates"):
        assert summary[key] == expected[key]
    tuner("verify")
    repeated = endpoint.calls - expected["usage"]["calls"]
    print(f"{endpoint.calls} calls, {repeated} more than the unbroken run")
    return repeated


@pytest.mark.parametrize("call", [1, 20, 60, 85, 110, 160, 210])
def test_a_kill_during_a_call_costs_only_the_calls_in_flight(tuner, scene, unbroken, call):
    endpoint, root = scene
    with held_at(endpoint, root, call) as (process, _):
        process.kill()
        process.wait()
    assert assert_resumes(tuner, endpoint, unbroken) <= WORKERS


@pytest.mark.parametrize(
    "moments",
    [
        [("rename", "*/candidates/*", 2)],
        [("rename", "*/main.examples.jsonl", 1), ("fsync", "*/main.examples.jsonl", 1)],
    ],
    ids=["proposing", "between files, and again in recovery"],
)
def test_a_kill_while_keeping_a_version_costs_nothing(tuner, scene, unbroken, moments):
    endpoint, root = scene
    for moment in moments:
        assert run_killed(*moment, "-C", root, "start", "-N", WORKERS)
    assert assert_resumes(tuner, endpoint, unbroken) <= 0


def test_beside_a_live_run_writers_exit_3_readers_work_and_stop_ends_it(tuner, scene, unbroken):
    endpoint, root = scene
    with held_at(endpoint, root, 20) as (process, go_on):
        for writer in (["start"], ["snapshot"], ["restore", "v01"], ["retry", "--difficult"]):
            tuner(*writer, code=3)
        for reader in (["log"], ["diff"], ["verify"], ["dataset", "list"]):
            tuner(*reader)
        assert tuner("status", "--json").json["running"]
        assert tuner("stop", "--wait", 0, "--json").json == {"asked": True, "running": True}
        go_on.set()
        assert process.wait(PATIENCE) == 130
    assert tuner("stop", "--json").json == {"asked": False, "running": False}
    assert assert_resumes(tuner, endpoint, unbroken) <= 0


def wait_for_draining(process):
    process.send_signal(signal.SIGINT)
    assert any("calls in flight" in line for line in process.stderr)


def test_ctrl_c_stores_the_calls_in_flight_before_it_exits(tuner, scene, unbroken):
    endpoint, root = scene
    with held_at(endpoint, root, 20) as (process, go_on):
        wait_for_draining(process)
        go_on.set()
        assert json.loads(process.stdout.read())["ending"] == "stopped"
        assert process.wait(PATIENCE) == 130
    assert endpoint.calls < 20 + WORKERS
    assert assert_resumes(tuner, endpoint, unbroken) <= 0


def test_a_second_ctrl_c_quits_while_calls_still_hang(scene):
    with held_at(*scene, 20) as (process, _):
        wait_for_draining(process)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE / 2) == 130
