"""What the loop, experiments and `propose` share of a step: what a lever is given, and the checks on its drafts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tuner.agent.app.placeholders import placeholder_fault
from tuner.core.case import Case
from tuner.core.errors import InputError, TunerError
from tuner.core.protocols import Draft, LeverContext
from tuner.core.system import System
from tuner.core.tries import Try
from tuner.levers.locks import lock_fault
from tuner.levers.prose.editable import EditableProse
from tuner.loop.engine import Engine
from tuner.systems.tracking import covers


def lever_context(engine: Engine, name: str, given: LeverContext) -> LeverContext:
    """Return the context for the lever `name` with its guards: `run` refuses a held-out case, and `fault` checks."""
    visible = {case.id for case in given.cases}

    def run(candidate: System, cases: Sequence[Case], /, again: int = 0) -> list[Try]:
        if hidden := [case.id for case in cases if case.id not in visible]:
            raise TunerError(
                f"The {name} lever asked for {hidden[0]}, which is held out.",
                "A lever may use only train cases, so this is a bug in the lever.",
            )
        return given.run(candidate, cases, again)

    return replace(given, run=run, fault=partial(_fault, engine, given.system, locks=False))


def check_drafts(engine: Engine, parent: System, drafts: Sequence[Draft], *, locks: bool = True) -> list[Draft]:
    """Put drafts through the checks that cost no call. One that comes back with a `fault` is rejected for it."""
    return [replace(draft, fault=draft.fault or _fault(engine, parent, draft.system, locks=locks)) for draft in drafts]


def _fault(engine: Engine, parent: System, system: System, *, locks: bool) -> str:
    if system.hash == parent.hash:
        return "it changes nothing"
    if outside := [path for path in system.files if path not in parent.files and not covers(engine.roots, path)]:
        return f"{outside[0]} is outside the system"
    if fault := placeholder_fault(engine.layout.root, parent, system):
        return fault
    try:
        engine.target.check(system)
    except InputError as error:
        return f"it does not load: {error.message}"
    if not locks:
        return ""
    editable = EditableProse(parent)
    return lock_fault(editable.prose, editable.read(system), engine.settings.prose.lock)
