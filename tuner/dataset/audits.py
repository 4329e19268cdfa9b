"""Reads and writes audits.jsonl: the replies that audits have drawn for people to rate."""

from collections.abc import Iterable
from typing import Any

from tuner.core.messages import Message
from tuner.core.record import Record
from tuner.core.transcript import transcript
from tuner.core.tries import Trajectory
from tuner.dataset.store import CaseStore
from tuner.storage.logs import append_rows, read_rows, record_fault


class AuditItem(Record):
    """One reply to rate. Nothing in it tells which version gave it, or how the grader scored it."""

    id: str
    case: str
    input: str
    reference: str = ""
    """The case's expected answer and rubric."""
    reply: str
    turns: list[Message] = []
    """The system's own turns, if there was more to them than `reply`, such as tool calls."""

    @property
    def whole_reply(self) -> str:
        """The reply as plain text, with the steps that led to it."""
        return transcript(Trajectory(messages=self.turns)) if self.turns else self.reply


def item_fault(row: dict[str, Any]) -> str:
    return record_fault(AuditItem, "a reply of an audit", row)


def read_items(cases: CaseStore) -> dict[str, AuditItem]:
    return {row["id"]: AuditItem.model_validate(row) for row in read_rows(cases.files.audits, item_fault)}


def add_items(cases: CaseStore, items: Iterable[AuditItem]) -> None:
    """Store the items that are new, in the order of their ids, so that the file tells no more than a sheet does."""
    with cases.lock():
        known = read_items(cases)
        if fresh := {item.id: item.compact() for item in items if item.id not in known}:
            append_rows(cases.files.audits, [fresh[id] for id in sorted(fresh)])
