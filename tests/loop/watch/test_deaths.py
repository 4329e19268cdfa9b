import os
import signal
import subprocess
import sys

import pytest

from tuner.core.errors import InputError, TunerError
from tuner.core.events import Event
from tuner.loop.loop import Loop
from tuner.loop.watch.monitor import Monitor

KEY = "sk-not-a-real-key-0123456789"
GRADER = """\
import ctypes, os, signal

def grade(case, trajectory):
    if case.id == "billing-01" and (how := os.environ.get("DIE_BY")):
        os.write(2, f"last words, with {os.environ['SOME_API_KEY']}".encode())
        ctypes.string_at(0) if how == "segfault" else os.kill(os.getpid(), signal.SIGKILL)
    return True
"""


def really_die(root, how):
    (root / "grader.py").write_text(GRADER)
    (root / "tuner.yaml").write_text("levers: []\nworkers: 1\ngraders: [{type: python, function: 'grader.py:grade'}]\n")
    command, variables = [sys.executable, "-m", "tuner", "start"], {"DIE_BY": how, "SOME_API_KEY": KEY}
    return subprocess.run(command, cwd=root, env=os.environ | variables, capture_output=True, text=True, timeout=600)


def test_three_real_deaths_at_one_place_block_the_run_until_it_is_unblocked(tuner, endpoint, root):
    seen = []
    for how, number in [("segfault", signal.SIGSEGV), ("kill", signal.SIGKILL), ("kill", signal.SIGKILL)]:
        ended = really_die(root, how)
        assert (ended.returncode, "last words" in ended.stderr) == (-number, True)
        seen.append(tuner("status", "--json").json)
    assert [(s["state"], s["running"], s["death"]["cause"], s["death"]["times"]) for s in seen] == [
        ("dead", False, "crash", 1),
        ("dead", False, "killed", 2),
        ("blocked", False, "killed", 3),
    ]
    assert any('grader.py", line 6 in grade' in line for line in seen[0]["death"]["tail"])
    assert seen[2]["death"]["tail"][-1] == "last words, with [key]"

    calls, refused = endpoint.calls, tuner("start", code=1)
    assert "last words" in refused.out and "--unblock" in refused.out and endpoint.calls == calls
    assert not any(KEY.encode() in path.read_bytes() for path in (root / ".tuner").iterdir() if path.is_file())
    tuner("eval", "--split", "all")
    assert tuner("start", "--json", code=1).json["ending"] == "blocked"
    assert tuner("start", "--unblock", "--json").json["state"] == "finished"


def test_an_exception_blocks_with_its_traceback_and_without_keys(tuner, root, die, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", KEY)
    states = [die(ZeroDivisionError(f"with {KEY}")) for _ in range(3)]
    assert [status["state"] for status in states] == ["dead", "dead", "blocked"]
    assert states[-1]["death"]["tail"][-1] == "ZeroDivisionError: with [key]"
    assert die(ZeroDivisionError(), arguments=["--unblock"])["death"]["times"] == 1


@pytest.mark.parametrize("silently", [True, False], ids=["kills", "exceptions"])
def test_deaths_with_progress_between_them_never_block(tuner, root, die, silently):
    assert [die(RuntimeError(), nth=2, silently=silently)["death"]["times"] for _ in range(4)] == [1, 1, 1, 1]
    assert tuner("start", "--json").json["ending"] == "proved"


def test_a_new_checkpoint_is_progress_and_the_same_one_again_is_not(tuner, root, die):
    checkpoint, times = root / ".tuner/levers/weights/checkpoint", []
    checkpoint.parent.mkdir(parents=True)
    for content in "abbc":
        die(RuntimeError(), silently=True)
        checkpoint.write_text(content)
        times.append(tuner("status", "--json").json["death"]["times"])
    assert times == [1, 1, 2, 1]


def test_of_tuners_own_errors_only_a_lack_of_memory_is_a_death(root, die):
    assert die(InputError("No key.", "Set it."))["state"] == "stopped"
    error = TunerError("The device ran out of memory.")
    error.__cause__ = MemoryError()
    death = die(error)["death"]
    assert (death["cause"], death["times"], "`batch_size`" in death["advice"]) == ("memory", 1, True)


@pytest.mark.parametrize(("phase", "awaited"), [("idle", "cases"), ("waiting", "approval")])
def test_kills_of_a_waiting_run_are_not_counted_or_blamed_on_memory(tuner, root, die, monkeypatch, phase, awaited):
    def idle(loop):
        loop.engine.emit(Event("phase", phase))
        raise SystemExit

    monkeypatch.setattr(Loop, "tune", idle)
    monkeypatch.setattr(Monitor, "_close", lambda self, attempt: None)
    for _ in range(3):
        with pytest.raises(SystemExit):
            tuner("start", "--continuous")
    assert tuner("status", "--json").json["state"] == "dead"
    assert f"killed while waiting for {awaited}." in (said := tuner("status").out) and "memory" not in said


def test_a_run_that_was_killed_after_it_was_asked_to_stop_is_stopped(tuner, root, die):
    die(RuntimeError(), silently=True)
    (root / ".tuner/stop").touch()
    assert tuner("status", "--json").json["state"] == "stopped"
