"""Reads and writes git's own files without running git, which would also run what a repository's settings name.

The first version writes them, even with no repository.
"""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from tuner.core.layout import SYSTEM_ROOTS
from tuner.core.paths import composed
from tuner.core.places import is_place
from tuner.core.text import decode
from tuner.storage import durable

_IGNORED = [".tuner/", ".env", "/systems/objects/large/", f"*{durable.TEMP_SUFFIX}"]
_HASHED = ["agents.y*ml", "agents/**", "adapters/**", "systems/objects/**"]
_LOGS = ["systems/*.jsonl", "dataset/*.jsonl"]
_EXCLUDES_FILE = re.compile(r'^\s*excludesfile\s*=\s*"?([^"\n]+?)"?\s*$', re.IGNORECASE | re.MULTILINE)


def top_of(root: Path) -> Path:
    """Return the top folder of the repository that holds `root`, or else `root`."""
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)


def _git_folders(top: Path) -> tuple[Path, Path]:
    """Return git's folder for this worktree, and the one that all worktrees share."""
    own = top / (_text_of(top / ".git").removeprefix("gitdir:").strip() or ".git")
    return own, own / _text_of(own / "commondir").strip()


def head_commit(root: Path) -> str | None:
    """Return the commit that is checked out, whether the repository uses SHA-1 or SHA-256."""
    own, shared = _git_folders(top_of(root))
    head = _text_of(own / "HEAD").strip()
    if head.startswith("ref: refs/"):
        ref = head.removeprefix("ref: ")
        packed = (line.split()[0] for line in _text_of(shared / "packed-refs").split("\n") if line.endswith(f" {ref}"))
        head = _text_of(shared / ref).strip() or next(packed, "")
    return head if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", head) else None


def _text_of(file: Path) -> str:
    with suppress(OSError, ValueError):
        return file.read_bytes().decode("utf-8-sig", "replace") if file.is_file() else ""
    return ""


def write_git_files(root: Path, roots: Sequence[str]) -> None:
    _add_lines(root / ".gitignore", _IGNORED)
    _add_lines(root / ".gitattributes", [*_unconverted(_HASHED), *(f"/{log} -text merge=union" for log in _LOGS)])
    keep_line_ends(root, roots)


def keep_line_ends(root: Path, roots: Sequence[str]) -> None:
    """Keep git from converting the line ends of what `track:` names, which would make another version."""
    whole = (path for path in roots if path not in SYSTEM_ROOTS and not is_place(path) and not path.startswith("!"))
    tracked = [pattern for path in whole for pattern in (path, f"{path}/**")]
    _add_lines(root / ".gitattributes", _unconverted(tracked))


def keep_from_git(objects: Path, private: Iterable[str], public: Iterable[str]) -> None:
    """Have git ignore the objects `private` on this machine, and no longer those that are `public`."""
    file = objects / ".gitignore"
    before = set(decode(file.read_bytes()).split()) - {"/.gitignore"} if file.is_file() else set()
    after = (before | set(map(_object, private))) - set(map(_object, public))
    if after != before:
        durable.write_atomic(file, "\n".join(["/.gitignore", *sorted(after), ""]).encode())


def _object(sha: str) -> str:
    return f"/{sha[:2]}/{sha[2:]}"


def _unconverted(patterns: Sequence[str]) -> list[str]:
    """Return `-text` lines, with accents in both forms as git compares bytes, and `?` for a space."""
    spelt = dict.fromkeys(normalize(form, pattern) for pattern in patterns for form in ("NFC", "NFD"))
    return ["/" + re.sub(r"\s", "?", pattern, flags=re.ASCII).replace("[", "\\[") + " -text" for pattern in spelt]


def _add_lines(file: Path, lines: Sequence[str]) -> None:
    if file.is_symlink():  # git does not follow it either.
        return
    present = decode(file.read_bytes()).splitlines() if file.exists() else []
    if missing := [line.encode(errors="replace") for line in lines if line not in present]:
        durable.append_lines(file, missing)


