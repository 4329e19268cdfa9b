"""Changes stored cases, and tells what each revision changed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tuner.core.case import as_text
from tuner.core.errors import InputError
from tuner.core.record import Record
from tuner.dataset.lines import FIELDS, Draft
from tuner.dataset.queries import Filter, select
from tuner.dataset.store import CaseStore


class Edited(Record):
    """The ids of the cases that an update changed, and of those that it matched but left alone."""

    changed: list[str]
    unchanged: list[str]


class LogRow(Record):
    """One revision of a case, as `tuner dataset log` shows it."""

    id: str
    rev: int
    at: str
    by: str
    changes: dict[str, tuple[Any, Any]]
    """Each field's value before and after. Empty for a first revision."""


def update(
    store: CaseStore,
    wanted: Filter,
    fields: Mapping[str, Any],
    *,
    tag: Sequence[str] = (),
    untag: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
    by: str = "update",
) -> Edited:
    """Set `fields`, named as in cases.jsonl, on every case that the filter finds."""
    changed, unchanged = list[str](), list[str]()
    with store.changing(by) as change:
        if not (ids := [case.id for case in select(store, wanted)]):
            raise InputError("No case matches.", "See `tuner dataset list`.")
        for stored in [store.stored(id) for id in ids]:
            data = Draft.parse(stored.line).data()
            if fields.get("expected") and data.get("class") == as_text(data.get("expected")):
                data["class"] = fields["expected"]
            data |= fields
            data["tags"] = [name for name in dict.fromkeys([*data.get("tags", []), *tag]) if name not in untag]
            data["vars"] = data.get("vars", {}) | dict(variables or {})
            if "input" in fields and not (as_text(fields["input"]).strip() or data["vars"] or data.get("setup")):
                raise InputError(
                    f"Case '{stored.id}' would have no input.", "To stop using it, run `tuner dataset retire`."
                )
            (changed if change.put(Draft.checked(data), stored) else unchanged).append(stored.id)
    return Edited(changed=changed, unchanged=unchanged)


def log(store: CaseStore, id: str | None = None) -> Iterator[LogRow]:
    """Yield what each revision of one case, or of all, changed, oldest first."""
    revised = {row[0] for row in store.read(lambda index: index.scan("id", "rev > 1"))} if id is None else {id}
    latest: dict[str, dict[str, Any]] = {}
    for revision in store.history(id):
        after = {"status": "active", **revision.case}
        before = latest.get(revision.id, after)
        if revision.id in revised:
            latest[revision.id] = after
        names = [name for name in (*FIELDS, "split", "status") if before.get(name) != after.get(name)]
        changes = {name: (before.get(name), after.get(name)) for name in names}
        yield LogRow(id=revision.id, rev=revision.rev, at=revision.at, by=revision.by, changes=changes)
