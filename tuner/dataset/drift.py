"""Compares the cases with the files that they were imported from."""

from pathlib import Path
from typing import Literal

from tuner.core.errors import InputError, suggest
from tuner.core.events import Event
from tuner.core.hashing import digest, hash_file
from tuner.core.record import Record
from tuner.core.text import count
from tuner.dataset.files import firm_signature
from tuner.dataset.importing import prepared
from tuner.dataset.matching import Matcher
from tuner.dataset.options import Origin, locate, origins
from tuner.dataset.reading import Reading
from tuner.dataset.store import CaseStore
from tuner.dataset.variables import SystemInputs
from tuner.storage.logs import append_rows


class Drift(Record):
    """How one imported file now differs from its cases."""

    file: str
    state: Literal["same", "drifted", "unreadable", "missing"]
    changed: list[str] = []
    """Cases whose row has changed."""
    vanished: list[str] = []
    """Cases whose row is gone."""
    new: list[int] = []
    """Rows that have no case."""
    error: str = ""

    @property
    def stops(self) -> bool:
        return self.state in ("drifted", "unreadable")

    @property
    def summary(self) -> str:
        parts = [
            (self.changed, f"{count(len(self.changed), 'case')} changed"),
            (self.vanished, f"{count(len(self.vanished), 'case')} vanished"),
            (self.new, f"{count(len(self.new), 'row')} without a case"),
        ]
        plain = {"same": "unchanged", "missing": "not on this machine", "unreadable": f"unreadable ({self.error})"}
        return plain.get(self.state) or ", ".join(text for found, text in parts if found)


def drift(store: CaseStore) -> list[Drift]:
    return [_compare(store, origin) for origin in origins(store.files.sources).values() if not origin.traces]


def require_no_drift(store: CaseStore) -> None:
    """Raise if an imported file differs from its cases, and warn if one is gone. Unmoved files are not read."""
    found = drift(store)
    if missing := [one.file for one in found if one.state == "missing"]:
        text = f"These imported files are missing, so tuner can't check them for changes: {', '.join(missing)}."
        store.emit(Event("warning", f"{text} To stop this warning, run `tuner dataset drift --forget FILE`."))
    if moved := [one for one in found if one.stops]:
        raise InputError(
            "These imported files no longer match their cases:\n"
            + "\n".join(f"  {one.file}: {one.summary}" for one in moved),
            "Run `tuner dataset drift` to see the changes, and `tuner dataset add FILE --prune` to import them. "
            "To continue with the cases as they are, add --force.",
        )


def require_promptfoo_verdicts(store: CaseStore) -> None:
    """Refuse to grade cases that format 1 imported from promptfoo, whose checks follow tuner's rules and not its."""
    for origin in origins(store.files.sources).values():
        if origin.joined is None and _is_promptfoo(store, origin) and _compare(store, origin).changed:
            raise InputError(
                f"An earlier tuner imported {origin.file}, so its cases would not be graded as promptfoo grades them.",
                f"Run `tuner dataset add {origin.file} --prune` once. Ids and stored replies stay.",
            )


def forget(store: CaseStore, path: Path) -> str:
    """Stop comparing a file with its cases, which stay. Return its name."""
    with store.lock():
        known = origins(store.files.sources)
        names = {path.as_posix(), locate(path, store.layout.root)}
        if not (found := [origin for origin in known.values() if names & {origin.file, origin.name}]):
            raise InputError(f"No cases were imported from {path}.", suggest(path.as_posix(), known))
        append_rows(store.files.sources, [Origin(name=o.name, file=o.file, forgotten=True).compact() for o in found])
    return found[0].file


def _compare(store: CaseStore, origin: Origin) -> Drift:
    root = store.layout.root
    if not (root / origin.file).is_file():
        return Drift(file=origin.name, state="missing")
    fact = f"source {origin.name}"
    seen = digest(origin.model_dump(mode="json"), firm_signature(root / origin.file))
    if store.read(lambda index: index.facts().get(fact)) == seen:
        return Drift(file=origin.name, state="same")
    if origin.joined is not None and origin.hashes == {origin.file: hash_file(root / origin.file)}:
        found, alone = Drift(file=origin.name, state="same"), True
    else:
        found, alone = _reread(store, origin)
    if found.state == "same" and alone:
        with store.lock():
            store.read(lambda index: index.record(**{fact: seen}))
    return found


def _is_promptfoo(store: CaseStore, origin: Origin) -> bool:
    try:
        return Reading(store.layout.root / origin.file, origin.options).table.format.startswith("promptfoo")
    except InputError:
        return False


def _reread(store: CaseStore, origin: Origin) -> tuple[Drift, bool]:
    """Compare row by row, and say whether the file stands alone. If not, it is read every time: a glob may grow."""
    changed, new, root = [], [], store.layout.root
    with store.lock():
        matcher = store.read(lambda index: Matcher(index, root, origin.name, store.purged()))
        try:
            reading = Reading(root / origin.file, origin.options, system=SystemInputs.of(root), joined=origin.joined)
            for outcome, draft, _, moved in matcher.run(reading, prepared(reading, origin.options, store.layout)):
                if outcome == "added":
                    new.append(matcher.claimed[draft.id])
                elif (outcome == "changed" or (outcome == "kept" and moved)) and not draft.retired:
                    changed.append(draft.id)
        except InputError as error:
            return Drift(file=origin.name, state="unreadable", error=error.message), False
        vanished = [stored.id for stored in matcher.vanished()]
    state: Literal["drifted", "same"] = "drifted" if changed or new or vanished else "same"
    found = Drift(file=origin.name, state=state, changed=changed, vanished=vanished, new=sorted(new))
    return found, not reading.table.linked
