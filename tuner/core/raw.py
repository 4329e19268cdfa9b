"""An application's HTTP request to a model's API, and the answer, as they were sent."""

import re
from typing import Any, Literal

from pydantic import Field

from tuner.core.record import Record

Api = Literal["chat", "responses", "anthropic", "gemini"]


class RawRequest(Record):
    """A request that the proxy passes on. Only `api`, `path` and `digest` go into the key of its reply."""

    api: Api
    kind: Literal["generate", "embed", "free", "other"] = Field(exclude=True)
    """Replies to the first two are stored. `free` is for listing models and counting tokens."""
    path: str
    """From the API's base URL, with the query, and without any key."""
    digest: str
    """A hash of the body and headers, less what decides no reply."""
    method: str = Field("POST", exclude=True)
    body: bytes = Field(b"", exclude=True, repr=False)
    headers: dict[str, str] = Field({}, exclude=True, repr=False)
    """With the application's own key."""
    model: str = Field("", exclude=True)
    """The name that the application asked for."""
    origin: str = Field("", exclude=True)
    """The base URL of the application's own provider, if the request goes there and not to a configured one."""
    added: dict[str, Any] = Field({}, exclude=True)
    """The configured model's `extra`, less what the application sets itself."""
    needs_usage: bool = Field(False, exclude=True)
    """A token or cost limit is in force, so an estimate of its tokens will not do."""
    untranslatable: str = Field("", exclude=True)
    """Why no other API could carry the request, if none could."""

    @property
    def is_for_chat_model(self) -> bool:
        """Whether a configured model takes it in place of the one that it names."""
        return self.kind == "generate" or (self.kind == "free" and bool(re.search("/models|[tT]okens", self.path)))


class RawReply(Record):
    """A provider's answer, or the part of a streamed one that has just arrived."""

    status: int = 200
    headers: dict[str, str] = {}
    body: bytes = b""
