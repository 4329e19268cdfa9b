import os
import subprocess
import sys
import time
from datetime import timedelta

from tuner.core.layout import Layout
from tuner.loop.watch import ending
from tuner.loop.watch.activity import Heartbeat, utc_now
from tuner.models.ledger import Spent

SPINS = """
from pathlib import Path
from tuner import Lever

class Spins(Lever):
    def propose(self, context):
        Path(__file__).with_name("spinning").touch()
        import time
        while True:
            time.sleep(0.05)
"""


def test_stop_ends_a_run_that_has_stalled_and_it_counts_as_stopped(tuner, root, monkeypatch):
    monkeypatch.setattr(ending, "GRACE", 0.2)
    (root / "spins.py").write_text(SPINS)
    (root / "tuner.yaml").write_text("levers: ['spins.py:Spins']\nwatch: {stall_after: 1}\n")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-m", "tuner", "-C", root, "start"], env=environment) as run:
        try:
            while not ((root / "spinning").exists() and tuner("status", "--json").json["state"] == "stalled"):
                assert run.poll() is None
                time.sleep(0.3)
            assert tuner("stop", "--json").json == {"asked": True, "running": False}
        finally:
            run.kill()
    assert tuner("status", "--json").json["state"] == "stopped"


def test_a_process_that_only_has_the_runs_number_is_left_alone(root):
    layout, long_ago = Layout(root), utc_now() - timedelta(hours=1)
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        pulse = Heartbeat(pid=other.pid, heartbeat=long_ago, moved=long_ago, stall_after=1, seconds=1, usage=Spent())
        layout.pulse.write_text(pulse.model_dump_json())
        ending.end_if_stuck(layout, 60)
        other.communicate(b"\n")
    assert other.returncode == 0
