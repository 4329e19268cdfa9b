"""Checking dataset/ against its hashes."""

from collections.abc import Iterator

from tuner.core.errors import TunerError
from tuner.dataset import revisions
from tuner.dataset.lines import Draft
from tuner.dataset.options import origins
from tuner.dataset.store import CaseStore


def check_cases(store: CaseStore, *, rebuild: bool = True) -> Iterator[str]:
    """A sentence for each piece of damage. With `rebuild`, the index is built afresh on the way."""
    try:
        if rebuild:
            store.drop_index()
        store.stamp()
        purged, states = store.purged(), set()
        for _, row in revisions.rows(store.files.revisions):
            draft = Draft.unchecked(row["case"])
            if draft.state != row["state"]:
                yield f"A revision of case {draft.id} in dataset/revisions.jsonl was altered."
            if row["after"] and (draft.id, row["after"]) not in states:
                yield f"A revision of case {draft.id} is missing from dataset/revisions.jsonl."
            if draft.id in purged and not row["after"]:
                yield f"Case {draft.id} was purged, but is back. Run `tuner dataset purge {draft.id}` again."
            states.add((draft.id, row["state"]))
        store.notes()
        origins(store.files.sources)
    except TunerError as error:
        yield str(error)
