"""Carries out the small commands over versions: `log`, `diff`, `snapshot`, `restore` and `tag`."""

import re
from contextlib import suppress

from tuner.core.errors import InputError, TunerError
from tuner.core.events import Event
from tuner.core.record import Record
from tuner.core.system import System
from tuner.evaluation.reading import passed_if_mean
from tuner.levers.prose.editable import size_of_files
from tuner.loop.workspace import CANDIDATE, WORKING, Workspace
from tuner.project.outdated import Today
from tuner.systems.diff import Diff, diff
from tuner.systems.history import NUMBER, Version
from tuner.systems.tracking import covers

_TAG = re.compile(r"\w[\w.+/-]{0,63}")


class LoggedVersion(Version):
    """A version with its tags and scores."""

    tags: list[str]
    scores: dict[str, float]
    """By split. All versions are scored on the same cases and graders, or not at all."""
    outdated: list[str] = []
    """The splits whose cases or graders have changed since they were scored."""
    passed: dict[str, int]
    """By split, where the score is a mean of partial scores: how many cases passed."""
    sizes: dict[str, int]
    """By split, how many cases the score is of."""
    bytes: int | None = None
    """The size of its prompts and skills, if its files are on this machine."""


class Recorded(Record):
    """The version that a `snapshot` or a `restore` left in place."""

    version: str
    hash: str
    changed: bool
    """False if there was nothing to do."""
    restored: str | None = None
    previous: str | None = None
    """The version that was in place before."""


def log(workspace: Workspace) -> list[LoggedVersion]:
    """List the versions with their tags and scores, oldest first."""
    workspace.recover_if_idle()
    evidence = workspace.evidence()
    tags, yardsticks = evidence.tags, {split: evidence.yardstick(split) for split in ("train", "dev", "test", "all")}
    outdated = list(filter(Today(workspace, evidence).is_outdated, yardsticks))
    for name, ids in evidence.disputed_tags.items():
        workspace.emit(Event("warning", str(workspace.versions.history.dispute(name, ids))))
    logged, pass_at = [], _pass_at(workspace)
    for version in workspace.versions.history.versions:
        scores = {split: evidence.score(version.hash, cases) for split, cases in yardsticks.items()}
        passed = {split: passed_if_mean(evidence, version.hash, cases, pass_at) for split, cases in yardsticks.items()}
        logged.append(
            LoggedVersion(
                **dict(version),
                outdated=outdated,
                bytes=_size(workspace, version),
                tags=sorted(name for name, id in tags.items() if id == version.id),
                scores={split: score for split, score in scores.items() if score is not None},
                passed={split: number for split, number in passed.items() if number is not None},
                sizes={split: len(yardsticks[split]) for split, score in scores.items() if score is not None},
            )
        )
    return logged


def _size(workspace: Workspace, version: Version) -> int | None:
    with suppress(TunerError):
        return size_of_files(workspace.versions.system(version.hash))
    return None


def _pass_at(workspace: Workspace) -> float:
    try:
        return workspace.settings.pass_at
    except InputError:  # The history can be read while tuner.yaml is broken.
        return 1.0


def compare_files(workspace: Workspace, a: str | int | None, b: str | int | None) -> Diff:
    """Diff `a`, by default the latest version, against `b`, by default the working files."""
    workspace.recover_if_idle()
    head = workspace.versions.history.head
    if a is None and head is None:
        raise InputError("There is no version to compare with.", "`tuner snapshot` records the first.")
    first, before = workspace.resolve(head.version if a is None and head else a)
    second, after = workspace.resolve(b)
    names = first, WORKING if b is None else second
    return diff(names, before, after, workspace.evidence().outcomes, workspace.layout.root, workspace.roots)


def snapshot(workspace: Workspace, message: str) -> Recorded:
    with workspace.writing():
        before = workspace.versions.history.head
        head = workspace.versions.snapshot(workspace.roots, message, quiet=True)
        return Recorded(version=head.version, hash=head.hash, changed=before is None or head.id != before.id)


def restore(workspace: Workspace, name: str | int | None) -> Recorded:
    with workspace.writing():
        label, target = _to_restore(workspace, name)
        before = workspace.versions.snapshot(workspace.roots)
        if isinstance(target, System):
            head = _put_in_place(workspace, before, label, target)
        else:
            head, restored = workspace.versions.restore(target, workspace.roots)
            label = label or restored.version
        changed = head.id != before.id
        previous = workspace.versions.history.row(head.follows or "") if changed else None
        return Recorded(
            version=head.version,
            hash=head.hash,
            changed=changed,
            restored=label,
            previous=previous.version if previous else None,
        )


def _to_restore(workspace: Workspace, name: str | int | None) -> tuple[str, Version | System | None]:
    """Find the version of that name. A candidate comes with its label, and as its system if it never was a version."""
    if name is None or not CANDIDATE.fullmatch(str(name)):
        return "", None if name is None else workspace.version(name)
    label, system = workspace.resolve(name)
    if not CANDIDATE.fullmatch(label):  # It was the start of a hash.
        return "", workspace.version(name)
    return label, workspace.versions.history.holding(system.hash) or system


def _put_in_place(workspace: Workspace, head: Version, label: str, system: System) -> Version:
    """Make a candidate the next version, whatever the gate said. Files that were not tracked in its day stay."""
    versions, candidate = workspace.versions, workspace.runs.candidate(int(label[1:]))
    assert candidate
    roots = (versions.history.holding(candidate.parent) or head).roots
    others = {path: sha for path, sha in versions.system(head.hash).files.items() if not covers(roots, path)}
    system = System(others | dict(system.files), system.objects)
    if system.hash == head.hash:
        return head
    return versions.keep(
        head,
        system,
        lever="restore",
        candidate=label,
        cases=candidate.cases,
        message=f"{label}, by your choice: {candidate.summary}",
    )


def tag(workspace: Workspace, name: str, version: str | int | None) -> Version:
    if not _TAG.fullmatch(name) or looks_like_version(name):
        raise InputError(f"'{name}' cannot be a tag.", "Use a word, such as `prod`, that does not look like a version.")
    if version is None:
        with workspace.writing():
            target = workspace.versions.snapshot(workspace.roots)
    else:
        target = workspace.version(version)
    evidence = workspace.evidence()
    evidence.tag(name, target.id)
    evidence.accept(target.hash)
    return target


def untag(workspace: Workspace, name: str) -> Version:
    evidence = workspace.evidence()
    if not (id := evidence.tags.get(name) or next(filter(None, evidence.disputed_tags.get(name, [])), None)):
        raise InputError(f"There is no tag '{name}'.", "`tuner log` shows the tags.")
    target = workspace.versions.history.find(name, {name: id})
    evidence.tag(name, None)
    return target


def looks_like_version(name: str) -> bool:
    """Say whether a name could be that of a version, a candidate or the working files, and so is no tag."""
    return bool(
        NUMBER.fullmatch(name) or CANDIDATE.fullmatch(name) or re.fullmatch(f"[0-9a-f]{{8,64}}|{WORKING}", name)
    )
