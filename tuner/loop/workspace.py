"""Opens a project's stores, each when it is first needed."""

import re
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property

from tuner.core.config.document import Document, Problem
from tuner.core.config.settings import Settings
from tuner.core.errors import InputError
from tuner.core.events import Event, Listener
from tuner.core.layout import SYSTEM_ROOTS, Layout
from tuner.core.stop import Stop
from tuner.core.system import System
from tuner.dataset.store import CaseStore
from tuner.loop.rounds import RoundStore
from tuner.loop.runs import RunStore
from tuner.loop.watch.ending import end_if_stuck
from tuner.storage import durable
from tuner.storage.aside import Aside
from tuner.storage.database import Database, logs_of
from tuner.storage.locks import is_locked, locked, shared
from tuner.storage.logs import torn_line
from tuner.systems.evidence import Evidence
from tuner.systems.history import Version
from tuner.systems.store import VersionStore
from tuner.systems.tracking import root_problem

WORKING = "working"
CANDIDATE = re.compile(r"c([1-9]\d{0,8})", re.IGNORECASE | re.ASCII)


def read_settings(document: Document) -> Settings:
    settings = document.validate(Settings)
    document.refuse(
        Problem(("track", number), f"'{root}' {cause}.", "List the prompt files, with paths relative to tuner.yaml.")
        for number, root in enumerate(settings.track)
        if (cause := root_problem(root))
    )
    return settings


