"""What differs between two systems: text, adapters, and the cases gained and lost."""

import difflib
import json
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from tuner.core.adapters import CONFIG, WEIGHTS
from tuner.core.errors import TunerError
from tuner.core.hashing import hash_bytes
from tuner.core.record import Record
from tuner.core.system import System
from tuner.core.text import decode, marked_encoding
from tuner.systems.evidence import Outcome
from tuner.systems.secrets import secrets_in

_LONGEST_TEXT = 4 << 20
_LONGEST_HEADER = 100 << 20


class FileDiff(Record):
    """How one file differs between two systems."""

    path: str
    change: Literal["added", "removed", "changed"]
    patch: str = ""
    note: str = ""
    """Why there is no patch."""


class AdapterInfo(Record):
    """The base model, rank and size of an adapter."""

    base: str | None = None
    rank: int | None = None
    size: int | None = None
    tensors: int | None = None


class AdapterDiff(Record):
    """How one adapter differs between two systems."""

    path: str
    before: AdapterInfo | None
    after: AdapterInfo | None
    tensors_moved: int | None
    """None where a side's weights are not on this machine."""


class Diff(Record):
    """The files and adapters that differ between two systems, and the cases gained and lost."""

    a: str
    b: str
    files: list[FileDiff]
    adapters: list[AdapterDiff]
    cases: int
    """How many cases both sides were run on, under the same graders."""
    gained: list[str]
    lost: list[str]


def diff(
    names: tuple[str, str],
    a: System,
    b: System,
    outcomes: Mapping[str, Mapping[str, Outcome]],
    root: Path,
    roots: Sequence[str],
) -> Diff:
    """Compare two systems of the project at `root`, which tracks `roots`. A file with a secret gets no patch."""
    paths = sorted(path for path in a.files.keys() | b.files.keys() if a.files.get(path) != b.files.get(path))
    secret = secrets_in(root, roots, a) | secrets_in(root, roots, b)
    folders = sorted({path.rpartition("/")[0] for path in (*a.files, *b.files) if path.endswith(f"/{CONFIG}")})
    first, second = outcomes.get(a.hash, {}), outcomes.get(b.hash, {})
    shared = sorted(case for case in first if case in second and first[case].basis == second[case].basis)
    return Diff(
        a=names[0],
        b=names[1],
        files=[_file_diff(path, a, b, path in secret) for path in paths],
        adapters=[_adapter_diff(folder, a, b) for folder in folders if a.under(folder) != b.under(folder)],
        cases=len(shared),
        gained=[case for case in shared if second[case].score > first[case].score],
        lost=[case for case in shared if second[case].score < first[case].score],
    )


def _file_diff(path: str, a: System, b: System, is_secret: bool) -> FileDiff:
    change = FileDiff(path=path, change="added" if path not in a.files else "changed" if path in b.files else "removed")
    if is_secret:
        return change.model_copy(update={"note": "not shown, since it may hold a secret"})
    try:
        before, after = (text_of(system, path) for system in (a, b))
    except TunerError:
        return change.model_copy(update={"note": "its content was purged, or is not on this machine"})
    if before is None or after is None:
        return change.model_copy(update={"note": "binary or very large"})
    if before == after:
        note = "only the encoding or the line ends differ" if change.change == "changed" else "empty"
        return change.model_copy(update={"note": note})
    return change.model_copy(update={"patch": "".join(_patch(before, after))})


def text_of(system: System, path: str) -> str | None:
    """Return a file's text: empty if the system lacks it, and None if it is binary or very large."""
    if path not in system.files:
        return ""
    if system.objects.size(system.files[path]) > _LONGEST_TEXT:
        return None
    data = system.read(path)
    return None if path.endswith(".safetensors") or (b"\0" in data and not marked_encoding(data)) else decode(data)


def _patch(before: str, after: str) -> Iterator[str]:
    old, new = ([f"{line}\n" for line in text.split("\n")[:-1]] + text.split("\n")[-1:] for text in (before, after))
    for line in list(difflib.unified_diff([line for line in old if line], [line for line in new if line]))[2:]:
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _adapter_diff(folder: str, a: System, b: System) -> AdapterDiff:
    (before, old), (after, new) = _adapter(folder, a), _adapter(folder, b)
    moved = (
        None if old is None or new is None else sum(old.get(name) != new.get(name) for name in old.keys() | new.keys())
    )
    return AdapterDiff(path=folder, before=before, after=after, tensors_moved=moved)


def _adapter(folder: str, system: System) -> tuple[AdapterInfo | None, dict[str, str] | None]:
    """Describe an adapter, with a hash for each tensor. It reads the file's own header, which needs no torch."""
    if f"{folder}/{CONFIG}" not in system.files:
        return None, {}
    info: dict[str, Any] = {}
    try:
        config = json.loads(system.text(f"{folder}/{CONFIG}"))
        info = AdapterInfo(base=config.get("base_model_name_or_path"), rank=config.get("r")).compact()
        info["size"] = sum(system.objects.size(sha) for sha in system.under(folder).values())
        tensors = _tensor_hashes(system, f"{folder}/{WEIGHTS}")
    except (TunerError, ValueError, KeyError, AttributeError, TypeError, struct.error):
        return AdapterInfo(**info), None
    return AdapterInfo(**info, tensors=len(tensors)), tensors


def _tensor_hashes(system: System, path: str) -> dict[str, str]:
    hashes = {}
    with system.objects.path(system.files[path]).open("rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        for name, entry in json.loads(file.read(min(length, _LONGEST_HEADER))).items():
            if name != "__metadata__":
                start, end = entry["data_offsets"]
                file.seek(8 + length + start)
                hashes[name] = hash_bytes(file.read(end - start))
    return hashes
