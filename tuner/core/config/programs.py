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
    """A function, as `file.py:name`. `package.module:name` works too."""
    command: str | list[str] | None = None
    """A program, run without a shell."""
    headers: dict[str, str] = {}
    """Maps HTTP headers to environment variables. Each variable holds the header's whole value."""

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
    """An MCP server's command or URL."""
    description: str | None = None
    """What the model is told. The default is the function's docstring."""
    arguments: dict[str, str] = {}
    """A description for each argument."""
    parameters: dict[str, Any] | None = None
    """The arguments' JSON Schema. The default comes from the function's signature."""
    descriptions: dict[str, str] = {}
    """Replacement descriptions for the server's tools."""
    only: list[str] | None = None
    """Which of its tools to offer."""
    shared: bool = False
    """Share one connection between all cases. Use it for an MCP server without state."""
    env: list[str] = []
    """Environment variables to pass on. A command or server always gets PATH, HOME and the like."""
    side_effects: bool | None = None
    """Whether it changes the outside world. An MCP tool is assumed to, unless its server marks it read-only."""
    consent: bool = False
    """Let it run despite side effects."""
    timeout: float = Field(30, gt=0)
    """Seconds per call."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        foreign = ("description", "arguments", "parameters") if self.mcp else ("descriptions", "only", "shared")
        for key in sorted(self.model_fields_set.intersection(foreign)):
            raise ValueError(f"`{key}` is {'not' if self.mcp else 'only'} for an MCP server")
        return self._one_of("python", "command", "mcp")


class Examples(Record):
    """The file of few-shot examples that an agent is shown."""

    file: SystemPath
    """A JSONL file of `input` and `reply`.

    A row's `steps` can hold the messages between the two.
    """
    nearest: int | None = Field(None, gt=0)
    """Show only this many similar examples. They are chosen for each input. Without it, all are shown."""
    embeddings: EmbeddingSpec | None = None
    """The model that finds them. Without it, tuner uses TF-IDF."""

    @model_validator(mode="after")
    def _embeds_to_choose(self) -> Self:
        if self.embeddings and not self.nearest:
            raise ValueError("`embeddings` needs `nearest`, the number of similar examples to show")
        return self


class AppExamples(Examples):
    """A block of few-shot examples in a prompt file. `file` has them too, each with the case that it was made from.

    With `nearest`, the block is written anew for each input, so the application has to run through tuner.
    """

    into: SystemPath
    """The prompt file that holds them."""


class App(_Program):
    """The user's own application, which answers the cases in place of `agents`."""

    url: str | None = None
    """An HTTP endpoint.

    It is sent the case and the tracked files.
    """
    interpreter: str | None = None
    """The Python that runs the function.

    It doesn't need tuner installed.
    """
    preload: list[str] = []
    """Slow libraries to import only once.

    Each case is then forked from that process. It needs a Python function or script.
    """
    model: str | None = None
    """Send all calls to this model.

    It serves them whatever name they ask for.
    """
    output: str | None = None
    """The JSON path to grade, such as `messages.-1.content`."""
    proxy: bool = True
    """Route model calls through tuner. Otherwise they are neither counted nor cached."""
    env: dict[str, str] = {}
    """Environment variables to set. The application also gets tuner's own."""
    link: list[SystemPath] = []
    """Large paths to link instead of copying.

    Each copy of the application shares them with the original.
    """
    ignore: list[str] = []
    """Globs of paths not to copy."""
    max_calls: int = Field(32, gt=0)
    """The most model calls per case. A case that needs more is a miss."""
    timeout: float = Field(120, gt=0)
    """Seconds per turn, excluding proxied calls."""
    checkout: bool = True
    """Run `command` inside a repository case's checkout. Otherwise it has to answer with patches."""
    confine: bool = True
    """Hide your other files from it. It then sees only the checkout and the installed programs."""
    examples: AppExamples | None = None
    """It takes an agent's `examples` keys, and also:"""

    @property
    def runs_python(self) -> bool:
        """Whether it is a Python function, script or module."""
        return bool(self.python or _PYTHON_SCRIPT.match("\0".join(words(self.command or ""))))

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.url is not None and not (is_url(self.url) and urlsplit(self.url).hostname):
            raise ValueError("`url` must begin with http:// or https:// and name a host")
        if self.interpreter and not self.python:
            raise ValueError("`interpreter` is only for `python`")
        if self.preload and not self.runs_python:
            raise ValueError("`preload` needs `python`, or a command such as `python app.py` or `python -m app`")
        return self._one_of("python", "command", "url")
