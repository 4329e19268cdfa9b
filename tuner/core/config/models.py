"""Providers and models, as either config file names them."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from tuner.core.messages import Params
from tuner.core.record import Record


class Provider(Record):
    type: Literal["openai", "local"] = "openai"
    base_url: str | None = None
    api_key_env: str | None = None
    """The name of the variable that holds the key. Without one, no key is sent."""
    timeout: float = Field(120, gt=0)
    retries: int = Field(3, ge=0)
    device: str = "auto"
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    batch_size: int = Field(32, gt=0)


class ModelSpec(Params):
    provider: str
    name: str
    revision: str | None = None

    @property
    def params(self) -> Params:
        return Params(**{name: getattr(self, name) for name in Params.model_fields})


@dataclass(frozen=True)
class Route:
    """A model together with its provider: all that is needed to reach it."""

    provider: Provider
    model: ModelSpec
