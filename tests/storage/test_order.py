"""The order of the real system calls, which decides what a power cut can leave."""

import os
from pathlib import Path

import pytest

from tuner import Project
from tuner.storage import durable
from tuner.storage.database import Database


@pytest.fixture
def calls(monkeypatch):
    """A sync is noted by the inode that it reaches, and every other call with the inode that it changes or names."""
    noted = []

    def watch(name, note):
        real = getattr(os, name)

        def call(*arguments, **options):
            entry = note(*arguments)
            real(*arguments, **options)
            noted.append((name, *entry))

        monkeypatch.setattr(os, name, call)

    watch("fsync", lambda descriptor: (None, os.fstat(descriptor).st_ino))
    watch("replace", lambda source, target: (Path(target), Path(source).stat().st_ino))
    watch("unlink", lambda path: (Path(path), None))
    watch("mkdir", lambda path, *mode: (Path(path), None))
    return noted


def durable_at(calls, path, call="replace"):
    """The place of that call, and of the sync of its folder that makes it last."""
    place = next(n for n, (name, where, _) in enumerate(calls) if (name, where) == (call, path))
    if call == "replace":
        assert calls[place - 1] == ("fsync", None, calls[place][2]), f"{path} got its name before it was synced"
    return place, calls.index(("fsync", None, path.parent.stat().st_ino), place)


def test_a_new_file_is_synced_then_renamed_and_each_new_folder_is_synced_into_its_parent(tmp_path, calls):
    durable.write_atomic(file := tmp_path / "a/b/file", b"x")
    order = [*durable_at(calls, tmp_path / "a", "mkdir"), *durable_at(calls, file.parent, "mkdir")]
    assert [*order, *durable_at(calls, file)] == [0, 1, 2, 3, 5, 6]


def test_a_new_log_is_synced_and_then_its_folder(tmp_path, calls):
    durable.append_lines(log := tmp_path / "log", [b"x"])
    assert calls == [("fsync", None, path.stat().st_ino) for path in (log, tmp_path)]


def test_objects_last_before_the_intent_that_before_the_files_and_those_before_the_row(tuner, tmp_path, calls):
    tuner("init", "--model", "some/model")
    (tmp_path / "agents/main.md").write_text("Edited.")
    (tmp_path / "agents/added.md").write_text("Added.")
    before, intent = set(tmp_path.glob("systems/objects/*/*")), tmp_path / ".tuner/journal/intent.json"
    calls.clear()
    with Project(tmp_path) as project:
        project.restore("v01")
    objects = [durable_at(calls, path)[1] for path in set(tmp_path.glob("systems/objects/*/*")) - before]
    log = ("fsync", None, (tmp_path / "systems/systems.jsonl").stat().st_ino)
    edits_row, restores_row = (n for n, call in enumerate(calls) if call == log and n > max(objects))
    steps = [
        max(objects),
        edits_row,
        *durable_at(calls, intent),
        *durable_at(calls, tmp_path / "agents/added.md", "unlink"),
        *durable_at(calls, tmp_path / "agents/main.md"),
        restores_row,
        *durable_at(calls, intent, "unlink"),
    ]
    assert len(objects) == 3 and steps == sorted(set(steps))


def test_a_commit_to_the_state_is_synced(tuner, tmp_path, monkeypatch):
    monkeypatch.setattr(Database, "_prepare", Database._prepare.__wrapped__)  # As it is outside the tests.
    tuner("init", "--model", "some/model")
    with Project(tmp_path) as project:
        assert project.workspace.database.query("PRAGMA synchronous")[0][0] == 2  # FULL
