"""The files under tracked paths that no version holds: credentials, what git ignores, and links that leave the project.

A file that `agents.yaml` gives to the model is held even if git ignores it, since the system cannot run without it.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from fnmatch import translate
from functools import cache
from pathlib import Path, PurePosixPath
from posixpath import normpath

from tuner.core.adapters import CONFIG, WEIGHTS
from tuner.core.config.document import Document
from tuner.core.errors import TunerError
from tuner.core.layout import AGENTS_FILES
from tuner.core.paths import composed
from tuner.core.places import file_of, is_place
from tuner.core.system import System
from tuner.core.text import decode
from tuner.storage.objects import LARGE
from tuner.systems.gitfiles import GitIgnore
from tuner.systems.keys import find_keys, is_key_name, is_lone_key, keys_in_settings
from tuner.systems.tracking import covers, start_of

CREDENTIALS, IGNORED, OUTSIDE = "a credentials file", "ignored by git", "a link that leaves the project"
SECRET_LINK = "a link to a file that no version may hold"

_SETTINGS = ("", ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".properties", ".xml")
_NAMES = (
    *("*.env", ".envrc", "*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.ppk", "*.kdbx", "*.tfvars"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "[._]netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd"),
    *(".git-credentials", "kubeconfig", "token.json", "token.pickle", "auth.json", "client_secret*.json"),
    *("service*account*.json", ".token", "api*key.txt", "api*keys.txt"),
    *(
        f"{start}{stem}{suffix}"
        for start in ("", "*[._-]")
        for stem in ("credentials", "secrets", "creds")
        for suffix in _SETTINGS
    ),
)
_is_secret_name = re.compile("|".join(map(translate, _NAMES)), re.IGNORECASE).match
_SECRET_FOLDERS = {".ssh", ".aws", ".gnupg", ".kube", ".secrets"}
_LONGEST_CREDENTIALS = 16_000
_NAMING = ("prompt", "file", "labels", "into")
_SKILL = re.compile(r"agents/skills/(?:[^/]+|[^/]+/skill)\.md", re.IGNORECASE)

Read = Callable[[str, int], bytes]
"""Gives a file's bytes, or none if it has more than so many."""


def left_out(root: Path, roots: Sequence[str], paths: Collection[str], read: Read | None = None) -> dict[str, str]:
    """Return those of `paths` that no version may hold, each with the reason. `read` stands in for the disk."""
    ignore, on_this_disk, real_root = GitIgnore(root), read is None, root.resolve()
    read = read or reader(root)
    named = cache(lambda: named_files(paths, read))

    def reason(path: str) -> str:
        if is_place(path):  # Only the prompt's text is held, so a key elsewhere in its file does no harm.
            file = file_of(path)
            why = reason(file) if (root / file).resolve() != real_root / file or _is_named_as_secret(file) else ""
            return "" if why == IGNORED else why
        real = (root / path).resolve() if on_this_disk else real_root / path
        if not real.is_relative_to(real_root):
            return OUTSIDE
        target = real.relative_to(real_root).as_posix()
        if target != path and (not covers(["**"], target) or _is_named_as_secret(target)):
            return SECRET_LINK
        if (_is_named_as_secret(path) or _holds_credentials(path, read)) and path not in named():
            return CREDENTIALS
        start = max((start_of(entry) for entry in roots if covers([entry], path)), key=len, default="")
        ignored = any(ignore.ignores(name, start or AGENTS_FILES[0]) for name in {path, target})
        return IGNORED if ignored and not path.startswith("adapters/") and path not in named() else ""

    return {path: why for path in paths if (why := reason(path))}


def named_files(paths: Collection[str], read: Read) -> set[str]:
    """Return those of `paths` that the system cannot run without: `agents.yaml`, and what that gives to the model."""
    settings: list[tuple[str, str]] = []
    for name in filter(paths.__contains__, AGENTS_FILES):
        with suppress(TunerError):
            settings += _settings(Document(name, read(name, LARGE)).data)
    named = {*AGENTS_FILES, "agents/memory.jsonl"}
    for key, value in settings:
        path = composed(normpath(value.replace("\\", "/")))
        named |= {f"{path}/{CONFIG}", f"{path}/{WEIGHTS}"} if key == "adapter" else {path} if key in _NAMING else set()
    has_skills = any(key == "skills" for key, _ in settings)
    return {path for path in paths if composed(path) in named or (has_skills and _SKILL.fullmatch(path))}


def reader(root: Path) -> Read:
    def read(path: str, most: int) -> bytes:
        with suppress(OSError):
            return file.read_bytes() if (file := root / path).stat().st_size <= most else b""
        return b""

    return read


def without_secrets(root: Path, roots: Sequence[str], system: System) -> tuple[System, dict[str, str]]:
    """Return a recorded system less the files that today would be left out of it, and those with the reason."""
    dropped = left_out(root, roots, system.files, lambda path, most: _stored(system, path, most))
    return system.changed(dict.fromkeys(dropped)), dropped


def texts_of(system: System) -> dict[str, bytes]:
    """Return the files to search for keys: not weights, large files or those that are not on this machine."""
    return {path: _stored(system, path, LARGE) for path in system.files if not path.startswith("adapters/")}


def secrets_in(root: Path, roots: Sequence[str], system: System) -> dict[str, str]:
    """Return the files of a recorded system that must not be passed on, each with the reason."""
    rest, dropped = without_secrets(root, roots, system)
    return dropped | {path: f"with a key in line {line}" for path, line in find_keys(root, texts_of(rest))}


def _stored(system: System, path: str, most: int) -> bytes:
    with suppress(TunerError):
        return system.read(path) if system.objects.size(system.files[path]) <= most else b""
    return b""


def _is_named_as_secret(path: str) -> bool:
    *folders, name = path.split("/")
    return bool(_is_secret_name(name) or _SECRET_FOLDERS.intersection(folders))


def _holds_credentials(path: str, read: Read) -> bool:
    """Tell whether a short file is settings with a key, or a key alone. One in a prompt or in code is refused."""
    file = PurePosixPath(path)
    if path in AGENTS_FILES or path.startswith("adapters/"):
        return False
    is_settings = file.suffix.lower() in _SETTINGS
    text = decode(read(path, _LONGEST_CREDENTIALS)) if is_settings or is_key_name(file.name) else ""
    has_key = is_settings and not text.startswith("#!") and next(keys_in_settings(text), None) is not None
    return has_key or (is_key_name(file.name) and is_lone_key(text))


def _settings(data: object, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(data, dict):
        for name, value in data.items():
            yield from _settings(value, name)
    elif data:
        yield key, str(data)
