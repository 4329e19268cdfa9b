"""`audit`: people rate a blind sample of two versions' test replies, which gives the gain as they judge it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from tuner.core.errors import InputError
from tuner.core.events import Event
from tuner.core.record import Record
from tuner.core.text import count
from tuner.dataset.audits import AuditItem, read_items
from tuner.dataset.ratings import Rating
from tuner.dataset.sheets import read_verdicts, sheet_bytes
from tuner.loop.engine import Engine
from tuner.loop.workspace import Workspace
from tuner.project.audit.draws import Draw, audit_id, draw_sample, hash_test_split, read_draws
from tuner.project.audit.results import Audit, latest_draws, ratings_of, remaining, result_of
from tuner.project.review.raters import open_ratings
from tuner.storage import durable

__all__ = ["Audit", "AuditProgress", "audit", "audit_items", "audit_result", "list_audits"]

_USUAL_SIZE = 200


class AuditProgress(Record):
    """How far an audit has come. It names no version."""

    id: str
    size: int
    rated: int


def audit(
    workspace: Workspace,
    opening: AbstractContextManager[Engine],
    names: tuple[str | int, str | int],
    *,
    size: int | None,
    out: Path | None,
    sheets: Sequence[Path],
    rater: str | None,
) -> Audit:
    """Draw a sample unless there is one, store the sheets' verdicts, write a sheet, and return the result so far.

    `opening` is entered only to draw, so that rating needs no model and none of its keys.
    """
    first, last = map(workspace.version, names)
    if first.hash == last.hash:
        raise InputError(f"{first.version} and {last.version} are the same system.", "Name two different versions.")
    if size is not None and size < 2:
        raise InputError("The size counts replies, two to a case, so it must be at least 2.", "Try --size 200.")
    if out and out.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"A sheet cannot be written as {out.name}.", "End its name in .csv or .xlsx.")
    draws = read_draws(workspace.evidence(), audit_id(first, last))
    if sheets and not draws:
        hint = f"Begin one with `tuner audit {first.version} {last.version} --out sheet.csv`."
        raise InputError(f"There is no audit of {first.version} and {last.version}.", hint)
    _store_verdicts(workspace, draws, sheets, rater)
    if out:
        _require_replaceable(workspace, draws, out)
    # Taking a sheet back never draws: its `--size` is more likely repeated than meant.
    if not draws or (size and (out or not sheets) and not _is_current(workspace, draws[-1], size)):
        with opening as engine:
            draws.append(draw_sample(workspace, engine, first, last, size or _USUAL_SIZE))
    if out:
        _write_sheet(workspace, draws[-1], out)
    result = result_of(workspace, workspace.evidence(), draws[-1], record=True)
    drawn_first = workspace.versions.history.row(draws[-1].first)
    result = result.mirrored() if drawn_first and drawn_first.hash == last.hash else result
    return result.model_copy(update={"first": first.version, "last": last.version, "sheet": out and str(out)})


def list_audits(workspace: Workspace) -> list[AuditProgress]:
    return [
        AuditProgress(id=d.audit, size=len(d.items), rated=len({row.item for row in ratings_of(workspace, d)}))
        for d in (remaining(workspace, draw) for draw in latest_draws(workspace.evidence()))
    ]


def audit_items(workspace: Workspace, id: str) -> list[AuditItem]:
    return _items(workspace, [_latest(workspace, id)])


def audit_result(workspace: Workspace, id: str) -> Audit:
    return result_of(workspace, workspace.evidence(), _latest(workspace, id), record=True)


def _latest(workspace: Workspace, id: str) -> Draw:
    if not (draws := read_draws(workspace.evidence(), id)):
        raise InputError(f"There is no audit {id}.", "Begin one with `tuner audit A B`.")
    return draws[-1]


def _is_current(workspace: Workspace, draw: Draw, size: int) -> bool:
    """Whether this draw is what asking for `size` replies would give."""
    differing = len(draw.cases) - len(draw.same) - len(draw.unresolved)
    is_same_size = min(size // 2, differing) == len(draw.sample)
    return is_same_size and draw.tested == hash_test_split(workspace)


def _items(workspace: Workspace, draws: Sequence[Draw]) -> list[AuditItem]:
    """Return the items of these draws, shuffled, less those of purged cases."""
    stored = read_items(workspace.cases)
    return [stored[id] for id in sorted({id for draw in draws for id in draw.items}) if id in stored]


def _store_verdicts(workspace: Workspace, draws: Sequence[Draw], sheets: Sequence[Path], rater: str | None) -> None:
    """Store what is new in the sheets, all or nothing. A row may be from an earlier draw of the same audit."""
    if not (sheets and (items := _items(workspace, draws))):
        return
    store, audit = open_ratings(workspace), draws[0].audit
    known, fresh, notices = {(row.item, row.rater): row for row in store.ratings(audit)}, [], []
    purged = {id for draw in draws for id in draw.items} - {item.id for item in items}
    for sheet in sheets:
        verdicts, unnamed = read_verdicts(sheet, items, purged), rater or _sheet_name(workspace, sheet)
        notices.append(f"Read {count(len(verdicts), 'verdict')} from {sheet}.")
        for item, named, passed, note in verdicts:
            old = known.get((item.id, named or unnamed))
            if not old or old.passed != passed or note not in ("", old.note):
                said = {"passed": passed, "note": note, "rater": named or unnamed, "audit": audit, "item": item.id}
                fresh.append(Rating.of(workspace.cases.get(item.case), item.reply, item.turns, **said))
    store.add(*fresh)
    workspace.emit(Event("notice", " ".join(notices)))


def _sheet_name(workspace: Workspace, sheet: Path) -> str:
    """Name a sheet's rater after its file, so that it is corrected by coming back again, and never by another's."""
    path, root = sheet.resolve(), workspace.layout.root
    return (path.relative_to(root) if path.is_relative_to(root) else Path(*path.parts[-2:])).as_posix()


def _require_replaceable(workspace: Workspace, draws: Sequence[Draw], out: Path) -> None:
    """Raise if writing a sheet would destroy a file of the user's, or verdicts that are not stored."""
    if not out.exists() or out.read_bytes() in (b"", sheet_bytes([], out)):
        return
    stored = {(row.item, row.passed) for draw in draws for row in ratings_of(workspace, draw)}
    try:
        verdicts = read_verdicts(out, _items(workspace, draws))
    except InputError:
        raise InputError(f"{out} exists, and is not a sheet of this audit.", "Move it, or name another file.") from None
    if any((verdict.item.id, verdict.passed) not in stored for verdict in verdicts):
        raise InputError(f"{out} holds verdicts that are not stored yet.", f"Read them first, with --ratings {out}.")


def _write_sheet(workspace: Workspace, draw: Draw, out: Path) -> None:
    """Write the replies that nobody has rated, or all of them, for a second rater, once there are none."""
    items, rated = _items(workspace, [draw]), {row.item for row in ratings_of(workspace, draw)}
    items = [item for item in items if item.id not in rated] or items
    durable.write_atomic(out.resolve(), sheet_bytes(items, out))
    workspace.emit(Event("notice", f"Wrote {count(len(items), 'reply', 'replies')} to {out}."))
