"""The keys under which 0.1.0 stored replies. If one moves, users pay for those replies again.

The names and docstrings of the records given to `structured.ask` are part of a request, and so of its key.
"""

import sqlite3
from contextlib import closing

from tests.graders.test_judge import JUDGE, ROWS, fair
from tests.routing import make_project
from tuner.core.hashing import digest


def keys(tuner, root, endpoint, monkeypatch, stage):
    """The number and the hash of that stage's keys, with the port kept out of them."""
    monkeypatch.setenv("SECRET_URL", endpoint.url)
    (root / "agents.yaml").write_text((root / "agents.yaml").read_text().replace(endpoint.url, "${SECRET_URL}"))
    tuner("start")
    with closing(sqlite3.connect(root / ".tuner/state.db")) as state:
        rows = state.execute("SELECT key FROM replies WHERE stage = ? AND model != 'scripted' ORDER BY key", [stage])
        found = [key for (key,) in rows]
    return len(found), digest(found)


def test_the_judges_requests_keep_their_keys(tuner, endpoint, monkeypatch):
    root = make_project(tuner, endpoint, ROWS, JUDGE)
    endpoint.script = fair
    assert keys(tuner, root, endpoint, monkeypatch, "judge") == (2, "7293a7e03ad5a3fc")
