"""The user's own programs, as `agents.yaml` names them: tools, MCP servers and an application."""

import re
import shlex
from posixpath import normpath
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from tuner.core.config.models import EmbeddingSpec
from tuner.core.paths import as_spelt
from tuner.core.record import Record


def _spelt(path: str, info: ValidationInfo) -> str:
    return as_spelt(normpath(path.replace("\\", "/")), info.context or ())


SystemPath = Annotated[str, AfterValidator(_spelt)]
"""A path from the project's folder, spelt as a version spells it. The context of validation is that version's paths."""

_PYTHON_SCRIPT = re.compile(r"([^\0]*/)?python[\d.]*(\.exe)?\0(-m\0|[^-])")


def words(command: str | list[str]) -> list[str]:
    """Split a command into its arguments. No shell ever sees them."""
    return shlex.split(command) if isinstance(command, str) else list(command)


def is_url(text: object) -> bool:
    return isinstance(text, str) and text.startswith(("http://", "https://"))


class _Program(Record):
    python: str | None = None
    """A function, as `file.py:name` or `package.module:name`."""
    command: str | list[str] | None = None
    """A program with its arguments. No shell is involved."""
    headers: dict[str, str] = {}
    """For a URL: each header, with the name of the variable that holds its value."""

    @field_validator("command", "mcp", check_fields=False)
    @classmethod
    def _is_command(cls, command: str | list[str] | None) -> str | list[str] | None:
        if command is not None and not words(command):
            raise ValueError("must name a program")
        return command

    @field_validator("python")
    @classmethod
    def _is_function(cls, reference: str | None) -> str | None:
        if reference is not None and not all(reference.rpartition(":")):
            raise ValueError("must name a function, as in file.py:function")
        return reference

    def _one_of(self, *keys: str) -> Self:
        if sum(getattr(self, key) is not None for key in keys) != 1:
            raise ValueError(f"needs exactly one of {', '.join(f'`{key}`' for key in keys)}")
        return self


class Tool(_Program):
    """A Python function, a command, or an MCP server with all its tools."""

    mcp: str | list[str] | None = None
    """The command that starts an MCP server on stdio, or its URL."""
    description: str | None = None
    """What the model is told. A function's docstring stands in for it."""
    arguments: dict[str, str] = {}
    """What the model is told about each argument."""
    parameters: dict[str, Any] | None = None
    """The arguments as a JSON Schema. A function's signature stands in for it."""
    descriptions: dict[str, str] = {}
    """For an MCP server: what the model is told about each of its tools, in place of the server's text."""
    only: list[str] | None = None
    """For an MCP server: the tools to offer."""
    shared: bool = False
    """For an MCP server: one connection serves every try, where each would have its own."""
    env: list[str] = []
    """The variables that a command or server gets beside PATH, HOME and the like."""
    side_effects: bool | None = None
    """Whether it changes anything outside the try. An MCP tool does, unless its server calls it read-only."""
    consent: bool = False
    """Lets a tool with side effects run."""
    timeout: float = Field(30, gt=0)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        foreign = ("description", "arguments", "parameters") if self.mcp else ("descriptions", "only", "shared")
        for key in sorted(self.model_fields_set.intersection(foreign)):
            raise ValueError(f"`{key}` is {'not' if self.mcp else 'only'} for an MCP server")
        return self._one_of("python", "command", "mcp")


class Examples(Record):
    """The file of few-shot examples that an agent is shown."""

    file: SystemPath
    nearest: int | None = Field(None, gt=0)
    """How many to show, chosen for each input. Without it, all are shown."""
    embeddings: EmbeddingSpec | None = None
    """The model that finds the nearest. Without it, TF-IDF does."""

    @model_validator(mode="after")
    def _embeds_to_choose(self) -> Self:
        if self.embeddings and not self.nearest:
            raise ValueError("`embeddings` chooses the nearest examples, so say how many with `nearest`")
        return self


class AppExamples(Examples):
    """A block of few-shot examples in a prompt file. `file` has them too, each with the case that it was made from.

    With `nearest`, the block is written anew for each input, so the application has to run through tuner.
    """

    into: SystemPath
    """The prompt file that holds the block."""


class App(_Program):
    """The user's own application, which answers the cases in place of `agents`."""

    url: str | None = None
    """An HTTP endpoint that takes the case and the tracked files."""
    interpreter: str | None = None
    """For `python`: the Python to run it with. Without it, tuner's own."""
    preload: list[str] = []
    """For a Python function or script: libraries to import once, in a process that each try is forked from."""
    model: str | None = None
    """The model that serves all of the application's calls, whatever name they ask for."""
    output: str | None = None
    """Where its reply is JSON: the dotted path of the part to grade, such as `answer` or `messages.-1.content`."""
    proxy: bool = True
    """Whether its model calls go through tuner, by OPENAI_BASE_URL."""
    env: dict[str, str] = {}
    """Variables to set, beside those that tuner has."""
    link: list[SystemPath] = []
    """Large paths that each copy of the application shares with the original."""
    ignore: list[str] = []
    """Globs of paths that the application does not need."""
    max_calls: int = Field(32, gt=0)
    """The most model calls in one try."""
    timeout: float = Field(120, gt=0)
    """Seconds for one try, not counting its waits for proxied calls."""
    checkout: bool = True
    """Whether a `command` works on a repository case in a checkout. Otherwise it answers with patches."""
    confine: bool = True
    """Whether it is then kept from all files but the checkout and the installed programs."""
    examples: AppExamples | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.url is not None and not (is_url(self.url) and urlsplit(self.url).hostname):
            raise ValueError("`url` must begin with http:// or https:// and name a host")
        if self.interpreter and not self.python:
            raise ValueError("`interpreter` is only for `python`")
        if self.preload and not (self.python or _PYTHON_SCRIPT.match("\0".join(words(self.command or "")))):
            raise ValueError("`preload` needs `python`, or a command such as `python app.py` or `python -m app`")
        return self._one_of("python", "command", "url")
