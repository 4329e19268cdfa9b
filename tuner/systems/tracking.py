"""Which files belong to a system: those under its roots, less litter.

A root is a path, a glob, or the place of a prompt inside a file. One that begins with `!` takes paths out.
"""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import translate
from functools import cache, lru_cache
from pathlib import Path

from tuner.core.layout import SETTINGS_FILES
from tuner.core.paths import composed
from tuner.core.places import file_of, is_place
from tuner.storage.durable import TEMP_SUFFIX

_LITTER = (
    *(
        ".DS_Store",
        "._*",
        ".AppleDouble",
        "__MACOSX",
        "Icon\r",
        "Thumbs.db",
        "ehthumbs.db",
        "desktop.ini",
        ".directory",
    ),
    *("*:Zone.Identifier", "*~", "~$*", ".~lock.*#", ".*.sw[a-p]", ".#*", "#*#", ".nfs*", f"*{TEMP_SUFFIX}"),
    *("__pycache__", "*.pyc", ".ipynb_checkpoints", ".*_cache", ".git", ".tuner", ".venv", "node_modules"),
    *(".env", ".env.*", ".hg", ".jj", ".svn"),
)
is_litter = re.compile("|".join(map(translate, _LITTER)), re.IGNORECASE).match
_RESERVED = ("dataset", "systems", *SETTINGS_FILES)
_WILD = re.compile(r"[*?]")
_NOT_A_NAME = re.compile(r"^[A-Za-z]:/|[\\\0\ud800-\udc7f\udd00-\udfff]|[^/]{256}")
_UNHEEDED = re.compile(r"[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]|[. ]*(?::.*)?\Z", re.DOTALL)
"""What macOS or Windows passes over in a name."""
_SHORT_NAME = re.compile(r"(?:git|tuner|env|venv)~\d(?:\.ya?m)?")
"""Windows' second name for `.git`, `tuner.yaml` and the like."""
_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


def root_problem(root: str) -> str | None:
    """Say why `root` cannot be tracked, if it cannot."""
    parts = file_of(root).split("/")
    if is_place(root) and _WILD.search(root):
        return "names a prompt inside a file, which takes no wildcard"
    if not _is_plain(root):
        return "lies outside the project's folder" if root != "." else "is the whole project"
    if _is_reserved(parts[0]) or any(_is_barred(part) for part in parts if not _WILD.search(part)):
        return "is never part of a system"
    return None


def covers(roots: Sequence[str], path: str) -> bool:
    parts = file_of(path).split("/")
    if not _is_plain(path) or _is_reserved(parts[0]) or any(map(_is_barred, parts)):
        return False
    if is_place(path):
        return composed(path) in map(composed, roots)
    matching = [root for root in roots if _pattern(root.removeprefix("!")).match(composed(path))]
    return bool(matching) and not any(root.startswith("!") for root in matching)


def union(first: Sequence[str], second: Sequence[str]) -> list[str]:
    """Return roots that cover all that either of these covers."""
    both = dict.fromkeys([*first, *second])
    return [root for root in both if not root.startswith("!") or (root in first and root in second)]


def tracked_places(roots: Sequence[str]) -> list[str]:
    """List the prompts inside files. A file that is tracked whole has none of its own."""
    return [root for root in roots if is_place(root) and not root_problem(root) and not covers(roots, file_of(root))]


def tracked_files(folder: Path, roots: Sequence[str]) -> list[str]:
    sound = [root for root in roots if not root_problem(root)]  # Those of a row or an index may come from anywhere.
    typed = {start_of(root) for root in sound if not is_place(root) and not root.startswith("!")}
    starts = {start for path in typed for start in _spellings(folder, path) or [path]}
    return sorted({path for start in starts for path in _walk(folder, start, ()) if covers(roots, path)})


def start_of(root: str) -> str:
    """Return the file or folder that holds all that a root covers."""
    return _WILD.split(root)[0].rpartition("/")[0] if _WILD.search(root) else root


def is_in_environment(folder: Path, path: str) -> bool:
    """Tell whether a path lies in a Python environment, where a new file may run with the next command."""
    return any(_is_environment(folder / above) for above in Path(path).parents[:-1])


def _is_environment(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in _ENVIRONMENT)


def _is_plain(path: str) -> bool:
    return not (_NOT_A_NAME.search(path) or {"", ".", ".."} & set(path.split("/")))


def _is_reserved(name: str) -> bool:
    return _bare(name) in _RESERVED


@lru_cache(maxsize=4096)
def _is_barred(name: str) -> bool:
    return bool(is_litter(name) or is_litter(bare := _bare(name)) or _SHORT_NAME.fullmatch(bare))


@lru_cache(maxsize=4096)
def _bare(name: str) -> str:
    """Reduce a name to what is the same for all names that some file system takes for one file."""
    return _UNHEEDED.sub("", name).casefold()


def _spellings(folder: Path, path: str) -> list[str]:
    """List the paths on the disk that differ from this one at most in how accents are composed."""
    if path.isascii():
        return [path]
    parent, _, name = path.rpartition("/")
    places = [above for above in _spellings(folder, parent) if (folder / above).is_dir()]
    entries = ((above, entry.name) for above in places for entry in os.scandir(folder / above))
    return [f"{above}/{entry}".lstrip("/") for above, entry in entries if composed(entry) == composed(name)]


@cache
def _pattern(root: str) -> re.Pattern[str]:
    wild = {"**/": "(?:.+/)?", "**": ".+", "*": "[^/]*", "?": "[^/]"}
    pieces = re.split(r"(\*\*/|\*\*|\*|\?)", composed(root))
    return re.compile("".join(wild.get(piece) or re.escape(piece) for piece in pieces) + r"(?:/|\Z)", re.DOTALL)


def _walk(folder: Path, relative: str, above: tuple[Path, ...]) -> Iterator[str]:
    path = folder / relative
    if path.is_file():
        yield relative
    elif path.is_dir() and (real := path.resolve()) not in above:
        # A link to the project's folder, or to one above it, would take in the versions themselves, or the whole disk.
        if relative and (_is_environment(path) or (path.is_symlink() and folder.resolve().is_relative_to(real))):
            return
        for entry in os.scandir(path):
            if not is_litter(entry.name) and (relative or entry.name not in _RESERVED):
                yield from _walk(folder, f"{relative}/{entry.name}".lstrip("/"), (*above, real))
