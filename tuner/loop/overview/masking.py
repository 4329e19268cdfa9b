"""Keeping keys out of a report, which is made to be passed on. A tool or a model can repeat one in any text."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import StringIO
from typing import Any, TypeVar, cast

from tuner.core.errors import TunerError
from tuner.core.layout import AGENTS_FILES
from tuner.core.text import decode
from tuner.loop.workspace import Workspace

Data = TypeVar("Data")

_MARK = "[key]"
_SHORTEST = 8
_LONGEST = 4096
_WORD = re.compile(r"[a-z]{,15}")
"""Such as `password` for a local database. Masking it would garble the cases, and give it away."""
_KEY_NAME = re.compile(r"(?:^|_)(?:API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|WEBHOOK)(?:_|$)", re.I)
_VARIABLE = re.compile(r"\$\{(\w+)")
# For a key that is no longer in the environment, or never was on this machine.
_SHAPES = re.compile(
    r"(?<![\w-])(?:sk-(?=[\w-]*\d)[\w-]{20,}|(?:hf|gh[pousr])_[A-Za-z0-9]{30,}|AKIA[A-Z0-9]{16}|AIza[\w-]{35})"
    r"|(?<=Bearer )[\w.~+/=-]{16,}",
    re.ASCII,
)
_SHAPE_STARTS = re.compile(r"sk-|hf_|gh[pousr]_|AKIA|AIza|Bearer ")


class Mask:
    def __init__(self, keys: Iterable[str]) -> None:
        telling = {key for key in keys if len(key) >= _SHORTEST and not _WORD.fullmatch(key)}
        self.keys = sorted(telling, key=len, reverse=True)

    @classmethod
    def of(cls, workspace: Workspace) -> "Mask":
        """The values of variables that are named like keys, or that any version sends as a key or in a header."""
        variables: list[tuple[str, str | None]] = list(os.environ.items())
        if (file := workspace.layout.root / ".env").is_file():
            from dotenv import dotenv_values

            variables += dotenv_values(stream=StringIO(decode(file.read_bytes()))).items()
        sent = {name for config in _configs(workspace) for name in _sent_variables(config)}
        return cls(
            value.strip()
            for name, value in variables
            if value and (name in sent or (_KEY_NAME.search(name) and not value.startswith("/")))
        )

    def __call__(self, text: str) -> str:
        for key in self.keys:
            text = text.replace(key, _MARK)
        return _SHAPES.sub(_MARK, text) if _SHAPE_STARTS.search(text) else text

    def cut(self, text: str, most: int) -> str:
        """Masked first, so that the cut leaves no half of a key."""
        shown = self(text[: most + _LONGEST])
        if len(shown) <= most and len(text) <= most + _LONGEST:
            return shown
        return f"{shown[:most]}… [cut here, of {len(text):,} characters]"

    def all(self, data: Data) -> Data:
        """Every string in JSON data."""
        if isinstance(data, dict):
            return cast(Data, {self(name): self.all(value) for name, value in data.items()})
        if isinstance(data, list):
            return cast(Data, [self.all(value) for value in data])
        return cast(Data, self(data)) if isinstance(data, str) else data


def _configs(workspace: Workspace) -> Iterator[dict[str, Any]]:
    yield workspace.document.data
    seen = set()
    for version in workspace.versions.history.versions:
        with suppress(TunerError):  # A version may be broken, or not be on this machine.
            system = workspace.versions.system(version.hash)
            if (content := tuple(map(system.files.get, AGENTS_FILES))) not in seen:
                seen.add(content)
                yield system.document.data


def _sent_variables(config: object) -> Iterator[str]:
    for name, value in config.items() if isinstance(config, dict) else ():
        if name == "api_key_env":
            yield str(value)
        elif name == "headers":
            yield from _VARIABLE.findall(str(value))
        else:
            yield from _sent_variables(value)