class Workspace:
    """A project on disk: its settings, stores and locks. It calls no model."""

    def __init__(self, layout: Layout, emit: Listener, graders: Sequence[object] = ()) -> None:
        self.layout = layout
        self.graders = graders
        """Given in Python. They apply beside those of tuner.yaml."""
        self._listeners = [emit]
        self.stop = Stop()
        self.versions = VersionStore(layout, self.emit)
        self.cases = CaseStore(layout, self.emit)
        self._settings: tuple[Document, Settings] | None = None
        self._attending: ExitStack | None = None
        self._is_alone = False
        self._mention_torn_lines()

    def emit(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self._listeners = [*self._listeners, listener]
        try:
            yield
        finally:
            self._listeners = [other for other in self._listeners if other is not listener]

    def close(self) -> None:
        self.cases.close()
        self.close_state()
        if self._attending:
            self._attending.close()
        self._attending = None

    def close_state(self) -> None:
        """Close state.db, which is opened again when it is next needed."""
        if "database" in vars(self):
            self.database.close()
        for store in ("database", "rounds", "runs"):
            vars(self).pop(store, None)

    @property
    def document(self) -> Document:
        """`tuner.yaml` as it is now."""
        return self._read_settings()[0]

    @property
    def settings(self) -> Settings:
        return self._read_settings()[1]

    @property
    def roots(self) -> list[str]:
        return list(dict.fromkeys([*SYSTEM_ROOTS, *self.settings.track]))

    @cached_property
    def database(self) -> Database:
        self.attend()
        if self.state_is_gone:
            self._note_loss()
        database = Database(self.layout.state, alone=self._is_alone)
        with suppress(OSError):
            if not self.layout.state_made.exists():
                self.layout.state_made.touch()
        return database

    @property
    def has_state(self) -> bool:
        return self.layout.state.exists() and self.layout.state.stat().st_size > 0

    @property
    def state_is_gone(self) -> bool:
        return self.layout.state_made.exists() and not self.has_state

    @cached_property
    def rounds(self) -> RoundStore:
        return RoundStore(self.database, self.runs.of_branch)

    @cached_property
    def runs(self) -> RunStore:
        return RunStore(self.database, lambda: self.versions.history)

    def evidence(self) -> Evidence:
        return Evidence(self.layout)

    @property
    def running(self) -> bool:
        return is_locked(self.layout.lock)

    @property
    def is_at_rest(self) -> bool:
        """Whether no process is adding to a log."""
        return not any(is_locked(self.layout.local / f"{name}.lock") for name in ("loop", "dataset", "evidence"))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the one writer's lock, and first recover from any kill."""
        with self._writers_lock():
            self.versions.recover()
            try:
                yield
            except Exception:  # Whichever file was missed first, this is the cause.
                durable.require_in_place(self.layout.root)
                raise

    def attend(self) -> None:
        """From now until `close`, keep `alone` from taking away what this process may be using."""
        if self._attending is None and not self._is_alone:
            attending, busy = ExitStack(), "`tuner gc` or a repair is at work on this project."
            attending.enter_context(shared(self.layout.use_lock, wait=60, busy=busy))
            durable.anchors.append(self.layout.root)
            attending.callback(durable.anchors.remove, self.layout.root)
            self._attending = attending
            weakref.finalize(self, attending.close)  # Left to Python's last collection, it would fail aloud.

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keep every other process from state.db and the candidates. It skips recovery, which needs a sound project."""
        busy = "Another tuner command, or an open `Project`, is using this project."
        with self._writers_lock():
            self.close()
            with locked(self.layout.use_lock, wait=1, busy=busy):
                self._is_alone = True
                try:
                    yield
                finally:
                    self.close()
                    self._is_alone, self.versions = False, VersionStore(self.layout, self.emit)

    def ask_to_stop(self, wait: float) -> bool:
        """Ask the run to stop, wait for up to `wait` seconds, and return whether there was one. End a stuck one."""
        began, asked = time.monotonic(), False
        while self.running and not (asked and time.monotonic() - began >= wait):
            self.layout.stop.touch()  # Again and again, since a run that is just beginning clears the file.
            asked = True
            end_if_stuck(self.layout, time.monotonic() - began)
            time.sleep(0.05)
        return asked

    def recover_if_idle(self) -> None:
        """Finish a change that a dead process began, so that a command that only reads does not see half of it."""
        if self.versions.journal.pending and not self.running:
            with self.writing():
                pass

    def version(self, name: str | int) -> Version:
        evidence = self.evidence()
        return self.versions.history.find(str(name), evidence.tags, evidence.disputed_tags)

    def resolve(self, name: str | int | None) -> tuple[str, System]:
        """Return the label and system of a version or a candidate, or without a name, of the working files."""
        self.recover_if_idle()
        self.attend()
        if name is None or name == WORKING:
            system = self.versions.working(self.roots)
            recorded = self.versions.history.holding(system.hash)
            return recorded.version if recorded else WORKING, system
        if (number := CANDIDATE.fullmatch(str(name))) and (candidate := self.runs.candidate(int(number[1]))):
            if not self.versions.drafts.find(candidate.hash):
                hint = f"`tuner gc` deletes rejected candidates. `tuner show {candidate.label}` has its results."
                raise InputError(f"The files of {candidate.label} are no longer on this machine.", hint)
            return candidate.label, self.versions.system(candidate.hash)
        try:
            version = self.version(name)
        except InputError:
            if number:
                raise InputError(
                    f"There is no candidate {name} on this machine.",
                    "Use a name that `tuner start` printed, such as c1.",
                ) from None
            raise
        return version.version, self.versions.system(version.hash)

    def _writers_lock(self) -> AbstractContextManager[None]:
        hint = "`tuner status` shows how far it is, and `tuner stop` ends it."
        return locked(self.layout.lock, wait=0.3, busy="Another tuner is working on this project.", hint=hint)

    def _mention_torn_lines(self) -> None:
        """Warn of log lines that were cut short. Readers skip them, which must not pass for what never was."""
        files = self.cases.files
        logs = (self.versions.log, self.evidence().path, files.revisions, files.splits, files.notes, files.sources)
        for log in filter(torn_line, (*logs, files.ratings, files.modes)):
            if self.is_at_rest:
                name = log.relative_to(self.layout.root).as_posix()
                self._warn_of_damage(f"The last line of {name} was cut short, so it is ignored.")

    def _note_loss(self) -> None:
        for log in logs_of(self.layout.state):  # SQLite would delete it.
            Aside(self.layout.root, self.layout.damaged).move(log)
        with suppress(FileNotFoundError):  # Another process was first.
            self.layout.state_made.replace(self.layout.state_lost)
        self._warn_of_damage(
            ".tuner/state.db was deleted or emptied, so tuner created a new one. Your versions and cases are safe, "
            "but replies will be paid for again, and spending counts from 0."
        )

    def _warn_of_damage(self, text: str) -> None:
        self.emit(Event("warning", f"{text} See `tuner verify`.", {"damage": True}))

    def _read_settings(self) -> tuple[Document, Settings]:
        raw = self.layout.settings.read_bytes()
        if self._settings is None or self._settings[0].raw != raw:
            document = Document(self.layout.settings.name, raw)
            self._settings = document, read_settings(document)
        return self._settings
