import subprocess
import sys
import threading
import time

from tests import reports, routing
from tuner import Project
from tuner.report.page.refresh import follow, refreshing, rest_after


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_run_refreshes_the_report_and_its_kill_is_reported(tuner, endpoint):
    root = reports.few(tuner, endpoint)
    (root / "json.py").write_text("raise SystemExit('the project must not stand in for a library')")
    released = threading.Event()
    endpoint.script = lambda body: released.wait(300) and "late"
    run = subprocess.Popen([sys.executable, "-P", "-m", "tuner", "start"], cwd=root, stderr=subprocess.DEVNULL)
    try:
        wait_until(lambda: endpoint.calls)
        file = reports.written(tuner)
        assert reports.data_of(file)["state"] == "running"
        tuner("dataset", "add", routing.write_cases(root / "more.jsonl", [{"input": "added late", "expected": "x"}]))
        wait_until(lambda: "added late" in file.read_text())
    finally:
        run.kill()
        run.wait()
        released.set()
    wait_until(lambda: reports.data_of(file)["state"] == "dead")


def test_nothing_is_started_or_written_until_a_report_was_asked_for(tmp_path, monkeypatch):
    started, events = [], []
    monkeypatch.setattr(subprocess, "Popen", lambda *command, **options: started.append(command))
    with refreshing(tmp_path, events.append):
        pass
    assert (started, events, list(tmp_path.iterdir())) == ([], [], [])


def test_a_report_that_cannot_be_written_costs_the_run_only_a_warning(tuner, endpoint, monkeypatch):
    root = reports.few(tuner, endpoint)
    monkeypatch.setattr("tuner.report.page.refresh._LAST_WAIT", 300)
    (root / ".tuner/report.html").mkdir()
    ran = tuner("start", "--json")
    assert ran.json["ending"] == "proved"
    assert "The report could not be refreshed" in ran.err


def test_a_watched_copy_stops_reloading_when_the_run_ends(tuner, endpoint):
    root = reports.few(tuner, endpoint)
    file = root / "copy.html"
    with Project(root) as project:
        with project.workspace.writing():
            assert not reports.data_of(reports.written(tuner, "--out", "snapshot.html"))["refreshed"]
            (watcher := threading.Thread(target=follow, args=(project, file))).start()
            wait_until(file.exists)
            assert reports.data_of(file)["refreshed"]
        watcher.join()
    assert not reports.data_of(file)["refreshed"]


def test_refreshing_rests_so_that_it_takes_a_twentieth_of_a_core():
    assert (rest_after(2), rest_after(0.01)) == (38, 3)
