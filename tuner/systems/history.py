"""`systems.jsonl`: a row a version. Rows refer to one another by hash, so the labels are free to move in a merge."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from tuner.core.errors import DamageError, InputError, TunerError, suggest
from tuner.core.hashing import digest
from tuner.core.record import Record
from tuner.storage.logs import read_rows

Origin = Literal["start", "external", "apply", "restore"]

NUMBER = re.compile(r"v?0*(\d{1,9})", re.IGNORECASE | re.ASCII)
_PREFIX = re.compile(r"[0-9a-f]{4,64}")


class Version(Record):
    """One row of the history: a system's hash, its label, and how it came about."""

    id: str
    version: str = Field(pattern=r"^v[0-9]+$")
    hash: str
    origin: Origin = Field(alias="from")
    parent: str | None = None
    """The hash of the system that it was made from."""
    follows: str | None = None
    """The id of that system's row."""
    restores: str | None = None
    """The id of the row that was put back."""
    roots: list[str]
    executable: list[str] = []
    message: str = ""
    lever: str | None = None
    candidate: str | None = None
    cases: list[str] = []
    commit: str | None = None
    at: str = ""

    @property
    def number(self) -> int:
        return int(self.version[1:])

    @property
    def content_id(self) -> str:
        return digest({key: value for key, value in self.compact().items() if key not in ("id", "version", "at")})


def label(number: int) -> str:
    return f"v{number:02}"


class History:
    """The versions of a project in order, to be found by label, tag or hash."""

    def __init__(self, path: Path) -> None:
        try:
            self.versions = _relabel(Version.model_validate(row) for row in read_rows(path))
        except ValidationError as error:
            cause = error.errors()[0]
            where = ".".join(map(str, cause["loc"]))
            raise DamageError(f"{path} has a row that is not a version ({where}: {cause['msg']}).") from None
        self._by_id = {version.id: version for version in self.versions}
        self._by_hash = {version.hash: version for version in self.versions}

    @property
    def head(self) -> Version | None:
        return self.versions[-1] if self.versions else None

    def row(self, id: str) -> Version | None:
        return self._by_id.get(id)

    def holding(self, system: str) -> Version | None:
        """Return the latest version with this hash."""
        return self._by_hash.get(system)

    def name(self, system: str) -> str:
        """Return the label that this content first had, or else the start of its hash."""
        return next((version.version for version in self.versions if version.hash == system), system[:8])

    def latest_name(self, system: str) -> str:
        return version.version if (version := self.holding(system)) else system[:8]

    def next(self, system: str, origin: Origin, **details: Any) -> Version:
        """Make the row that would follow the head."""
        head = self.head
        row = Version(
            id="",
            version=label(max((version.number for version in self.versions), default=0) + 1),
            hash=system,
            origin=origin,
            parent=head.hash if head else None,
            follows=head.id if head else None,
            at=datetime.now(UTC).isoformat(timespec="seconds"),
            **details,
        )
        return row.model_copy(update={"id": row.content_id})

    def parent_of_content(self, version: Version) -> Version | None:
        """Return the version before this content, looking through restores so that undoing twice goes further back."""
        while version.restores in self._by_id:
            version = self._by_id[version.restores]
        return self._by_id.get(version.follows or "")

    def dispute(self, tag: str, ids: Sequence[str | None]) -> TunerError:
        """Make the error for a tag that merged branches set to these versions, or removed."""
        labels = sorted(row.version for id in ids if (row := self._by_id.get(id or "")))
        said = " on one branch and ".join(f"set to {label}" for label in labels)
        said += " on one branch and removed" if None in ids else ""
        ways = [f"`tuner tag {tag} {label}`" for label in labels] + [f"`tuner tag --delete {tag}`"] * (None in ids)
        return TunerError(f"The tag '{tag}' was {said} on another.", f"Choose one with {' or '.join(ways)}.")

    def find(self, name: str, tags: Mapping[str, str], disputed: Mapping[str, Sequence[str | None]] = {}) -> Version:
        if name in disputed:
            raise self.dispute(name, disputed[name])
        if name in tags and (tagged := self._by_id.get(tags[name])):
            return tagged
        if number := NUMBER.fullmatch(name):
            for version in self.versions:
                if version.number == int(number[1]) and not (len(name) > 3 and name.startswith("0")):
                    return version
        matches = [
            v for v in self._by_hash.values() if _PREFIX.fullmatch(name.lower()) and v.hash.startswith(name.lower())
        ]
        if len(matches) > 1:
            raise InputError(
                f"'{name}' matches the hashes of {' and '.join(v.version for v in matches)}.",
                "Give more characters of the hash.",
            )
        if matches:
            return matches[0]
        if name in ("train", "dev", "test", "all"):
            raise InputError(f"There is no version '{name}'.", f"For that split, write --split {name}.")
        nearest = suggest(name, tags) + " " if tags and not number else ""
        raise InputError(f"There is no version '{name}'.", f"{nearest}`tuner log` lists the versions.")


def _relabel(rows: Iterable[Version]) -> Sequence[Version]:
    """Make labels unique after a merge: the later of two rows with one label takes the lowest free number."""
    versions = list({row.id: row for row in rows}.values())
    claimed = {version.number for version in versions}
    free = (number for number in count(1) if number not in claimed)
    seen = set()
    for position, version in enumerate(versions):
        if version.number in seen:
            versions[position] = version.model_copy(update={"version": label(next(free))})
        seen.add(version.number)
    return versions
