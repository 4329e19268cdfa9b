"""Which files belong to a system: those under its roots, less litter. A root is a path or a glob."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import translate
from functools import cache
from pathlib import Path

from tuner.core.layout import SETTINGS_FILES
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
    *(".env", ".env.*"),
)
is_litter = re.compile("|".join(map(translate, _LITTER)), re.IGNORECASE).match
_RESERVED = ("dataset", "systems", *SETTINGS_FILES)
_WILD = re.compile(r"[*?]")


def root_problem(root: str) -> str | None:
    """Why `root` cannot be tracked, if it cannot."""
    parts = root.split("/")
    if not _is_plain(root):
        return "lies outside the project's folder" if root != "." else "is the whole project"
    if parts[0].lower() in _RESERVED or any(is_litter(part) for part in parts if not _WILD.search(part)):
        return "is never part of a system"
    return None


def covers(roots: Sequence[str], path: str) -> bool:
    parts = path.split("/")
    if not _is_plain(path) or parts[0].lower() in _RESERVED or any(map(is_litter, parts)):
        return False
    return any(_pattern(root).match(path) for root in roots)


def tracked_files(folder: Path, roots: Sequence[str]) -> list[str]:
    starts = {_WILD.split(root)[0].rpartition("/")[0] if _WILD.search(root) else root for root in roots}
    return sorted({path for start in starts for path in _walk(folder, start, ()) if covers(roots, path)})


def _is_plain(path: str) -> bool:
    return not (re.match(r"[A-Za-z]:[/\\]", path) or "\\" in path or {"", ".", ".."} & set(path.split("/")))


@cache
def _pattern(root: str) -> re.Pattern[str]:
    wild = {"**/": "(?:.+/)?", "**": ".+", "*": "[^/]*", "?": "[^/]"}
    pieces = re.split(r"(\*\*/|\*\*|\*|\?)", root)
    return re.compile("".join(wild.get(piece) or re.escape(piece) for piece in pieces) + r"(?:/|\Z)", re.DOTALL)


def _walk(folder: Path, relative: str, above: tuple[Path, ...]) -> Iterator[str]:
    path = folder / relative
    if path.is_file():
        yield relative
    elif path.is_dir() and (real := path.resolve()) not in above:
        for entry in os.scandir(path):
            if not is_litter(entry.name) and (relative or entry.name not in _RESERVED):
                yield from _walk(folder, f"{relative}/{entry.name}".lstrip("/"), (*above, real))
