"""A real SIGKILL before every durable write of a command, SQLite's commits included."""

import itertools
import os
import re
import shutil
import tempfile

import pytest

from tests import damage
from tests.endpoint import Endpoint
from tests.killed import forked
from tuner import Project
from tuner.core.errors import StoppedError
from tuner.systems.tracking import tracked_files


@pytest.fixture(scope="module")
def origins(tmp_path_factory):
    """A project before its run, and one after it."""
    endpoint, folder = Endpoint(), tmp_path_factory.mktemp("origins")
    new = damage.small(endpoint, folder / "new")
    damage.run("-C", damage.copy(new, folder / "tuned"), "start")
    yield new, folder / "tuned"
    endpoint.close()


@pytest.fixture
def root(origins, tmp_path):
    return damage.copy(origins[1], tmp_path / "before")


@pytest.fixture(autouse=True)
def unsynced(monkeypatch, tmp_path):
    """A kill loses nothing that the system has been handed, so the sweep need not wait for the disk."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def sweep(before, action, view, *, sound=True):
    """Kills `action` at each write in turn. The next command must find what `view` saw before it or after it, and
    doing it again must then end as if nothing had happened. Returns the projects that were left with a journal."""

    def seen(root):
        with Project(root) as project:
            assert not sound or project.verify().problems == []
            return view(project)

    def copied(name):
        shutil.rmtree(before.parent / name, ignore_errors=True)
        return damage.copy(before, before.parent / name)

    action(after := copied("after"))
    old, new, ends, cut, left = seen(copied("old")), seen(after), [], [], None
    for nth in itertools.count(1):
        if not forked(action, root := copied("killed"), nth):
            break
        if left == (left := listing(root)):  # A sync changes nothing that a kill could show.
            ends.append(ends[-1])
            continue
        if (root / ".tuner/journal/intent.json").exists():
            cut.append(damage.copy(root, before.parent / f"cut-{nth}"))
        ends.append(seen(root))
        assert ends[-1] in (old, new), f"killed before write {nth}"
        if ends[-1] != new:
            action(root)
            assert seen(root) == new, f"killed before write {nth}, and done again"
    print(f"{len(ends)} kills: {ends.count(new)} left the new state")
    assert ends[0] == old and ends[-1] == new
    return cut


def listing(root):
    files = (path for path in root.rglob("*") if not path.match("indexes/*.json"))
    return sorted((re.sub(r"\w+\.tuner-tmp|\d+T\d+Z", "", str(path)), path.stat().st_size) for path in files)


def calling(name, *arguments, **options):
    def action(root):
        with Project(root) as project:
            getattr(project, name)(*arguments, **options)

    return action


def versions(project):
    working = {
        path: (project.root / path).read_bytes() for path in tracked_files(project.root, ["agents.yaml", "agents"])
    }
    return working, [(version.version, version.hash, version.origin) for version in project.log()]


def edit(root):
    (root / damage.PROMPT).write_text("Edited.")
    (root / "agents/more").mkdir()
    (root / "agents/more/new.md").write_text("New.")


def test_snapshot(root):
    edit(root)
    sweep(root, calling("snapshot"), versions)


def test_restore_and_then_its_recovery(root):
    edit(root)
    calling("snapshot")(root)
    cut = sweep(root, calling("restore", "v01"), versions)
    # Any command recovers, and recovery can only go forward, so there the old state is the new.
    sweep(cut[len(cut) // 4], calling("log"), versions)


def until_kept(root):
    def hear(event):
        if event.kind == "version":
            raise StoppedError("Kept.")

    with Project(root, on_event=hear) as project:
        project.start()


def test_keep(origins, tmp_path):
    damage.stop_at(root := damage.copy(origins[0], tmp_path / "before"), "finish")
    cut = sweep(root, until_kept, versions)
    for killed in (cut[0], cut[-1]):
        with Project(killed) as project:
            summary = project.start()
            assert (summary.version, summary.candidates[0].state) == ("v02", "kept")


def test_import(root):
    def add(root):
        damage.run("-C", root, "dataset", "add", root / "cases.jsonl")

    rows = (root / "cases.jsonl").read_text().replace("riddle0", "changed")
    (root / "cases.jsonl").write_text(rows + '{"id": "new", "input": "new", "expected": "billing"}\n')

    def cases(project):
        return project.dataset.cases(), [(revision.id, revision.rev) for revision in project.dataset.history()]

    sweep(root, add, cases)


def test_retry(root):
    def rounds(project):
        return project.workspace.rounds.current(), project.status().cases

    sweep(root, calling("retry", difficult=True), rounds)
    assert (root.parent / "killed/dataset/notes.jsonl").read_text().count("Round 2") == 1


def test_gc(root):
    """It frees one thing after another, so it is what stays that must be the same throughout."""
    edit(root)
    calling("diff")(root)
    (root / ".tuner/levers/weights/checkpoints").mkdir(parents=True)
    (root / ".tuner/levers/weights/checkpoints/one").write_text("weights")

    def stays(project):
        kept = versions(project), project.status(), project.spend(), damage.files(project.root / "systems")
        return kept, project.gc(dry_run=True).bytes == 0

    sweep(root, calling("gc"), stays)


def test_repair(root):
    damage.flip(damage.holding(root / "systems", (root / damage.PROMPT).read_bytes()))
    with (root / "systems/evidence.jsonl").open("ab") as log:
        log.write(b'{"format": 1, "ki')
    replies = damage.sql(root, "SELECT * FROM replies")
    damage.sql(root, "UPDATE tries SET body = 'rotten' WHERE number = 1")

    def mended(project):
        if problems := project.verify().problems:
            return bool(problems)
        aside = b"".join(damage.files(project.root / ".tuner/damaged").values())
        return damage.sql(project.root, "SELECT * FROM replies") == replies and b"rotten" in aside and "mended"

    sweep(root, calling("repair"), mended, sound=False)
