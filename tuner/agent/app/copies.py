"""The copy of the application that a try runs on, and the code that it rests on beyond that copy."""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from tuner.agent.try_state import files_in, lay_out, read_texts
from tuner.core.config.programs import App, words
from tuner.core.errors import InputError
from tuner.core.hashing import digest
from tuner.core.layout import SETTINGS_FILES, SYSTEM_ROOTS
from tuner.core.system import System
from tuner.core.usercode import add_command, add_entry
from tuner.core.usercode.loading import drop_old_bytecode
from tuner.core.usercode.packages import search_path
from tuner.core.usercode.search import Code, Search, content_hash
from tuner.systems.prompts import Prompts
from tuner.systems.secrets import left_out
from tuner.systems.tracking import covers, tracked_files

MAX_FILES = 10_000
MAX_BYTES = 200 << 20

# The data set holds the answers, so the application is not given it.
_TUNERS_OWN = (".tuner", "dataset", "systems", *SETTINGS_FILES)
_LITTER = (".git", ".hg", "__pycache__", ".*_cache", ".tox", ".DS_Store", "*.tuner-tmp")
_LOGS = (".log", ".out")


@dataclass(frozen=True)
class Sources:
    """The application's files that no version holds."""

    root: Path
    copied: Sequence[str]
    linked: Sequence[str]

    @classmethod
    def find(cls, root: Path, app: App, track: Sequence[str]) -> "Sources":
        copied, linked, size = [], [], 0
        roots = [*SYSTEM_ROOTS, *track]
        unversioned = left_out(root, roots, tracked_files(root, roots))
        for path, shared in _walk(root, "", app, roots, unversioned):
            if shared:
                linked.append(path)
                continue
            copied.append(path)
            size += (root / path).stat().st_size
            if len(copied) > MAX_FILES or size > MAX_BYTES:
                raise InputError(
                    f"The application is too large to copy for each case: it has over {MAX_FILES:,} files or "
                    f"{MAX_BYTES >> 20} MB (reached at {path}).",
                    "Name large paths under `app.link` to share them, or under `app.ignore` to leave them out.",
                )
        return cls(root, copied, linked)

    def fingerprint(self, system: System) -> str:
        """Hash the copied files, less the system's prompts, logs, and `.env`, whose keys differ between machines."""
        paths = (path for path in self.copied if not path.endswith(_LOGS) and path != ".env")
        around = Prompts(self.root).surroundings(system.files)
        return digest({path: content_hash(self.root / path) for path in paths} | around)

    def copy_to(self, folder: Path, over: Mapping[str, bytes]) -> None:
        """Make a copy with these files laid over it. A prompt that lies inside a file is written into that."""
        over = Prompts(self.root).written_in(over)
        for path in [*self.copied, *self.linked]:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
        for path in self.copied:
            try:
                shutil.copy(self.root / path, folder / path)
            except FileNotFoundError:  # An editor's or a logger's file, gone since it was listed.
                continue
        for path in over:
            (folder / path).unlink(missing_ok=True)
            if link := next((link for link in self.linked if f"{path}/".startswith(f"{link}/")), None):
                raise InputError(
                    f"tuner cannot write {path} into a copy, because {link} is shared with the original.",
                    "Move the file out of that folder, or take the folder out of `app.link`.",
                )
        lay_out(folder, over)
        for path in (path for path in over if os.access(self.root / path, os.X_OK)):
            (folder / path).chmod(0o700)
        for path in self.linked:
            (folder / path).symlink_to(self.root / path, target_is_directory=(self.root / path).is_dir())


def stamps(folder: Path) -> dict[str, tuple[int, int]]:
    return {path: (stat.st_mtime_ns, stat.st_size) for path in files_in(folder) if (stat := (folder / path).stat())}


def written(folder: Path, before: Mapping[str, tuple[int, int]], also: Sequence[str]) -> dict[str, str]:
    """Read the files that the application made or changed, and those of `also` that are still there."""
    changed = [path for path, stamp in stamps(folder).items() if before.get(path) != stamp or path in also]
    return read_texts(folder, [path for path in changed if "__pycache__" not in path])


def _walk(
    root: Path, folder: str, app: App, roots: Sequence[str], unversioned: Collection[str]
) -> Iterator[tuple[str, bool]]:
    for name in sorted(entry.name for entry in os.scandir(root / folder)):
        path = f"{folder}/{name}" if folder else name
        place = root / path
        unwanted = any(fnmatch(name, glob) or fnmatch(path, glob.rstrip("/")) for glob in [*_LITTER, *app.ignore])
        if path in app.link:
            yield path, True
        elif unwanted or path in _TUNERS_OWN:
            continue
        elif name == "node_modules" or (place.is_dir() and (place / "pyvenv.cfg").is_file()):
            yield path, True
        elif place.is_dir() and place.is_symlink() and not any(r.startswith(f"{path}/") for r in roots):
            if not covers(roots, path) or any(f"{other}/".startswith(f"{path}/") for other in unversioned):
                yield path, True
        elif place.is_dir():
            yield from _walk(root, path, app, roots, unversioned)
        elif place.is_file() and (path in unversioned or not covers(roots, path)):
            yield path, False


def app_code(system: System, sources: Sources, program: str) -> Code:
    """Follow the application's imports. `program` is the one that starts it."""
    app, root = system.config.app, sources.root
    assert app
    environ = {**os.environ, **app.env}
    search = Search(root, system, environ=environ, proxied=app.proxy)
    given = [root / place for place in environ.get("PYTHONPATH", "").split(os.pathsep) if place]
    search.ahead += [*given, root, root / "src"]
    if app.python:
        where = app.python.rpartition(":")[0]
        search.ahead[:0] = [root, (root / where).parent] if where.endswith(".py") else [root]
        search.places += search_path(program, "")
        followed = add_entry(search, root, where)
    else:
        followed = add_command(search, root, [program, *words(app.command or "")[1:]], "")
    shares_data = any(not (root / path / "pyvenv.cfg").is_file() for path in sources.linked)
    code = search.finish(known=followed and not shares_data)
    drop_old_bytecode(code.sources)
    # `Sources.fingerprint` has these files, without the prompts that each kept version changes.
    code.held |= {root / path for path in Prompts(root).surroundings(system.files)}
    return code
