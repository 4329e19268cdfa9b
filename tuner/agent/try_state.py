"""What one try has to itself: a folder, a state, and the notes that it writes."""

import copy
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import ConfigDict, JsonValue, ValidationError, field_validator
from pydantic_core import to_jsonable_python

from tuner.core.case import Case
from tuner.core.config.document import explain
from tuner.core.errors import InputError, OutsideError
from tuner.core.messages import ToolSpec
from tuner.core.record import Record
from tuner.core.scratch import scratch_folder
from tuner.core.text import decode
from tuner.sandbox.tree import packed, read_tree

MAX_FILES = 200
MAX_FILE_BYTES = 100_000


class OfferedTool(ToolSpec):
    """A tool that a case brings. Nothing is run: a call gets `result`, or without one ends the agent's turn."""

    model_config = ConfigDict(extra="ignore")

    result: JsonValue = None


class Setup(Record):
    """The part of `Case.setup` that an agent reads."""

    model_config = ConfigDict(extra="ignore")

    turns: list[str] = []
    """What the user says after each of the agent's replies."""
    tools: list[OfferedTool] = []
    files: dict[str, str] = {}
    state: dict[str, JsonValue] = {}

    @field_validator("files")
    @classmethod
    def _stay_inside(cls, files: dict[str, str]) -> dict[str, str]:
        for name in files:
            path = PurePosixPath(name)
            if path.is_absolute() or not path.parts or ".." in path.parts or set(name) & set("\\:\0"):
                raise ValueError(f"'{name}' is not a path inside the workspace")
            if folder := next((parent for parent in map(str, path.parents) if parent in files), None):
                raise ValueError(f"'{folder}' is both a file and a folder")
        return files

    @classmethod
    def of(cls, case: Case) -> "Setup":
        try:
            return cls.model_validate(case.setup) if case.setup else _no_setup()
        except ValidationError as error:
            problem = explain(cls, error, ("setup",))[0]
            raise InputError(f"Case {case.id} cannot run: {problem.cause}", problem.hint or "Fix the case.") from None


@cache
def _no_setup() -> Setup:
    return Setup()


class TryState(ExitStack):
    """Holds what one try has to itself. Leaving it removes the folder and ends whatever was started for the try."""

    def __init__(self, case: Case) -> None:
        super().__init__()
        self.case = case
        self.setup = Setup.of(case)
        self.state: dict[str, Any] = copy.deepcopy(self.setup.state) if self.setup.state else {}
        self.notes: list[str] = []
        self.skills: list[str] = []
        self.seen: Counter[str] = Counter()
        """How often each call with side effects has been made."""
        self.connections: dict[str, Any] = {}

    @cached_property
    def folder(self) -> Path:
        """The try's folder, made on first use so that an agent without tools costs no disk."""
        folder = self.enter_context(scratch_folder("try"))
        lay_out(folder, {name: text.encode(errors="replace") for name, text in self.setup.files.items()})
        return folder

    def state_as_json(self) -> Any:
        try:
            return to_jsonable_python(self.state, serialize_unknown=True)
        except ValueError as error:
            raise OutsideError(f"A tool left a state that is not JSON data ({error}).") from None

    def left_behind(self) -> dict[str, JsonValue]:
        """Collect what the try changed, for `Trajectory.state`."""
        files = read_texts(self.folder, files_in(self.folder)) if "folder" in vars(self) else self.setup.files
        parts = {"state": self.state_as_json(), "files": files, "memory": self.notes, "skills": self.skills}
        named = as_they_stand(self.folder, self.case) if self.case.checks else {}
        return {name: part for name, part in parts.items() if part} | named


def named_paths(case: Case) -> list[str]:
    """List the paths that graders will look at. A target is told nothing else about a case's checks."""
    return [path for check in case.checks for path in getattr(check, "files", ())]


def as_they_stand(folder: Path, case: Case, shared: Sequence[Path] = (), *, whole: bool = True) -> dict[str, JsonValue]:
    """Describe each named path for `Trajectory.state`: by its whole text, or else by whether anything is there.

    A glob gets a mapping of its matches. A link is followed only within the folder, or to a place that is `shared`.
    A `command` grader gets the whole folder, unless `whole` is off.
    """

    def describe(path: Path) -> JsonValue:
        real = Path(os.path.realpath(path))
        readable = any(real.is_relative_to(place) for place in (folder, *shared)) and os.access(real, os.R_OK)
        return decode(real.read_bytes()) if readable and real.is_file() else os.path.lexists(path)

    found: dict[str, JsonValue] = {}
    for name in named_paths(case):
        matches = {path.relative_to(folder).as_posix(): describe(path) for path in _matches(folder, name)}
        found[name] = matches or describe(folder / name)
    needs_all = whole and any(check.type == "command" for check in case.checks)
    return ({"named_files": found} if found else {}) | ({"left": packed(read_tree(folder))} if needs_all else {})


def _matches(folder: Path, name: str) -> list[Path]:
    """Expand a glob. Brackets also stand for themselves, since names such as `[id].tsx` are common."""
    if not set(name) & set("*?[") or os.path.lexists(folder / name):
        return []
    name += "/*" if name.endswith("**") else ""
    return sorted({*folder.glob(name), *folder.glob(name.replace("[", "[[]"))})


def lay_out(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write files into a scratch folder, which need not outlast a crash."""
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def files_in(folder: Path) -> list[str]:
    """List a folder's plain files. A link is left out, since it could lead out of the folder."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sorted(path.relative_to(folder).as_posix() for path in paths if path.is_file() and not path.is_symlink())


def read_texts(folder: Path, names: list[str]) -> dict[str, str]:
    texts = {}
    for name in names[:MAX_FILES]:
        with (folder / name).open("rb") as file:
            head = file.read(MAX_FILE_BYTES)
        texts[name] = head.decode(errors="replace") if len(head) == MAX_FILE_BYTES else decode(head)
    return texts
