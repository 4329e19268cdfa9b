"""A system: paths and their bytes. It reads from objects, never from the working files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

from tuner.core.adapters import adapter_hash
from tuner.core.config.agents import AgentsConfig
from tuner.core.config.document import Document
from tuner.core.config.edit import with_key
from tuner.core.errors import InputError, suggest
from tuner.core.hashing import canonical, hash_bytes
from tuner.core.layout import AGENTS_FILES
from tuner.core.messages import Adapter
from tuner.core.places import is_place, trimmed
from tuner.core.text import decode


class Objects(Protocol):
    """A store of file contents by their SHA-256."""

    def read(self, sha: str) -> bytes: ...

    def path(self, sha: str) -> Path: ...

    def size(self, sha: str) -> int: ...

    def intact(self, sha: str) -> bool: ...

    def put(self, data: bytes, *, mend: bool = False) -> str: ...


@dataclass(frozen=True, eq=False)
class System:
    """The files that decide an agent's behavior. `files` maps each path to its hash. A `System` never changes."""

    files: Mapping[str, str]
    """Each path, with the SHA-256 of its bytes."""
    objects: Objects

    @property
    def manifest(self) -> bytes:
        return canonical(dict(self.files))

    @cached_property
    def hash(self) -> str:
        return hash_bytes(self.manifest)

    def read(self, path: str) -> bytes:
        """Return a file's bytes."""
        if path not in self.files:
            raise InputError(
                f"The system has no file {path}.",
                f"A file belongs to it if it lies under agents/, adapters/ or `track:`. {suggest(path, self.files)}",
            )
        return self.objects.read(self.files[path])

    def text(self, path: str) -> str:
        """Return a file's text."""
        if path not in self._texts:
            self._texts[path] = decode(self.read(path))
        return self._texts[path]

    @cached_property
    def _texts(self) -> dict[str, str]:
        """The files decoded so far, kept because every try reads the prompt."""
        return {}

    def under(self, folder: str) -> dict[str, str]:
        prefix = folder.rstrip("/") + "/"
        return {path: sha for path, sha in self.files.items() if path.startswith(prefix)}

    def changed(self, files: Mapping[str, str | bytes | None]) -> "System":
        """Return a copy with these files written, text as UTF-8, or removed where the content is None."""
        kept = {path: sha for path, sha in self.files.items() if path not in files}
        encoded = {path: data.encode() if isinstance(data, str) else data for path, data in files.items()}
        encoded |= {path: trimmed(data) for path, data in encoded.items() if data is not None and is_place(path)}
        written = {path: self.objects.put(data) for path, data in encoded.items() if data is not None}
        return System(kept | written, self.objects)

    def with_key(self, at: Sequence[str], value: object) -> "System":
        """Return a copy with this key of `agents.yaml` set, or removed if the value is None."""
        return self.changed({self.document.name: with_key(self.document, at, value).raw})

    def adapter(self, folder: str) -> Adapter:
        prefix = folder.rstrip("/") + "/"
        files = {path.removeprefix(prefix): sha for path, sha in self.under(folder).items()}
        if "adapter_config.json" not in files:
            raise InputError(f"{prefix} holds no adapter_config.json.", "Put a peft adapter there, under adapters/.")
        paths = {name: self.objects.path(sha) for name, sha in files.items()}
        return Adapter(name=folder, hash=adapter_hash(files, self.objects.read), files=paths)

    @cached_property
    def document(self) -> Document:
        """`agents.yaml`, to validate or to edit."""
        names = [name for name in AGENTS_FILES if name in self.files]
        if not names:
            raise InputError("The project has no agents.yaml.", "`tuner restore VERSION` puts a recorded one back.")
        if len(names) > 1:
            raise InputError("The project has both agents.yaml and agents.yml.", "Keep one of them.")
        return Document(names[0], self.read(names[0]))

    @cached_property
    def config(self) -> AgentsConfig:
        config = self.document.validate(AgentsConfig, context=self.files)
        self.document.refuse(config.problems(self.files))
        return config
