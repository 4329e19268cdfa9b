"""The working files, hashed. A file whose size and times have not moved is not read again."""

import json
import os
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from tuner.core.hashing import canonical, hash_bytes, hash_file
from tuner.core.layout import Layout
from tuner.storage import durable
from tuner.storage.formats import FORMAT
from tuner.storage.objects import file_stamp, is_settled
from tuner.systems.prompts import Prompts
from tuner.systems.secrets import left_out
from tuner.systems.tracking import tracked_files, tracked_places


@dataclass(frozen=True)
class Scan:
    """The tracked files at one moment, each with its hash."""

    roots: Sequence[str]
    files: dict[str, str]
    executable: list[str]
    left_out: dict[str, str] = field(default_factory=dict)
    """The files under the roots that no version may hold, each with the reason."""
    texts: dict[str, bytes] = field(default_factory=dict)
    """The prompts that lie inside files, by their places."""

    @property
    def hash(self) -> str:
        return hash_bytes(canonical(self.files))


def scan(layout: Layout, roots: Sequence[str]) -> Scan:
    index = layout.indexes / f"files-{FORMAT}.json"
    known: dict[str, list[int | str]] = {}
    with suppress(OSError, ValueError, TypeError):
        known = {path: list(entry) for path, entry in dict(json.loads(index.read_bytes())).items()}
    files, executable, settled = {}, [], {}
    paths, places = tracked_files(layout.root, roots), tracked_places(roots)
    secret = left_out(layout.root, roots, [*paths, *places])
    for path in (path for path in paths if path not in secret):
        with suppress(FileNotFoundError):  # An editor may be replacing it at this moment.
            file = layout.root / path
            now, status = time.time_ns(), file.stat()
            entry = known.get(path, [])
            files[path] = str(entry[-1]) if entry[:-1] == file_stamp(status) else hash_file(file)
            if is_settled(status, now):
                settled[path] = [*file_stamp(status), files[path]]
            if status.st_mode & stat.S_IXUSR and os.name != "nt":
                executable.append(path)
    if settled != known:
        with suppress(OSError):  # It is only a short cut, and a read-only project must still be readable.
            durable.write_atomic(index, canonical(settled))
    texts = {place: Prompts(layout.root).read(place) for place in places if place not in secret}
    return Scan(roots, files | {place: hash_bytes(text) for place, text in texts.items()}, executable, secret, texts)
