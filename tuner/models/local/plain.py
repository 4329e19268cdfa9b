"""What a program on plain transformers must know in order to run an export as tuner ran it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tuner.core.messages import Message, Params
from tuner.models.local.row import longest_reply

if TYPE_CHECKING:
    from tuner.models.local.base import Base

TEMPLATE = "chat_template.jinja"


@dataclass(frozen=True)
class PlainUse:
    """How to load a model and ask it, without tuner."""

    loader: str
    """The name of the class in transformers."""
    quantisation: dict[str, object]
    """The arguments of `BitsAndBytesConfig`, if tuner rounded the base."""
    own_template: bool
    """Whether the chat template differs from the base's."""
    longest: int
    end_token: int
    """What closes a reply in the template, which need not be the tokenizer's own end token."""
    lead: str
    """What stands between a prompt and an answer that is given without thinking."""
    thinks: bool


def plain_use(base: "Base", params: Params) -> PlainUse:
    from tuner.models.local.loading import model_class, rounding_options

    chat, asked = base.chat(params), [Message(role="user", content="Hello")]
    reply = chat.target([*asked, Message(role="assistant", content="Hello")])
    return PlainUse(
        loader=model_class(base.model.config).__name__,
        quantisation=rounding_options(base.placement),
        own_template=chat.template is not None,
        longest=longest_reply(params, thinks=chat.thinks),
        end_token=reply[-1],
        lead=base.tokenizer.decode(reply).rpartition("Hello")[0] if chat.thinks else "",
        thinks=chat.thinks,
    )
