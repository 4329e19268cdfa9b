"""Providers and models, as either config file names them."""

import shlex
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, model_validator

from tuner.core.messages import Params
from tuner.core.record import Record

ProviderType = Literal["openai", "azure", "openrouter", "ollama", "vllm", "llamacpp", "command", "local"]


class Provider(Record):
    type: ProviderType = "openai"
    base_url: str | None = None
    """Without it, the usual address of that type."""
    api_key_env: str | None = None
    """The name of the variable that holds the key. Without one, only a service's own host gets its usual key."""
    headers: dict[str, str] = {}
    """More HTTP headers. Write a secret as `${VAR}`."""
    api: Literal["auto", "chat", "responses"] = "auto"
    """`auto` uses Chat Completions until a model asks for the Responses API."""
    api_version: str | None = None
    """For Azure's dated API. Without it, its v1 API is used."""
    command: str | list[str] | None = None
    """For `type: command`: a program with its arguments. No shell is involved."""
    io: Literal["json", "text"] = "json"
    """What the command reads and writes."""
    env: list[str] = []
    """The variables that the command gets beside PATH, HOME and the like."""
    timeout: float = Field(120, gt=0, le=86_400)
    """Seconds for one call."""
    retries: int = Field(3, ge=0)
    concurrency: int | None = Field(None, gt=0)
    """The most calls at one time. Without it, as many as there are workers."""
    device: str = "auto"
    dtype: Literal["auto", "float32", "bfloat16", "float16", "int8"] = "auto"
    batch_size: int = Field(64, gt=0)

    @property
    def argv(self) -> list[str]:
        return shlex.split(self.command) if isinstance(self.command, str) else list(self.command or [])

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if (self.type == "command") != bool(self.argv):
            raise ValueError("`type: command` and a `command` go together")
        if self.type == "azure" and not self.base_url:
            raise ValueError("Azure needs a `base_url`, such as https://NAME.openai.azure.com")
        return self


class ModelSpec(Params):
    provider: str
    name: str
    revision: str | None = None
    context: int | None = Field(None, gt=0)
    """The context size in tokens, for a server that cuts a longer prompt without saying so."""

    @property
    def params(self) -> Params:
        return Params(**{name: getattr(self, name) for name in Params.model_fields})


@dataclass(frozen=True)
class Route:
    """A model together with its provider: all that is needed to reach it."""

    provider: Provider
    model: ModelSpec
