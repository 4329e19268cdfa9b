"""A project's stores, each opened when it is first needed."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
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
from tuner.storage.database import Database
from tuner.storage.locks import is_locked, locked
from tuner.systems.evidence import Evidence
from tuner.systems.history import Version
from tuner.systems.store import VersionStore
from tuner.systems.tracking import root_problem

WORKING = "working"
CANDIDATE = re.compile(r"c([1-9]\d{0,8})", re.IGNORECASE | re.ASCII)


def read_settings(document: Document) -> Settings:
    settings = document.validate(Settings)
    document.refuse(
        Problem(("track", number), f"'{root}' {cause}.", "Name the prompt files, from the folder of tuner.yaml.")
        for number, root in enumerate(settings.track)
        if (cause := root_problem(root))
    )
    return settings


class Workspace:
    def __init__(self, layout: Layout, emit: Listener) -> None:
        self.layout = layout
        self._listeners = [emit]
        self.stop = Stop()
        self.versions = VersionStore(layout, self.emit)
        self.cases = CaseStore(layout, self.emit)
        self._settings: tuple[Document, Settings] | None = None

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
        if "database" in vars(self):
            self.database.close()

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
        return Database(self.layout.state)

    @cached_property
    def rounds(self) -> RoundStore:
        return RoundStore(self.database)

    @cached_property
    def runs(self) -> RunStore:
        return RunStore(self.database)

    def evidence(self) -> Evidence:
        return Evidence(self.layout)

    @property
    def running(self) -> bool:
        return is_locked(self.layout.lock)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The one writer's lock, after recovery."""
        hint = "`tuner status` shows how far it is, and `tuner stop` ends it."
        with locked(self.layout.lock, wait=0.3, busy="Another tuner is working on this project.", hint=hint):
            self.versions.recover()
            yield

    def ask_to_stop(self, wait: float) -> bool:
        """Whether a run was going on. Returns once it has stopped, or after `wait` seconds."""
        deadline, asked = time.monotonic() + wait, False
        while self.running and not (asked and time.monotonic() >= deadline):
            self.layout.stop.touch()  # Again and again, since a run that is just beginning clears the file.
            asked = True
            time.sleep(0.05)
        return asked

    def recover_if_idle(self) -> None:
        """So that a command that only reads does not see half of a change that a dead process began."""
        if self.versions.journal.pending and not self.running:
            with self.writing():
                pass

    def version(self, name: str | int) -> Version:
        return self.versions.history.find(str(name), self.evidence().tags)

    def resolve(self, name: str | int | None) -> tuple[str, System]:
        """A version or a candidate with its label, or without a name, the working files."""
        self.recover_if_idle()
        if name is None or name == WORKING:
            system = self.versions.working(self.roots)
            recorded = self.versions.history.holding(system.hash)
            return recorded.version if recorded else WORKING, system
        if (number := CANDIDATE.fullmatch(str(name))) and (candidate := self.runs.candidate(int(number[1]))):
            return candidate.label, self.versions.system(candidate.hash)
        try:
            version = self.version(name)
        except InputError:
            if number:
                raise InputError(
                    f"There is no candidate {name} on this machine.", "`tuner start` names them."
                ) from None
            raise
        return version.version, self.versions.system(version.hash)

    def _read_settings(self) -> tuple[Document, Settings]:
        raw = self.layout.settings.read_bytes()
        if self._settings is None or self._settings[0].raw != raw:
            document = Document(self.layout.settings.name, raw)
            self._settings = document, read_settings(document)
        return self._settings
