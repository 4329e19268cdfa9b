"""Recording the working files as versions, and putting versions in their place.

Whatever adds a row needs the writer's lock.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tuner.core.errors import InputError, TunerError
from tuner.core.events import Event, Listener
from tuner.core.hashing import hash_bytes, hash_file
from tuner.core.layout import Layout
from tuner.core.places import file_of, is_place
from tuner.core.system import System
from tuner.core.text import some
from tuner.storage.aside import Aside
from tuner.storage.journal import FileChange, Intent, Journal
from tuner.storage.logs import append_rows
from tuner.storage.objects import LARGE, MISSING_HINT, ObjectStore
from tuner.systems.bounds import is_sound, parse_manifest, require_inside, require_unlinked
from tuner.systems.evidence import Evidence
from tuner.systems.gitfiles import GitIgnore, head_commit, keep_from_git, keep_line_ends, write_git_files
from tuner.systems.history import History, Origin, Version
from tuner.systems.keys import refuse_keys
from tuner.systems.prompts import Prompts
from tuner.systems.secrets import OUTSIDE, SECRET_LINK, named_files, reader, secrets_in, without_secrets
from tuner.systems.tracking import covers, union
from tuner.systems.working import Scan, scan


class VersionStore:
    """Records, keeps and restores the versions of one project."""

    def __init__(self, layout: Layout, emit: Listener) -> None:
        self.layout = layout
        self.log = layout.systems / "systems.jsonl"
        self.objects = ObjectStore(layout.systems / "objects")
        self.drafts = ObjectStore(layout.local / "candidates", fallback=self.objects)
        """Where candidates and unsaved edits lie. Only what becomes a version moves to `objects`."""
        self.journal = Journal(layout.root, layout.local / "journal", self.log, self.objects, Prompts(layout.root))
        self._emit = emit
        self._read: tuple[tuple[int, int], History] | None = None
        self._systems: dict[str, System] = {}
        self._told: set[str] = set()

    @property
    def history(self) -> History:
        status = self.log.stat() if self.log.exists() else None
        mark = (status.st_size, status.st_mtime_ns) if status else (0, 0)
        if self._read is None or self._read[0] != mark:
            self._read = mark, History(self.log)
        return self._read[1]

    def system(self, hash: str) -> System:
        if hash not in self._systems:
            self._systems[hash] = System(parse_manifest(hash, self.drafts.read(hash)), self.drafts)
        return self._systems[hash]

    def working(self, roots: Sequence[str]) -> System:
        """Return the working files as a system, without recording a version."""
        found = scan(self.layout, roots)
        self._store(found, self.drafts)
        return System(found.files, self.drafts)

    def exposed(self) -> dict[str, tuple[str, str, str]]:
        """Return the objects that were recorded and hold secrets, each with its first version, path and the reason."""
        found: dict[str, tuple[str, str, str]] = {}
        for version in self.history.versions:
            with suppress(TunerError):  # Its list of files may not be on this machine.
                system = self.system(version.hash)
                for path, why in secrets_in(self.layout.root, version.roots, system).items():
                    found.setdefault(system.files[path], (version.version, path, why))
        return found

    def recover(self) -> None:
        if self.journal.pending and not is_sound(self.layout.root, self.journal.intent()):
            self.journal.abandon(aside := Aside(self.layout.root, self.layout.damaged))
            text = "An interrupted change would have written outside the tracked paths, so tuner skipped it."
            self._emit(Event("warning", f"{text} Its journal is now in {aside.folder}."))
        elif self.journal.pending:
            self._emit(Event("notice", "Finishing an interrupted change."))
            self._report_edits(self.journal.recover())

    def snapshot(self, roots: Sequence[str], message: str = "", *, quiet: bool = False) -> Version:
        """Return the version that the working files are, recording it now if they changed."""
        return self._record(scan(self.layout, roots), message, quiet=quiet)

    def keep(self, parent: Version, system: System, **details: Any) -> Version:
        """Put a candidate in place of its parent, which is the head."""
        require_inside(self.layout.root, parent.roots, system.files, "The candidate")
        self._keep_from_git(Scan(parent.roots, dict(system.files), []))
        for sha in system.files.values():
            self.objects.put_file(system.objects.path(sha), sha)
        executable = [path for path in parent.executable if path in system.files]
        before = Scan(parent.roots, dict(self.system(parent.hash).files), parent.executable)
        return self._move(before, Scan(parent.roots, dict(system.files), executable), "apply", **details)

    def restore(self, target: Version | None, roots: Sequence[str]) -> tuple[Version, Version]:
        """Put back `target`, or else the parent of what is in place. Return the new head and that version."""
        head = self.snapshot(roots)
        target = target or self._before_last_change(head)
        if target is None:
            last = self.history.latest_name(head.parent or "")
            undo = f"`tuner restore {last}` undoes the last restore. " if last else ""
            raise InputError("There is no earlier version to go back to.", f"{undo}`tuner log` lists the versions.")
        require_inside(self.layout.root, target.roots, self.system(target.hash).files, target.version)
        system, target_roots = self._at_present_places(target)
        # The version may cover files that are no longer tracked, and those must be recorded before they are replaced.
        before = scan(self.layout, union(roots, target_roots))
        wanted, passed_over = self._restorable(target, system, target_roots, before)
        for path, sha in wanted.files.items():
            if before.files.get(path) != sha and not self.objects.intact(sha):
                raise self._unrestorable(target, path, sha)
        outside = {path: sha for path, sha in before.files.items() if not covers(target_roots, path)}
        outside |= {path: sha for path, sha in before.files.items() if path in passed_over}
        executable = sorted({*target.executable} & wanted.files.keys() | {*before.executable} & outside.keys())
        after = Scan(before.roots, outside | dict(wanted.files), executable)
        moved = sorted({path for path, _ in before.files.items() ^ after.files.items()})
        require_inside(self.layout.root, before.roots, moved, target.version)
        head = self._record(before, "")
        if (after.files, after.executable) != (before.files, before.executable):
            head = self._move(before, after, "restore", restores=target.id, message=f"back to {target.version}")
        if passed_over:
            self._emit(Event("warning", f"Not restored, because it's left out of versions: {_listed(passed_over)}."))
        if gone := [root for root in target.roots if is_place(root) and not Prompts(self.layout.root).present(root)]:
            self._emit(Event("warning", f"Not restored, because your code no longer has it: {some(gone)}."))
        if beyond := [path for path in moved if not covers(roots, path)]:
            text = f"{target.version} tracked more than tuner.yaml does now, so this also changed {some(beyond)}."
            self._emit(Event("warning", f"{text} `tuner restore {self.history.name(before.hash)}` undoes that."))
        return head, target

    def _at_present_places(self, target: Version) -> tuple[System, list[str]]:
        """Return a version and its roots, with each prompt at the place that it has now, and without those gone."""
        system, prompts = self.system(target.hash), Prompts(self.layout.root)
        now = {root: prompts.present(root) if is_place(root) else root for root in target.roots}
        files = {place: sha for path, sha in system.files.items() if (place := now.get(path, path))}
        return System(files, system.objects), list(filter(None, now.values()))

    def _restorable(
        self, target: Version, system: System, roots: Sequence[str], before: Scan
    ) -> tuple[System, dict[str, str]]:
        """Return a version less its secrets and less what would replace a secret, and those paths with the reasons."""
        root = self.layout.root
        wanted, passed_over = without_secrets(root, roots, system)
        taken = {path: why for path, why in before.left_out.items() if path in wanted.files}
        differing = [path for path in taken if hash_file(root / path) != wanted.files[path]]
        require_unlinked(root, differing)
        named = named_files(wanted.files, lambda path, _: wanted.read(path)) if taken else set()
        for path in filter(named.__contains__, differing):
            cause = f"{target.version} would replace {path}, which is {taken[path]} and in no version."
            raise TunerError(cause, "Nothing changed. Move it, then run the command again.")
        passed_over |= {path: why for path, why in taken.items() if path not in named}
        return wanted.changed(dict.fromkeys(passed_over)), passed_over

    def _before_last_change(self, head: Version) -> Version | None:
        """Return the version to undo to. One that differs only in what is tracked would undo nothing."""
        earlier = self.history.parent_of_content(head)
        while earlier and self._is_in_place(earlier):
            earlier = self.history.parent_of_content(earlier)
        return earlier

    def _is_in_place(self, version: Version) -> bool:
        system, roots = self._at_present_places(version)
        found, files = scan(self.layout, roots), system.files
        is_same = found.files == {path: sha for path, sha in files.items() if path not in found.left_out}
        return is_same and found.executable == [path for path in version.executable if path in found.files]

    def _unrestorable(self, target: Version, path: str, sha: str) -> TunerError:
        if sha in Evidence(self.layout).purged:
            cause = f"{target.version} cannot be restored: its {path} held a case that was purged."
            return TunerError(cause, "Nothing changed. `tuner log` lists the other versions.")
        return TunerError(
            f"{target.version} needs object {sha} for {path}, which is missing or damaged. Nothing changed.",
            MISSING_HINT,
        )

    def _record(self, found: Scan, message: str, *, quiet: bool = False) -> Version:
        self._store(found, self.objects)
        if untold := {path: why for path, why in found.left_out.items() if path not in self._told}:
            self._told.update(untold)
            self._emit(Event("warning", f"Left out of versions: {_listed(untold)}."))
        head = self.history.head
        if head and head.hash == found.hash and all(covers(head.roots, path) for path in found.files):
            return head
        if head is None:
            write_git_files(self.layout.root, found.roots)
        else:
            keep_line_ends(self.layout.root, [root for root in found.roots if root not in head.roots])
            message = message or self._describe(head, found)
        self._keep_from_git(found)
        version = self._row(found, "external" if head else "start", message=message)
        append_rows(self.log, [version.compact()])
        if head and not quiet:
            self._emit(Event("version", f"Recorded your edits as {version.version}.", version.compact()))
        return version

    def _store(self, found: Scan, objects: ObjectStore) -> None:
        new = [path for path, sha in found.files.items() if not objects.find(sha)]
        root, read = self.layout.root, reader(self.layout.root)
        if links := [path for path, why in found.left_out.items() if why in (OUTSIDE, SECRET_LINK)]:
            needed = {*found.roots, *named_files([*found.files, *links], read)}
            for path in filter(needed.__contains__, links):
                cause = f"{path} is {found.left_out[path]}, so the system cannot be recorded."
                raise InputError(cause, "Replace the link with a copy of its target.")
        refuse_keys(root, {path: found.texts.get(path) or read(path, LARGE) for path in new})
        for path in new:
            if path in found.texts:
                objects.put(found.texts[path])
            else:
                objects.put_file(root / path, found.files[path])
        objects.put(System(found.files, objects).manifest)

    def _keep_from_git(self, found: Scan) -> None:
        """Keep git from getting, by way of systems/, a prompt that it ignores or a secret in an earlier version."""
        ignore, head = GitIgnore(self.layout.root), self.history.head
        if ignore.ignores("systems/objects/00/00"):
            return
        shown = (path for path in found.files if path.startswith("adapters/") or not ignore.ignores(file_of(path)))
        public = {found.files[path] for path in shown}
        private = set(found.files.values())
        with suppress(TunerError):
            if head and secrets_in(self.layout.root, head.roots, self.system(head.hash)):
                private.update(exposed := self.exposed())
                public.difference_update(exposed)
        keep_from_git(self.objects.folder, private, public)

    def _move(self, before: Scan, after: Scan, origin: Origin, **details: Any) -> Version:
        changes, prompts = [], Prompts(self.layout.root)
        for path in sorted(before.files.keys() | after.files.keys()):
            old, new, runs = before.files.get(path), after.files.get(path), path in after.executable
            if is_place(path) and new not in (old, None):
                # It raises now, while nothing has changed, if the text does not fit the code.
                prompts.written(path, self.objects.read(new or ""))
                old = old or hash_bytes(prompts.read(path))
            if (old != new or runs != (path in before.executable)) and not self._follows(path, after):
                changes.append(FileChange(path=path, before=old, after=new, executable=runs))
            if old not in (new, None) and (self.layout.root / path).is_file() and not self.objects.intact(old):
                # The working file is the last good copy, so it mends the object before it goes.
                self.objects.put_file(self.layout.root / path, old, mend=True)
        require_unlinked(self.layout.root, (change.path for change in changes))
        self.objects.put(System(after.files, self.objects).manifest)
        version = self._row(after, origin, **details)
        self._report_edits(self.journal.commit(Intent(changes=changes, row=version.compact(), follows=version.follows)))
        return version

    def _follows(self, path: str, after: Scan) -> bool:
        """Tell whether `path` is a link to another tracked file, through which it will get its new content."""
        file, root = self.layout.root / path, self.layout.root.resolve()
        if path not in after.files or not (real := file.resolve()).is_relative_to(root):
            return False
        target = real.relative_to(root).as_posix()
        return target != path and after.files.get(target) == after.files[path]

    def _row(self, found: Scan, origin: Origin, **details: Any) -> Version:
        commit = head_commit(self.layout.root)
        return self.history.next(
            found.hash, origin, roots=list(found.roots), executable=found.executable, commit=commit, **details
        )

    def _describe(self, head: Version, found: Scan) -> str:
        if not self.drafts.find(head.hash):
            return ""
        old = self.system(head.hash).files
        paths = sorted(path for path in old.keys() | found.files.keys() if old.get(path) != found.files.get(path))
        changes = {"edited": [path for path in paths if path not in found.left_out]}
        changes["left out"] = [path for path in paths if path in found.left_out]
        return "; ".join(f"{verb} {some(names, 3)}" for verb, names in changes.items() if names)

    def _report_edits(self, paths: Sequence[str]) -> None:
        for path in paths:
            self._emit(Event("warning", f"{path} was edited in the meantime, so tuner keeps your edit as a version."))


def _listed(reasons: dict[str, str]) -> str:
    return some([f"{path} ({why})" for path, why in sorted(reasons.items())], 5)