class GitIgnore:
    """The ignore rules that hold in a project's folder, also before it is in a repository."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._top = top_of(root)
        self._read: dict[Path, list[_Rule]] = {}
        self._verdicts: dict[tuple[Path, bool, str], bool] = {}

    def ignores(self, path: str, within: str = "") -> bool:
        """Tell whether git ignores a file. Rules that ignore all of `within`, where it lies, are passed over."""
        return self._ignores(self._root / path, False, within)

    def _ignores(self, place: Path, is_folder: bool, within: str) -> bool:
        if place == self._top:
            return False
        if (key := (place, is_folder, within)) not in self._verdicts:
            self._verdicts[key] = self._ignores(place.parent, True, within) or self._matches(place, is_folder, within)
        return self._verdicts[key]

    def _matches(self, place: Path, is_folder: bool, within: str) -> bool:
        """Tell whether a rule ignores this very place. The nearest file that has a rule for it decides."""
        whole = self._root / within
        for folder in place.parents[: len(place.parts) - len(self._top.parts)]:
            names = _names(place, folder)
            for rule in self._rules(folder):
                if not rule.matches(names, is_folder):
                    continue
                spared = _names(whole, folder) if within and folder in whole.parents else []
                if not any(rule.matches(spared[: n + 1], True) for n in range(len(spared))):
                    return rule.ignores
        return False

    def _rules(self, folder: Path) -> list["_Rule"]:
        """Return a folder's rules, the strongest first."""
        if folder not in self._read:
            files = [folder / ".gitignore", *(_repository_rules(folder) if folder == self._top else ())]
            lines = (line for file in files for line in reversed(composed(_text_of(file)).splitlines()))
            self._read[folder] = [_Rule.of(line) for line in lines if line.strip() and not line.startswith("#")]
        return self._read[folder]


class _Rule(NamedTuple):
    """A line of a .gitignore. pathspec also matches what lies below a match, and so misreads `!`."""

    globs: list[str]
    only_folders: bool
    ignores: bool

    @classmethod
    def of(cls, line: str) -> "_Rule":
        pattern = re.sub(r"(?<!\\) +$", "", line).removeprefix("!").replace("[^", "[!")
        pattern = re.sub(r"\\(.)", lambda found: glob.escape(found[1]), pattern)
        globs = pattern.strip("/").split("/")
        globs = ["**", *globs] if "/" not in pattern.rstrip("/") else globs
        return cls([*globs, "*"] if globs[-1] == "**" else globs, pattern.endswith("/"), not line.startswith("!"))

    def matches(self, names: Sequence[str], is_folder: bool) -> bool:
        if (self.only_folders and not is_folder) or not fnmatchcase(names[-1], self.globs[-1]):
            return False
        reached = {0}
        for part in self.globs:
            if part == "**" and reached:
                reached = set(range(min(reached), len(names)))
            else:
                reached = {n + 1 for n in reached if n < len(names) and fnmatchcase(names[n], part)}
        return len(names) in reached


def _names(place: Path, folder: Path) -> list[str]:
    return [composed(name) for name in place.parts[len(folder.parts) :]]


def _repository_rules(top: Path) -> Iterator[Path]:
    """List the repository's own file of rules, and the user's."""
    if not (top / ".git").exists():
        return
    _, folder = _git_folders(top)
    yield folder / "info/exclude"
    user = Path(os.environ.get("XDG_CONFIG_HOME") or _expanded("~/.config"), "git")
    configs = (user / "config", _expanded("~/.gitconfig"), folder / "config")
    named = _EXCLUDES_FILE.findall("\n".join(map(_text_of, configs)))
    yield top / _expanded(named[-1]) if named else user / "ignore"


def _expanded(name: str) -> Path:
    with suppress(RuntimeError):  # There is no such home folder.
        return Path(name).expanduser()
    return Path(name)
