"""Providers and models, as either config file names them."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from tuner.core.errors import InputError, suggest
from tuner.core.hashing import digest
from tuner.core.messages import Params
from tuner.core.record import Record

_READY = ("openai", "anthropic", "openrouter", "ollama", "vllm", "llamacpp", "litellm", "local")
"""The types that work without settings, so that a model may name one as its provider."""
BUILT_IN = (*_READY, "azure", "command")
_THROUGH_LITELLM = ("bedrock", "vertex_ai", "gemini")
_OPEN_WEIGHTS = re.compile(r"openai/(gpt-oss|circuit-sparsity)")
_BARE_NAMES = {"openai": r"(ft:)?(gpt-\d|chatgpt-|o\d(-|$))[\w.:-]*", "anthropic": r"claude-[\w.-]+"}
_SECONDS, _ANALYST_SECONDS = 120.0, 1200.0


class Provider(Record):
    """A service that serves models."""

    type: str = Field("openai", json_schema_extra={"anyOf": [{"enum": list(BUILT_IN)}, {"pattern": ".:."}]})
    """`openai`, `anthropic`, `azure`, `openrouter`, `ollama`, `vllm`, `llamacpp`, `litellm`, `local`, `command` or your
    own `file.py:Class`.
    """
    options: dict[str, JsonValue] = {}
    """Arguments for LiteLLM or your class. Write a secret as `${VAR}`."""
    base_url: str | None = None
    """The API's address.

    The default is the usual address of that type.
    """
    api_key_env: str | None = None
    """The variable that holds the API key. Without it, the usual key is sent only to the service's own host."""
    headers: dict[str, str] = {}
    """Extra HTTP headers, with secrets as `${VAR}`."""
    api: Literal["auto", "chat", "responses"] = "auto"
    """`chat` or `responses` forces that OpenAI API.

    `auto` uses Chat Completions until a model asks for Responses.
    """
    api_version: str | None = None
    """Azure's dated API version. Without it, Azure's v1 API is used."""
    command: str | list[str] | None = None
    """The program for `type: command`. It runs without a shell."""
    io: Literal["json", "text"] = "json"
    """The program's format, `json` or `text`."""
    env: list[str] = []
    """Environment variables to pass to it.

    It always gets PATH, HOME and the like.
    """
    timeout: float | None = Field(None, gt=0, le=86_400)
    """Seconds per call (120, or 1200 for the analyst)."""
    retries: int = Field(3, ge=0)
    """Retries after a temporary error.

    There are three times as many while the provider says that it is busy.
    """
    concurrency: int | None = Field(None, gt=0)
    """The most simultaneous calls. The default is the number of workers."""
    device: str = "auto"
    """A local model's device: `cpu`, `cuda`, `cuda:N` or `mps`.

    `auto` tries CUDA, then MPS, then the CPU.
    """
    dtype: Literal["auto", "float32", "bfloat16", "float16", "int8", "nf4"] = "auto"
    """`float32`, `bfloat16`, `float16`, `int8` or `nf4` (QLoRA).

    `auto` is bfloat16 on a CPU or CUDA GPU that has it, and otherwise float32.
    """
    device_map: Literal["auto", "balanced", "balanced_low_0", "sequential"] | dict[str, int | str] | None = None
    """Spreads a model over devices, as in transformers."""
    max_memory: dict[int | str, str] = {}
    """Each device's limit, such as `{0: 20GiB}`.

    It goes with `device_map`.
    """
    batch_size: int = Field(64, gt=0)
    """A local model's largest batch.

    Long prompts get smaller batches.
    """

    @property
    def argv(self) -> list[str]:
        return shlex.split(self.command) if isinstance(self.command, str) else list(self.command or [])

    @property
    def is_plugin(self) -> bool:
        return self.type not in BUILT_IN

    def seconds_for(self, model: str) -> float:
        """Return the time that one call may take. `model` is a name under `models:`, or a role."""
        return self.timeout or (_ANALYST_SECONDS if model == "analyst" else _SECONDS)

    @field_validator("type")
    @classmethod
    def _names_a_class(cls, name: str) -> str:
        if name not in BUILT_IN and ":" not in name:
            raise ValueError(f"there is no type '{name}'. {suggest(name, BUILT_IN)} Name your own as file.py:Class")
        return name

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if (self.type == "command") != bool(self.argv):
            raise ValueError("`type: command` needs a `command`, and no other type takes one")
        if self.options and not self.is_plugin and self.type != "litellm":
            raise ValueError(
                "only LiteLLM or your own class takes `options`. To add request fields, use the model's `extra`"
            )
        if self.type == "azure" and not self.base_url:
            raise ValueError("Azure needs a `base_url`, such as https://NAME.openai.azure.com")
        return self


