"""Shows what `verify`, `gc` and `dataset purge` found and did."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tuner.core.text import count, money, some
from tuner.report.terminal import Terminal

if TYPE_CHECKING:
    from tuner.project.upkeep.gc import Collection
    from tuner.project.upkeep.purge import Purge
    from tuner.project.upkeep.verify import Repair, Verification


def show_verification(out: Terminal, result: Verification) -> None:
    _problems(out, result, "`tuner verify --repair` mends what can be derived, and destroys nothing.")


def show_repair(out: Terminal, result: Repair) -> None:
    for sentence in result.repaired:
        out.line(sentence)
    if result.aside:
        out.line((f"The damaged bytes are in {result.aside}/, for you to delete.", "dim"))
    _problems(out, result, "That cannot be derived from anything here. Put it back from a backup or another clone.")


def _problems(out: Terminal, result: Verification, advice: str) -> None:
    for problem in result.problems:
        out.line((problem, "red"))
    out.line(("Every store is intact.", "green") if result.ok else advice)


def show_collection(out: Terminal, result: Collection) -> None:
    whose = f"those of {some(result.candidates)}, and any " if result.candidates else ""
    parts = [
        (
            result.objects,
            "Candidates",
            f"{count(result.objects.count, 'file')}: {whose}spare copies",
        ),
        (result.workspaces, "Workspaces", f"{count(result.workspaces.count, 'leftover')} of finished or killed work"),
        (result.replies, "Replies", count(result.replies.count, "stored reply", "stored replies")),
        (result.tries, "Tries", f"{count(result.tries.count, 'try', 'tries')} of rejected candidates"),
    ]
    for freed, title, what in parts:
        if freed.count:
            out.field(title, f"{_size(freed.bytes)}, {what}")
    if not any(freed.count for freed, _, _ in parts):
        out.line("There is nothing to free." if result.dry_run else "Nothing was freed.")
    else:
        out.line((f"{'Would free' if result.dry_run else 'Freed'} {_size(result.bytes)}.", "bold"))
    if result.replies.count:
        price = f", or about {money(result.repeat_cost)}" if result.repeat_cost else ""
        out.line(
            "A freed reply is paid for again if it is asked for again. For all of them that is "
            f"{count(result.repeat.calls, 'call')} and {count(result.repeat.tokens, 'token')}{price}. "
            f"Results of versions stay, and need no reply.{' --keep-replies spares them.' if result.dry_run else ''}"
        )
    if result.experiments:
        out.line(f"The results of {some(result.experiments)} stay, but a new plan would have to train again.")
    for sentence in result.kept:
        out.line((sentence, "yellow"))


def _size(size: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return count(size, "byte")


def show_purge_plan(out: Terminal, purge: Purge) -> None:
    out.line((f"To be purged, with every revision, note, try and reply: {some(purge.cases)}.", "bold"))
    _list(out, "Working files that the text will be taken out of", purge.files)
    if purge.judge_instructions:
        out.line("The text will be taken out of `judge_instructions` in tuner.yaml.")
    _list(out, "Versions that will lose a file, and can then not be restored", purge.unrestorable)


def show_purge(out: Terminal, purge: Purge) -> None:
    if not purge.done:
        out.line("Nothing was purged.")
        return
    out.line((f"Purged {count(len(purge.cases), 'case')}.", "bold"))
    _list(out, f"Taken out of these files, which are now {purge.version}", purge.files)
    if purge.judge_instructions:
        out.line("Taken out of `judge_instructions` in tuner.yaml.")
    stays = "An adapter in them keeps what it learnt, and an encoder's head keeps the cases' embeddings."
    _list(out, "Versions made from what was purged", purge.versions, stays)
    _list(out, "Versions that lost a file, and cannot be restored", purge.unrestorable)
    _list(out, "Other cases that hold the same input", purge.shared_with, "Until they are purged, copies of it stay.")
    _list(out, "Left as you wrote it, since it did not come from the case", purge.kept)
    _list(out, "The text is still in", purge.left_in)
    _list(out, "Your own files were left as they are", purge.sources, "An import leaves out the purged rows.")
    out.line("Git's history, backups, exports, audit sheets and a model provider's logs are out of tuner's reach.")


def _list(out: Terminal, title: str, names: Sequence[str], remark: str = "") -> None:
    if names:
        out.line(f"{title}: {some(names)}. {remark}".strip())
