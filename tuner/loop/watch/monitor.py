"""Works beside a run: writes its heartbeat, passes its events on, and records how it ends."""

import os
import sqlite3
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from tuner.core.errors import StoppedError, TunerError
from tuner.core.events import Event
from tuner.core.hashing import digest
from tuner.evaluation.proof import Proof
from tuner.loop.engine import Engine
from tuner.loop.watch.activity import Heartbeat, Tracker, read_heartbeat, utc_now
from tuner.loop.watch.errorlog import keeping_errors, read_tail
from tuner.loop.watch.health import (
    Attempt,
    Death,
    at_rest,
    diagnose,
    read_attempt,
    step_mark,
    stored_mark,
    write_attempt,
)
from tuner.loop.watch.outlets import Outlets
from tuner.loop.workspace import Workspace
from tuner.storage.disk import is_disks_fault
from tuner.storage.locks import locked
from tuner.storage.volatile import overwrite

_BEAT = 1.0


class Monitor:
    """Watches one `start`. The caller holds the writer's lock, and has not yet cleared an earlier request to stop."""

    def __init__(self, workspace: Workspace, engine: Engine, outlets: Outlets, *, unblock: bool) -> None:
        self._workspace, self._layout = workspace, workspace.layout
        self._engine, self._outlets = engine, outlets
        self._began = time.monotonic()
        self._tracker = Tracker(self._began)
        self._lock = threading.RLock()
        self._told: dict[str, tuple[float, Event]] = {}
        head = workspace.versions.history.head
        self._facts: dict[str, Any] = {"version": head and head.version, "cases": None}
        self._ending, self._message = "", ""
        found = read_attempt(self._layout)
        self._attempt = diagnose(workspace, found) if found and found.ending is None else found or Attempt()
        if found and self._attempt != found:
            write_attempt(self._layout, self._attempt)
            self._report_death(unblock=unblock)
        if unblock:
            self._attempt = Attempt()

    @property
    def blocked(self) -> bool:
        return self._attempt.ending == "blocked"

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._beat()
        with locked(self._layout.heartbeat_lock, wait=5, busy="Another tuner is working on this project."):
            try:
                with keeping_errors(self._layout, self._outlets.mask.keys), self._workspace.listening(self._hear):
                    self._attempt = self._attempt.model_copy(update={"ending": None, "message": ""})
                    write_attempt(self._layout, self._attempt)
                    self._announce("start", "started")
                    with self._ticking():
                        yield
            except BaseException as error:
                with suppress(OSError, sqlite3.Error, TunerError):  # The first error is the one to show.
                    if is_disks_fault(error):  # Should the ending not fit either, the run must not pass for killed.
                        self._layout.attempt.unlink(missing_ok=True)
                    self._close(self._after(error))
                raise
            self._close(self._ended(self._ending, self._message))

    def ends(self, ending: str, message: str, proof: Proof | None) -> None:
        self._ending, self._message = ending, message
        self._facts["proof"] = proof and proof.model_dump(exclude={"gained", "lost", "unresolved"})

    def _hear(self, event: Event) -> None:
        with self._lock:
            tracker, now = self._tracker, time.monotonic()
            phase, task = tracker.phase, tracker.task
            tracker.hear(event, now)
            if tracker.phase != phase:
                self._announce("phase", tracker.phase)
            elif tracker.task != task:
                self._beat()
            if event.kind == "cases":
                states = dict.fromkeys(state for counts in event.data.values() for state in counts)
                self._facts["cases"] = {state: sum(n[state] for n in event.data.values()) for state in states}
            if self._is_news(event, now):
                self._outlets.write(event.kind, event.text, event.data)
            if event.kind == "version":
                self._facts["version"] = event.data.get("version")
                self._outlets.post("version", f"now at {event.data.get('version')}", self._news(self._beat()))

    def _is_news(self, event: Event, now: float) -> bool:
        """Return whether to log an event. Progress is logged at a task's two ends, and once a second between them."""
        if event.kind not in ("progress", "cases"):
            return event.kind != "phase"
        then, last = self._told.get(event.kind, (0.0, None))
        if event == last:
            return False
        goes_on = event.kind == "progress" and last is not None and last.text == event.text
        if goes_on and now - then < 1 and 0 < event.data["done"] < event.data["total"]:
            return False
        self._told[event.kind] = now, event
        return True

    @contextmanager
    def _ticking(self) -> Iterator[None]:
        over = threading.Event()
        ticker = threading.Thread(target=self._tick, args=(over,), name="tuner-heartbeat", daemon=True)
        ticker.start()
        try:
            yield
        finally:
            over.set()
            ticker.join()

    def _tick(self, over: threading.Event) -> None:
        every, meter = self._engine.settings.watch.every, self._engine.meter
        spent, stalled, said = meter.spent, False, time.monotonic()
        while not over.wait(min(_BEAT, every)):
            with self._lock:
                now = time.monotonic()
                # One slow case holds up the count, though others are being answered. The analyst has its own timeout.
                if meter.spent != spent or self._engine.client.drafting:
                    spent, self._tracker.moved = meter.spent, now
                heartbeat = self._beat()
                was_stalled, stalled = stalled, heartbeat.state(utc_now()) == "stalled"
                if stalled and not was_stalled:
                    self._announce("stalled", f"stalled at {heartbeat.where}")
                elif now - said >= every:
                    self._announce("heartbeat", heartbeat.where)
                    said = now

    def _beat(self) -> Heartbeat:
        with self._lock:
            now, clock = time.monotonic(), utc_now()
            heartbeat = Heartbeat(
                **dict(self._tracker.activity(now)),
                pid=os.getpid(),
                heartbeat=clock,
                moved=clock - timedelta(seconds=now - self._tracker.moved),
                stall_after=self._engine.settings.watch.stall_after,
                seconds=round(now - self._began, 1),
                usage=self._engine.meter.spent,
                memory_mb=_peak_memory(),
            )
            with suppress(OSError):
                overwrite(self._layout.pulse, heartbeat.model_dump_json().encode())
            return heartbeat

    def _news(self, heartbeat: Heartbeat) -> dict[str, Any]:
        return {"state": heartbeat.state(utc_now()), **heartbeat.model_dump(exclude={"stall_after"}), **self._facts}

    def _announce(self, kind: str, text: str) -> None:
        self._tell(kind, text, self._news(self._beat()))

    def _tell(self, kind: str, text: str, news: dict[str, Any]) -> None:
        self._outlets.write(kind, text, news)
        self._outlets.post(kind, text, news)

    def _ended(self, ending: str, message: str) -> Attempt:
        update = {"ending": ending, "message": self._outlets.mask(message)}
        return self._attempt.model_copy(update=update)

    def _after(self, error: BaseException) -> Attempt:
        """Return how an error ends the attempt. tuner's own say what to do, and are no death unless of memory."""
        no_memory = any("MemoryError" in type(link).__name__ for link in (error, error.__cause__))
        if isinstance(error, StoppedError | KeyboardInterrupt):
            return self._ended("stopped", "")
        if isinstance(error, TunerError) and not no_memory:
            return self._ended("error", str(error))
        if is_disks_fault(error):
            return self._ended("error", f"The disk refused a write: {error}. Fix that, then run `tuner start` again.")
        workspace, heartbeat = self._workspace, self._beat()
        lines = self._outlets.mask("".join(traceback.format_exception(error))).splitlines()
        frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        # Results come in order, so this is the same case again even if the workers ran further ahead of it.
        spot = digest(step_mark(workspace), heartbeat.where, frames)
        marks = [stored_mark(workspace), *([spot] if heartbeat.total > 1 else [])]
        tail = read_tail(self._layout, [line for line in lines if line.strip(" ^~")])
        return self._attempt.died("memory" if no_memory else "exception", heartbeat, tail, marks)

    def _close(self, attempt: Attempt) -> None:
        heartbeat = self._beat()
        write_attempt(self._layout, attempt)
        health = at_rest(attempt, self._workspace.runs.latest(), heartbeat)
        verdict = f": {proof['verdict']}" if (proof := self._facts.get("proof")) and attempt.ending == "proved" else ""
        news = self._news(heartbeat) | {"state": health.state, "ending": attempt.ending}
        news |= _public(health.death) if health.death else {}

        def told(message: str) -> tuple[str, dict[str, Any]]:
            text = "paused" if health.state == "paused" else f"{attempt.ending}{verdict}. {message}".strip(". ")
            text = _death_message(health.death, blocked=health.state == "blocked") if health.death else text
            return text, news | {"message": message}

        self._outlets.write("end", *told(attempt.message))
        # An error may quote a provider, a tool or a case, so the webhook is told only where to read it.
        text, posted = told(attempt.message and "`tuner status` says why.")
        self._outlets.post("end", text, posted | ({"proof": _figures(proof)} if proof else {}))
        if health.state == "blocked":
            self._engine.emit(Event("warning", text))

    def _report_death(self, *, unblock: bool) -> None:
        """Tell of the death of the `start` before this one, which could not do so itself."""
        heartbeat = read_heartbeat(self._layout)
        health = at_rest(self._attempt, self._workspace.runs.latest(), heartbeat)
        if health.death:
            final = self.blocked and not unblock
            text = _death_message(health.death, blocked=final)
            news = self._news(heartbeat) if heartbeat else {}
            news |= {"state": health.state, "ending": self._attempt.ending, **_public(health.death)}
            self._tell("end" if final else "died", text, news)
            if not final:
                self._engine.emit(Event("warning", text))


def _death_message(death: Death, *, blocked: bool) -> str:
    return f"{death.sentence} It is blocked until `tuner start --unblock`." if blocked else death.sentence


def _public(death: Death) -> dict[str, Any]:
    """Return a death without its error output, which may hold anything and so stays on this machine."""
    return {"death": death.model_dump(exclude={"tail"})}


def _figures(proof: dict[str, Any]) -> dict[str, Any]:
    """Return a proof's numbers and labels, without the sentences and lists that may name cases."""
    labels = ("verdict", "split", "first", "last")
    return {name: value for name, value in proof.items() if name in labels or not isinstance(value, str | list)}


def _peak_memory() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
