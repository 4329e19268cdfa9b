"""A path as a version names it, and as a file system does."""

import os
import sys
import unicodedata
from collections.abc import Collection
from pathlib import Path

NAMES_ARE_ASCII = sys.getfilesystemencoding() == "ascii"
"""As in the C locale without UTF-8 mode. The names are then taken to be UTF-8, so that no hash depends on it."""


def on_disk(root: Path, path: str) -> Path:
    return root / (os.fsdecode(path.encode("utf-8", "surrogateescape")) if NAMES_ARE_ASCII else path)


def from_disk(name: str) -> str:
    return os.fsencode(name).decode("utf-8", "surrogateescape") if NAMES_ARE_ASCII else name


def composed(path: str) -> str:
    """`é` is one character as it is typed, and often two in the name of a file that comes from a Mac."""
    return unicodedata.normalize("NFC", path)


def as_spelt(path: str, files: Collection[str]) -> str:
    """The file or folder among `files` that differs from `path` at most in how accents are composed, or else `path`."""
    if path.isascii() or path in files:
        return path
    wanted, depth = composed(path), path.count("/") + 1
    starts = {"/".join(file.split("/")[:depth]) for file in files}
    return path if path in starts else min((start for start in starts if composed(start) == wanted), default=path)
