"""What git should be told about a project. It is written with the first version, even where there is no repository."""

from collections.abc import Sequence
from pathlib import Path

from tuner.core.layout import SYSTEM_ROOTS
from tuner.core.text import decode
from tuner.storage import durable

_IGNORED = [".tuner/", ".env", "/systems/objects/large/", f"*{durable.TEMP_SUFFIX}"]
_HASHED = ["agents.y*ml", "agents/**", "adapters/**", "systems/objects/**"]
_LOGS = ["systems/*.jsonl", "dataset/*.jsonl"]


def write_git_files(root: Path, roots: Sequence[str]) -> None:
    tracked = [pattern for path in roots if path not in SYSTEM_ROOTS for pattern in (path, f"{path}/**")]
    # A pattern cannot hold a space, but `?` matches one.
    unconverted = [f"/{pattern.replace(' ', '?')} -text" for pattern in (*_HASHED, *tracked)]
    _add_lines(root / ".gitignore", _IGNORED)
    _add_lines(root / ".gitattributes", [*unconverted, *(f"/{log} -text merge=union" for log in _LOGS)])


def _add_lines(file: Path, lines: Sequence[str]) -> None:
    present = decode(file.read_bytes()).splitlines() if file.exists() else []
    if missing := [line.encode() for line in lines if line not in present]:
        durable.append_lines(file, missing)
