"""The store of versions against a model that is a dict of files and a list of copies of it."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from unittest.mock import patch

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import invariant, precondition, rule

from tests.machines import InFolder, explore
from tuner.core.errors import InputError
from tuner.core.events import ignore
from tuner.core.layout import Layout
from tuner.storage import durable
from tuner.systems.evidence import Evidence
from tuner.systems.store import VersionStore
from tuner.systems.verify import check_versions

INSIDE = ["agents/a", "agents/a/b", "agents/é x.md", "agents/e\u0301 x.md"]
PATHS = st.sampled_from([*INSIDE, "app/p.txt", "app/q.txt", "notes.txt"])
TEXTS = st.sampled_from([b"", b"one\n", b"one\r\n", b"\xff\0"])


class Died(BaseException):
    pass


@dataclass
class Copy:
    files: dict
    runs: set
    roots: set
    parent: int | None
    """Where an undo goes from here."""


def under(roots, files):
    return {path: data for path, data in files.items() if path.split("/")[0] in roots}


def clashes(path, files):
    return [other for other in files if other.startswith(f"{path}/") or path.startswith(f"{other}/")]


class Versions(InFolder):
    def __init__(self):
        super().__init__()
        self.files, self.runs, self.roots, self.copies, self.log = {}, set(), {"agents"}, [], b""
        self.open()
        self.snapshot()

    def open(self):
        self.store = VersionStore(Layout(self.root), ignore)

    def add(self, roots, parent):
        files = under(roots, self.files)
        self.copies.append(Copy(files, self.runs & files.keys(), set(roots), parent))

    def record(self, roots):
        files, head = under(roots, self.files), self.copies[-1] if self.copies else None
        if not head or files != head.files or under(head.roots, files) != files:
            self.add(roots, len(self.copies) - 1 if head else None)

    def put_back(self, copy):
        self.record(self.roots)
        self.record(roots := self.roots | copy.roots)
        gone = under(copy.roots, self.files)
        files = {path: data for path, data in self.files.items() if path not in gone} | copy.files
        runs = self.runs - gone.keys() | copy.runs
        if (files, runs) != (self.files, self.runs):
            self.files, self.runs = files, runs
            self.add(roots, copy.parent)

    @rule(path=PATHS, data=TEXTS, runs=st.booleans())
    def write(self, path, data, runs):
        for other in clashes(path, self.files):
            self.delete(other)
        with suppress(OSError):
            (self.root / path).rmdir()
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(data)
        (self.root / path).chmod(0o755 if runs else 0o644)
        self.files[path] = data
        (self.runs.add if runs else self.runs.discard)(path)

    @rule(path=PATHS)
    def delete(self, path):
        if self.files.pop(path, None) is not None:
            (self.root / path).unlink()
            self.runs.discard(path)

    @rule()
    def change_what_is_tracked(self):
        self.roots ^= {"app"}

    @rule()
    def snapshot(self):
        self.store.snapshot(sorted(self.roots))
        self.record(self.roots)

    @rule(path=st.sampled_from(INSIDE), data=st.none() | TEXTS)
    def keep(self, path, data):
        self.snapshot()
        head, copy = self.store.history.head, self.copies[-1]
        changes = dict.fromkeys(clashes(path, self.files)) | {path: data}
        candidate = self.store.system(head.hash).changed(changes)
        self.the_files_are_the_models()
        if candidate.hash != head.hash:
            self.store.keep(head, candidate)
            self.files = {path: data for path, data in (self.files | changes).items() if data is not None}
            self.runs &= self.files.keys()
            self.add(copy.roots, len(self.copies) - 1)

    @rule(back=st.integers(1, 8))
    def restore(self, back):
        place = -back % len(self.copies)
        self.store.restore(self.store.history.versions[place], sorted(self.roots))
        self.put_back(self.copies[place])

    @precondition(lambda self: all(copy.roots == self.roots for copy in self.copies))
    @rule()
    def undo(self):
        self.record(self.roots)
        if (parent := self.copies[-1].parent) is None:
            with pytest.raises(InputError):
                self.store.restore(None, sorted(self.roots))
        else:
            self.store.restore(None, sorted(self.roots))
            self.put_back(self.copies[parent])

    @rule(back=st.integers(1, 8), nth=st.integers(0, 30), moved=st.booleans())
    def die_in_a_restore(self, back, nth, moved):
        """Whatever was done by then, recovery and the same command again end where it would have."""
        place, effects = -back % len(self.copies), count()
        if not self.copies[place].roots <= self.roots:
            return

        def die(effect, path):
            if next(effects) >= nth:
                raise Died

        with suppress(Died), patch.object(durable, "hooks", [die]):
            self.store.restore(self.store.history.versions[place], sorted(self.roots))
        self.reopen(moved, cloned=False)
        self.store.restore(self.store.history.versions[place], sorted(self.roots))
        self.put_back(self.copies[place])

    @rule(moved=st.booleans(), cloned=st.booleans())
    def reopen(self, moved, cloned):
        if moved:
            self.move()
        if cloned:
            shutil.rmtree(self.root / ".tuner", ignore_errors=True)
        self.open()
        self.store.recover()

    @invariant()
    def the_files_are_the_models(self):
        found = [path for name in ("agents", "app") for path in (self.root / name).rglob("*")]
        found = {p.relative_to(self.root).as_posix(): p for p in [*found, self.root / "notes.txt"] if p.is_file()}
        assert {name: path.read_bytes() for name, path in found.items()} == self.files
        assert {name for name, path in found.items() if path.stat().st_mode & 0o100} == self.runs

    @invariant()
    def history_only_grows_and_holds_the_models_copies(self):
        log = self.store.log.read_bytes()
        assert log.startswith(self.log)
        versions = self.store.history.versions
        assert [version.number for version in versions] == list(range(1, len(self.copies) + 1))
        if log != self.log:
            for version, copy in zip(versions, self.copies, strict=True):
                system = self.store.system(version.hash)
                assert {path: system.read(path) for path in system.files} == copy.files
            assert not list(check_versions(self.store, Evidence(self.store.layout)))
        self.log = log


def test_any_course_of_edits_restores_and_deaths_agrees_with_the_model(monkeypatch):
    explore(Versions, monkeypatch, runs=25, steps=25)
