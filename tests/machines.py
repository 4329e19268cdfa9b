"""Running a state machine of hypothesis against a store."""

import os
import shutil
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, seed, settings
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test


class InFolder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.home = Path(tempfile.mkdtemp()).resolve()
        self.root = self.home / "project"
        self.root.mkdir()

    def move(self):
        self.root = self.root.rename(self.home / ("là bas" if self.root.name == "project" else "project"))

    def teardown(self):
        shutil.rmtree(self.home)


def explore(machine, monkeypatch, *, runs, steps):
    """STATEFUL_RUNS and STATEFUL_SEED look further than the suite has time for."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    chosen = settings(
        max_examples=int(os.environ.get("STATEFUL_RUNS", runs)),
        stateful_step_count=steps,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(int(os.environ.get("STATEFUL_SEED", 0)))(machine), settings=chosen)
