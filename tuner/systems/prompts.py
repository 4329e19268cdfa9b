"""Prompts that lie inside source and config files: finding them by their place, and writing other text there.

A place is a name, such as `app.py#SYSTEM`, so it does not depend on lines. Where the name is gone or may have
changed hands, the prompt is recognised by the text that the latest version holds.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from tuner.core.errors import InputError, TunerError
from tuner.core.hashing import canonical, digest, hash_bytes
from tuner.core.layout import Layout
from tuner.core.places import SOURCES, file_of, is_place, split_place
from tuner.core.text import clip
from tuner.storage import durable
from tuner.storage.objects import LARGE, ObjectStore, file_stamp
from tuner.systems.bounds import parse_manifest
from tuner.systems.gitfiles import GitIgnore
from tuner.systems.history import History
from tuner.systems.literals import Literal, SourceFile, parse
from tuner.systems.tracking import tracked_files

_SLOT = re.compile(r"\$\{[^{}\n]+\}|(?<![{$])\{[A-Za-z_][^{}\n]*\}")
_LOCKS = ("package-lock.json", "pnpm-lock.yaml", ".min.js")


class Prompts:
    """Reads and writes the prompts inside the files of the project at `root`."""

    def __init__(self, root: Path) -> None:
        self._layout = Layout(root)

    def literal(self, place: str, data: bytes | None = None) -> Literal:
        """Find a prompt in its working file, or in `data` as the content of that file."""
        return self._locate(place, self._parse(place, data))

    def read(self, place: str, data: bytes | None = None) -> bytes:
        return self.literal(place, data).text.encode()

    def written(self, place: str, text: bytes, data: bytes | None = None, *, remember: bool = False) -> bytes:
        """Return the file's content with this text at the place.

        With `remember`, a note is kept of how the old text was written, so that putting it back gives the same bytes.
        """
        source = self._parse(place, data)
        literal, wanted = self._locate(place, source), text.decode(errors="replace")
        known = self._spellings(source.spelling(literal.name))
        if hash_bytes(text) not in known and (slot := _unfilled(literal, wanted)):
            cause = f"The text for {place} has the placeholder {clip(slot, 40)}, which the code there does not have."
            raise InputError(cause, "Nothing was changed. See the text with `tuner diff`, and put it in by hand.")
        new = source.with_text(literal.name, wanted, filter(None, [known.get(hash_bytes(text))]))
        if new is None:
            hint = "In Python, write a literal brace as {{ or }}. Placeholders joined with + must keep their order."
            cause = f"The text for {place} cannot be written into that string."
            raise InputError(cause, hint if literal.placeholders else "")
        if remember:
            known[hash_bytes(literal.text.encode())] = source.spelling(literal.name)
            durable.write_atomic(self._note(new.spelling(literal.name)), canonical(known))
        return new.data

    def written_in(self, files: Mapping[str, bytes]) -> dict[str, bytes]:
        """Return a system's files as they would lie on disk: each source file stands in for the prompts in it."""
        real = {path: data for path, data in files.items() if not is_place(path)}
        for path in filter(is_place, files):
            place = self.present(path) or path
            real[file_of(place)] = self.written(place, files[path], real.get(file_of(place)))
        return real

    def surroundings(self, paths: Iterable[str], data: bytes | None = None) -> dict[str, str]:
        """Hash each file that has one of these prompts, leaving out their text, which a system's hash stands for."""
        literals: dict[str, list[Literal]] = defaultdict(list)
        for place in (self.present(path) or path for path in filter(is_place, paths)):
            literals[file_of(place)].append(self.literal(place, data))
        return {file: _hash_around(self._parse(file, data), found) for file, found in literals.items()}

    def present(self, place: str) -> str | None:
        """Return where an earlier version's prompt is now, or None if it is gone.

        A place that gave way to another with the same text, from one version to the next, was renamed.
        """
        for before, after in pairwise(self._manifests):
            if place in before and place not in after:
                same = [new for new in after.keys() - before.keys() if is_place(new) and after[new] == before[place]]
                place = same[0] if len(same) == 1 else place
        return place if self._finds(place) else None

    @property
    def _manifests(self) -> Sequence[Mapping[str, str]]:
        log = self._layout.systems / "systems.jsonl"
        return _read_manifests(log, *file_stamp(log.stat())) if log.is_file() else []

    def _latest(self, place: str) -> Mapping[str, str]:
        """Return the list of files of the latest version that holds a place."""
        return next((files for files in reversed(self._manifests) if place in files), {})

    def _finds(self, place: str) -> bool:
        """Tell whether the file has that prompt. Raises if it cannot be parsed."""
        is_there = (self._layout.root / file_of(place)).is_file()
        return is_there and self._find(place, self._parse(place, None)) is not None

    def _parse(self, place: str, data: bytes | None) -> SourceFile:
        file = self._layout.root / (path := file_of(place))
        if data is None and not file.is_file():
            raise self._lost(place, None)
        try:
            return parse(path, file.read_bytes() if data is None else data)
        except ValueError as error:
            raise InputError(f"{path} holds a tracked prompt, and {error}.", "Fix it, then run again.") from None

    def _locate(self, place: str, source: SourceFile) -> Literal:
        if literal := self._find(place, source):
            return literal
        raise self._lost(place, source)

    def _find(self, place: str, source: SourceFile) -> Literal | None:
        file, name = split_place(place)
        if name in source.literals and "~" not in name:
            return source.literals[name]
        files = self._latest(place)
        same = [each for each in source.literals.values() if hash_bytes(each.text.encode()) == files.get(place)]
        # A string that another place names, and that had the same text all along, is not this one.
        same = [each for each in same if each.name == name or files.get(f"{file}#{each.name}") != files[place]]
        return same[0] if len(same) == 1 else source.literals.get(name)

    def _lost(self, place: str, source: SourceFile | None) -> InputError:
        file, name = split_place(place)
        why = f"{file} has no string of that name" if source else "there is no such file"
        cause = f"Cannot find the tracked prompt {place}: {why}."
        root, last = self._layout.root, self._latest(place).get(place)
        for path, other in source_files(root) if last else ():
            for literal in other.literals.values():
                if hash_bytes(literal.text.encode()) == last:
                    return InputError(cause, f"Its text is now at {path}#{literal.name}: put that under `track:`.")
        names = [key for key, each in source.literals.items() if " " in each.text] if source else []
        near = f"Did you mean '{file}#{close[0]}'?" if (close := get_close_matches(name, names, 1, 0.4)) else ""
        return InputError(cause, f"Correct its name under `track:` in tuner.yaml, or take it out. {near}".strip())

    def _note(self, spelling: str) -> Path:
        return self._layout.local / "spellings" / f"{digest(spelling)}.json"

    def _spellings(self, spelling: str) -> dict[str, str]:
        """Return how the earlier texts of a string that is now written so were written, by their hashes."""
        with suppress(OSError, ValueError, TypeError):
            return {sha: str(old) for sha, old in dict(json.loads(self._note(spelling).read_bytes())).items()}
        return {}


