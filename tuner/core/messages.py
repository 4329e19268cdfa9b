"""What goes to a model, and what comes back."""

from collections.abc import Callable
from operator import not_
from pathlib import Path
from typing import Any, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from tuner.core.answers import AnswerSet
from tuner.core.raw import RawReply, RawRequest
from tuner.core.record import Record
from tuner.core.thinking import split_thinking


class ToolCall(Record):
    """A model's request to call one tool."""

    id: str
    name: str
    arguments: str
    """The model's own text, which may not be valid JSON."""
    extra: dict[str, Any] = Field(default={}, exclude_if=not_)
    """The provider's own fields, such as a signature. They go back to it as they came."""


class ToolSpec(Record):
    """A tool as it is described to a model."""

    name: str
    description: str = ""
    parameters: dict[str, Any] = {"type": "object", "properties": {}}
    strict: bool | None = Field(default=None, exclude_if=lambda strict: strict is None)
    """Whether the provider should hold the model's arguments to `parameters`."""


class Message(Record):
    """One turn of a conversation."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str | list[dict[str, Any]] = ""
    """Text, or OpenAI-style parts (`text`, `image_url`)."""
    tool_calls: list[ToolCall] = []
    tool_call_id: str | None = None
    extra: dict[str, Any] = Field(default={}, exclude_if=not_)
    """The provider's own fields, such as signed thinking. They are sent back to it unchanged."""

    def portable(self) -> "Message":
        """Return the message without the fields that only its own provider understands."""
        calls = [call.model_copy(update={"extra": {}}) for call in self.tool_calls]
        return self.model_copy(update={"tool_calls": calls, "extra": {}})

    @property
    def text(self) -> str:
        """The text of `content`."""
        if isinstance(self.content, str):
            return self.content
        return "\n".join(str(part["text"]) for part in self.content if "text" in part)


class Params(Record):
    """Sampling settings. The provider decides any that you leave out."""

    temperature: float | None = Field(None, ge=0)
    """The sampling temperature. A local model is greedy without it."""
    top_p: float | None = Field(None, gt=0, le=1)
    """The nucleus sampling cutoff."""
    max_tokens: int | None = Field(None, gt=0)
    """The longest reply. A local model defaults to 512 tokens, or 4,096 with thinking."""
    stop: list[str] = []
    """Strings that end the reply."""
    thinking: bool | None = Field(default=None, exclude_if=lambda thinking: thinking is None)
    """Whether a local model thinks first. Without it, the chat template decides."""
    extra: dict[str, Any] = {}
    """Extra request fields, such as `chat_template_kwargs`.

    They are sent as they are.
    """


class Adapter(Record):
    """A LoRA adapter as peft writes it, with each file's place in the object store."""

    name: str
    hash: str
    files: dict[str, Path]


class Request(Record):
    """One call to a model."""

    model: str
    """A name under `models:`, or a role such as `analyst`."""
    messages: list[Message]
    tools: list[ToolSpec] = Field(default_factory=list)
    params: Params = Field(default_factory=Params)
    """The sampling settings, with the same keys as a model in agents.yaml."""
    adapter: Adapter | None = None
    shape: dict[str, Any] | None = None
    """The JSON Schema that the reply should follow. A provider enforces it if it can."""
    labels: list[str] = Field(default_factory=list)
    """The only replies that a local model may give."""
    answers: AnswerSet | None = None
    """What an encoder chooses from, if it has neither a head nor `labels`."""
    logprobs: bool = False
    """Asks an endpoint for the log-probability of each token that it writes."""
    embed: list[str] = Field(default_factory=list)
    """Texts for an embedding model, in place of `messages`."""
    shared: bool = Field(default=False, exclude=True)
    """The reply serves all of a system's tries. It is metered, but is no part of the cost of the one that asked."""
    most_letters: int | None = None
    """Stop a local model, with the finish reason `too_long`, once its answer has more letters than this."""
    seed: int = 0
    """Tells apart requests that are otherwise equal, and seeds a local model's sampling."""
    case: str = ""
    """The case that the cost is charged to. It doesn't affect the reply."""
    raw: RawRequest | None = None
    """The request as an application sent it, to be passed on unchanged."""
    on_text: SkipJsonSchema[Callable[[str], None] | None] = Field(default=None, exclude=True, repr=False)
    """Gets each piece of the answer as it is written, from a back end that can stream."""
    on_chunk: SkipJsonSchema[Callable[[RawReply], None] | None] = Field(default=None, exclude=True, repr=False)
    """Gets each piece of the provider's response to `raw`, as it arrives."""


class Usage(Record):
    """The calls and tokens that some work took."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The part of `input_tokens` that the provider read from its cache."""
    cache_write_tokens: int = Field(default=0, exclude_if=not_)
    """The part of `input_tokens` that the provider wrote to its cache."""
    cache_write_1h_tokens: int = Field(default=0, exclude_if=not_)
    """The part of `cache_write_tokens` that is kept for an hour, which costs more."""
    reasoning_tokens: int = 0
    """The part of `output_tokens` that the reply does not show."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: getattr(self, name) + getattr(other, name) for name in Usage.model_fields})


class Reply(Record):
    """A model's answer to one request, with what it cost."""

    text: str = ""
    """The model's output, which may include its thinking."""
    thinking: str = ""
    """Any reasoning that the provider returned separately."""
    tool_calls: list[ToolCall] = Field(default_factory=list)
    extra: dict[str, Any] = Field(default={}, exclude_if=not_)
    """The provider's own fields on the message."""
    finish: Literal["stop", "length", "tool_calls", "filtered", "too_long"] = "stop"
    refused: bool = Field(default=False, exclude_if=not_)
    """The text is the model's refusal to answer."""
    usage: Usage = Usage(calls=1)
    cost: float | None = None
    """The cost, if the provider reported one."""
    served_by: str = ""
    """The model that answered, as the provider names it."""
    seconds: float = 0.0
    token_ids: list[int] | None = None
    logprobs: list[float] | None = None
    confidence: float | None = None
    """For a model that is restricted to labels: this label's probability."""
    vectors: list[str] = Field(default=[], exclude_if=not_)
    """One for each text of `Request.embed`: 32-bit floats in Base64."""
    raw: RawReply | None = Field(default=None, exclude_if=not_)
    """The provider's response to a `Request.raw`, as it came."""

    @property
    def answer(self) -> str:
        """The text without its thinking."""
        return split_thinking(self.text, cut_off=self.finish == "length", apart=bool(self.thinking)).answer

    @property
    def message(self) -> Message:
        return Message(role="assistant", content=self.text, tool_calls=self.tool_calls, extra=self.extra)
