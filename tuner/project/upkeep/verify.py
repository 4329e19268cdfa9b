"""`verify`: checks every store against its hashes, and with `--repair` mends what can be derived."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from tuner.core.errors import DamageError, LockedError, TunerError
from tuner.core.events import Event
from tuner.core.layout import Layout
from tuner.core.record import Record
from tuner.dataset.verify import check_cases
from tuner.loop.workspace import Workspace
from tuner.project.upkeep.logs import check_logs, mend_logs
from tuner.project.upkeep.objects import mend_objects
from tuner.project.upkeep.state import check_state, check_steps, mend_state, mend_steps
from tuner.storage import durable
from tuner.storage.aside import Aside
from tuner.storage.disk import full, is_full, is_writable, obstacle
from tuner.systems.verify import check_versions

_SYNCED_FILES = {
    "dataset": ("cases", "revisions", "splits", "notes", "sources", "purged"),
    "systems": ("systems", "evidence"),
    ".tuner": ("state",),
}
_CONFLICT_MARK = re.compile(
    r"(?i:.*conflict.*)"  # Syncthing, ownCloud, Seafile and others.
    r"| ?\(.+\)"  # Dropbox and Nextcloud in any language, Google Drive and Box.
    r"| \d+"  # iCloud.
    r"|-.*[A-Z].*"  # OneDrive adds the computer's name.
)


class Verification(Record):
    """The damage that was found, as sentences."""

    ok: bool
    problems: list[str]


def verify(workspace: Workspace) -> Verification:
    """Check every store. It changes only what any command may: it finishes a journaled change and rebuilds indexes."""
    layout = workspace.layout
    if is_writable(layout.local) and is_full(layout.local):
        raise full(layout.root)
    workspace.attend()
    if rebuild := is_writable(layout.local) and not workspace.running:
        _drop_indexes(workspace)
    problems = [*_recovery(workspace), *find_damage(workspace, torn=workspace.is_at_rest)]
    # A store whose log cannot be read has been named already.
    unreadable = {said.partition("/")[0] for said in problems}
    if "systems" not in unreadable:
        problems += _collect(check_versions(workspace.versions, workspace.evidence()))
        with suppress(TunerError):
            _warn_of_secrets(workspace)
    if "dataset" not in unreadable:
        problems += _collect(check_cases(workspace.cases, rebuild=rebuild))
    problems += _conflicted_copies(layout)
    return Verification(ok=not problems, problems=list(dict.fromkeys(problems)))


def find_damage(workspace: Workspace, *, torn: bool = False) -> list[str]:
    """Check the logs and state.db, which have no hash, so other commands learn of damage only by tripping on it."""
    logs = _collect(check_logs(workspace.layout, torn=torn))
    return logs + (_collect(check_state(workspace)) or _collect(check_steps(workspace)))


def _drop_indexes(workspace: Workspace) -> None:
    """Delete the small indexes. Each is made again by the next command that wants it."""
    for path in workspace.layout.indexes.glob("*.json"):
        durable.remove(path)


def _warn_of_secrets(workspace: Workspace) -> None:
    for sha, (version, path, why) in workspace.versions.exposed().items():
        if copy := workspace.versions.objects.find(sha):
            text = f"{version} holds {path} ({why}), as {copy.relative_to(workspace.layout.root).as_posix()}."
            workspace.emit(Event("warning", f"{text} If systems/ was ever shared, change any secret in it."))


def _recovery(workspace: Workspace) -> list[str]:
    try:
        workspace.recover_if_idle()
    except TunerError as error:
        return [] if isinstance(error, LockedError) else [_said(error)]
    return []


def _said(error: TunerError) -> str:
    return error.message if isinstance(error, DamageError) else str(error)


def _collect(problems: Iterable[str]) -> list[str]:
    """List the problems, and then the error that ended the search, if one did."""
    found: list[str] = []
    try:
        found.extend(problems)
    except LockedError:
        raise
    except TunerError as error:
        found.append(_said(error))
    return found


class Repair(Verification):
    """What a repair mended. `problems` are those that are left."""

    repaired: list[str]
    aside: str | None
    """The folder that holds the damaged bytes, if there were any."""


def repair(workspace: Workspace) -> Repair:
    """Mend what can be derived, moving damaged bytes aside. It can be killed at any point, and run again."""
    layout = workspace.layout
    if error := obstacle(layout.local):
        raise error
    aside = Aside(layout.root, layout.damaged)
    with workspace.alone():
        _drop_indexes(workspace)
        with workspace.cases.lock(), workspace.evidence().lock():
            repaired = list(mend_logs(layout, aside))
        repaired += _mend_journal(workspace, aside)
        # What a log that is still unreadable keeps from being mended, the check at the end names.
        with suppress(DamageError):
            repaired.extend(mend_objects(workspace, aside))
        repaired += mend_state(workspace, aside)
        repaired += mend_steps(workspace)
    folder = aside.folder.relative_to(layout.root).as_posix() if aside.folder.exists() else None
    return Repair(**dict(verify(workspace)), repaired=repaired, aside=folder)


def _mend_journal(workspace: Workspace, aside: Aside) -> Iterator[str]:
    if not (journal := workspace.versions.journal).pending:
        return
    try:
        journal.intent()
    except DamageError:
        journal.abandon(aside)
        yield (
            "Gave up an interrupted change. If `tuner diff` shows a part of it in the working files, "
            "`tuner restore V` puts a whole version back."
        )


def _conflicted_copies(layout: Layout) -> Iterator[str]:
    """Yield a sentence for each such copy of a log or of the database."""
    for folder, stems in _SYNCED_FILES.items():
        suffix = ".db" if folder == ".tuner" else ".jsonl"
        for stem in stems:
            for path in sorted((layout.root / folder).glob(f"{stem}*{suffix}*")):
                added = path.name.removeprefix(stem).replace(suffix, "", 1)
                # Only in cases.jsonl could a name such as `cases-extra` be the user's own.
                is_plain_host = stem != "cases" and added.startswith("-") and path.name.endswith(suffix)
                if _CONFLICT_MARK.fullmatch(added) or is_plain_host:
                    yield f"A sync tool seems to have left {folder}/{path.name}, which tuner does not read. " + (
                        "Delete it, and keep .tuner/ out of the sync."
                        if folder == ".tuner"
                        else f"Add the lines that only it has to {stem}{suffix}, and delete it."
                    )