class ModelSpec(Params):
    """A model's name at a provider, with its sampling settings."""

    provider: str
    """Needed unless `name` shows it, like `anthropic/NAME`. Give a name under `providers`, or a built-in type."""
    name: str
    """The model's name."""
    revision: str | None = None
    """Its revision on Hugging Face."""
    context: int | None = Field(None, gt=0)
    """The context size, for servers that silently truncate.

    It is counted in tokens.
    """

    @property
    def params(self) -> Params:
        return Params(**{name: getattr(self, name) for name in Params.model_fields})

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        value = {"name": value} if isinstance(value, str) else value
        if isinstance(value, dict) and "provider" not in value and isinstance(value.get("name"), str):
            provider, name = _provider_of(value["name"])
            return {**value, "provider": provider, "name": name}
        return value


class EmbeddingSpec(ModelSpec):
    """A model that turns texts into vectors, such as `openai/text-embedding-3-small` or a local encoder."""

    @property
    def key(self) -> str:
        """The name under which a system's routes have it. Two that differ in any setting have different keys."""
        return f"{self.name} (embeddings {digest(self.compact())[:6]})"


@dataclass(frozen=True)
class Route:
    """A model together with its provider: all that is needed to reach it."""

    provider: Provider
    model: ModelSpec

    @property
    def embeds(self) -> bool:
        return isinstance(self.model, EmbeddingSpec)

    def named(self, name: str) -> "Route":
        """Return the same route, with another name for its model."""
        return Route(self.provider, self.model.model_copy(update={"name": name}))


def named_model(name: str) -> ModelSpec:
    """Return the model that a name such as `anthropic/NAME` stands for. Its provider needs no entry in a config."""
    try:
        provider, name = _provider_of(name)
    except ValueError as error:
        raise InputError(f"Cannot use that model: {error}.") from None
    return ModelSpec(provider=provider, name=name)


def split_name(name: str) -> tuple[str | None, str]:
    """Return the type of provider that a model's name shows, if any, and the model's name at that provider."""
    prefix, _, rest = name.partition("/")
    if prefix in _THROUGH_LITELLM and rest:
        return "litellm", name
    if prefix in _READY and rest and not _OPEN_WEIGHTS.match(name):
        # OpenRouter's names all have a maker in front, and `openrouter/auto` is one of them.
        return prefix, name if prefix == "openrouter" and "/" not in rest else rest
    return next((kind for kind, pattern in _BARE_NAMES.items() if re.fullmatch(pattern, name)), None), name


def with_built_in(providers: Mapping[str, Provider]) -> dict[str, Provider]:
    """Add the providers that a model may name without defining them. One that is defined wins."""
    return {**_built_in(), **providers}


@cache
def _built_in() -> dict[str, Provider]:
    return {kind: Provider(type=kind) for kind in _READY}


def _provider_of(name: str) -> tuple[str, str]:
    kind, rest = split_name(name)
    if kind is None and not re.fullmatch(r"[^$:]*/[^$:]+", name):  # A hub name or a folder runs here.
        raise ValueError(
            f"tuner can't tell which provider serves '{name}'. Put the provider in front, as in anthropic/NAME"
        )
    return kind or "local", rest
