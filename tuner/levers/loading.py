"""Finding levers by their built-in name or as the user's `file.py:Class`, and choosing those that can run."""

import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tuner.core.adapters import WEIGHTS
from tuner.core.case import Case
from tuner.core.errors import InputError, TunerError
from tuner.core.fingerprints import known_part
from tuner.core.protocols import Cleanup, Context, Draft, Lever, Proposal, Workload
from tuner.core.system import System
from tuner.core.usercode import describe, load_plugin, source_hash
from tuner.levers import LEVERS
from tuner.levers.locks import locked_passages
from tuner.levers.prose.editable import EditableProse
from tuner.models.encoder.detect import runs_on_encoder
from tuner.systems.bounds import require_unlinked
from tuner.systems.keys import refuse_keys

_RETURNS: dict[str, tuple[type, ...]] = {
    "__init__": (object,),
    "obstacle": (str, type(None)),
    "writes": (list, tuple, set),
    "estimate": (Workload,),
    "propose": (Proposal,),
    "prune": (Proposal,),
    "cleanup": (Cleanup,),
}


def name_of(reference: str) -> str:
    """Return what a lever is called in logs, stages and its scratch folder: a user's goes by its class."""
    return reference.rpartition(":")[2]


def lever_class(reference: str, root: Path) -> type[Lever]:
    """Import a lever. A user's class gets `Lever`'s defaults, and its mistakes become errors that name it."""
    found: type[Lever] = load_plugin("lever", reference, LEVERS, root)
    if reference in LEVERS:
        found.name = reference
        return found
    name = name_of(reference)
    if not isinstance(found, type) or getattr(found, "propose", Lever.propose) is Lever.propose:
        raise InputError(f"{reference} is not a lever.", "Name a class that has a method `propose(self, context)`.")
    # tuner's own stages are in lower case, and some file systems take `Prose` and `prose` for one folder.
    if not name.isidentifier() or name.islower() or name.lower() in LEVERS:
        hint = f"Give the class a name with a capital letter, other than {', '.join(map(str.title, LEVERS))}."
        raise InputError(f"A lever of your own cannot be called '{name}'.", hint)
    own = type(name, (found, Lever), {"name": name})
    for method in _RETURNS:
        if hasattr(own, method):
            checked = _checked(getattr(own, method), f"{reference}.{method}", _RETURNS[method])
            setattr(own, method, staticmethod(checked) if method == "cleanup" else checked)
    return own


def load_lever(reference: str, project: Context) -> Lever:
    return lever_class(reference, project.root)(project)


def usable_levers(
    named: Sequence[str] | None, project: Context, system: System, cases: Sequence[Case], *, continuous: bool = False
) -> tuple[dict[str, Lever], dict[str, str]]:
    """Return by name the levers that can run, in the order of their turns, and why each of the others cannot.

    With none named, every built-in one is tried. A continuous run then takes only those that train, if one can.
    """
    if named is None and continuous:
        trainers = [name for name in LEVERS if lever_class(name, project.root).trains]
        named = list(usable_levers(trainers, project, system, cases)[0]) or None
    project = replace(project, settings=project.settings.model_copy(update={"levers": named}))
    usable, skipped, on_encoder = {}, {}, runs_on_encoder(system, project.root)
    for reference in _in_order(LEVERS if named is None else named):
        lever = load_lever(reference, project)
        if on_encoder and reference in LEVERS and not lever.trains:
            skipped[lever.name] = "an encoder reads no prompt"
        elif why := lever.obstacle(system, cases):
            skipped[lever.name] = why
        else:
            usable[lever.name] = lever
    return usable, skipped


def require_distinct(references: Iterable[str]) -> None:
    """Refuse two levers of one name, which would share their turn and their scratch folder."""
    seen: dict[str, str] = {}
    for reference in references:
        if (other := seen.setdefault(name_of(reference).lower(), reference)) != reference:
            raise InputError(f"The levers {other} and {reference} have the same name.", "Rename one of the classes.")


def require_writable(project: Context, system: System, levers: Mapping[str, Lever]) -> None:
    """Refuse a link that one of the levers would cut, and a key that they would copy into their candidates."""
    if lock := project.settings.prose.lock:
        locked_passages(EditableProse(system).prose, lock)  # Refuses a lock that holds nothing.
    paths = sorted({path for lever in levers.values() for path in (system.document.name, *lever.writes(system))})
    require_unlinked(project.root, paths, InputError)
    texts = {path: system.read(path) for path in paths if path in system.files and WEIGHTS not in path}
    refuse_keys(project.root, texts)


def code_hashes(references: Iterable[str], root: Path) -> list[str]:
    """Fingerprint the code of the user's own levers among these, without running it."""
    return [known_part(source_hash(root, reference)) for reference in references if reference not in LEVERS]


def _in_order(references: Iterable[str]) -> list[str]:
    """Put the built-in levers first, in their own order, and then the user's as they were named."""
    named = list(dict.fromkeys(references))
    require_distinct(reference for reference in named if ":" in reference)
    return [name for name in LEVERS if name in named] + [name for name in named if name not in LEVERS]


def _checked(method: Callable[..., Any], label: str, returns: tuple[type, ...]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        try:
            result = method(*arguments)
        except TunerError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            where = f" on line {frames[0].lineno}" if frames else ""
            raise InputError(f"{label} raised {describe(error)}{where}.", "Fix it, then run again.") from error
        if not isinstance(result, returns):
            raise InputError(f"{label} returned a {type(result).__name__}.", f"Return a {returns[0].__name__}.")
        drafts = result.drafts if isinstance(result, Proposal) else ()
        if not (isinstance(drafts, Sequence) and all(isinstance(draft, Draft) for draft in drafts)):
            raise InputError(f"{label} proposed something other than drafts.", "Give `Proposal` a list of `Draft`s.")
        return result

    return call