@lru_cache(maxsize=4)
def _read_manifests(log: Path, *stamp: int) -> list[dict[str, str]]:
    objects, manifests = ObjectStore(log.with_name("objects")), []
    for version in History(log).versions:
        with suppress(TunerError):  # A clone may lack it.
            manifests.append(parse_manifest(version.hash, objects.read(version.hash)))
    return manifests


def project_files(root: Path) -> list[str]:
    """List the small files of an application, less its libraries and whatever tuner keeps."""
    paths = (path for path in tracked_files(root, ["**"]) if not path.endswith(_LOCKS))
    small = [path for path in paths if not (root / path).is_symlink() and (root / path).stat().st_size < LARGE]
    return sorted(small, key=GitIgnore(root).ignores)


def source_files(root: Path) -> Iterator[tuple[str, SourceFile]]:
    """Yield the source and config files that can be parsed."""
    for path in project_files(root):
        with suppress(OSError, ValueError):
            if path.endswith(SOURCES):
                yield path, parse(path, (root / path).read_bytes())


def _unfilled(literal: Literal, text: str) -> str:
    """Return what is meant as a placeholder in a text for an f-string or a template, and would be sent as it stands."""
    if not literal.placeholders:
        return ""
    opening = "${" if any(each.startswith("$") for each in literal.placeholders) else "{"
    for known in (*sorted(literal.placeholders, key=len, reverse=True), *_SLOT.findall(literal.text)):
        text = text.replace(known, "")
    return next((slot for slot in _SLOT.findall(text) if slot.startswith(opening)), "")


def _hash_around(source: SourceFile, literals: Iterable[Literal]) -> str:
    parts: list[object] = []
    at = 0
    for literal in sorted(literals, key=lambda literal: literal.start):
        parts += [source.source[at : literal.start].replace("\r\n", "\n"), literal.frame, sorted(literal.placeholders)]
        at = literal.end
    return digest(parts, source.source[at:].replace("\r\n", "\n"))
