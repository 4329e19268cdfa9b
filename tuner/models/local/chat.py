"""A model's chat format: messages to token ids, and generated tokens back to text and tool calls."""

import json
from collections.abc import Sequence
from typing import Any

from tuner.core.errors import InputError
from tuner.core.messages import Message, ToolCall, ToolSpec


class Chat:
    def __init__(self, name: str, tokenizer: Any, end_tokens: Sequence[int]) -> None:
        if not tokenizer.chat_template:
            raise InputError(f"The model '{name}' has no chat template.", "Use its instruct or chat variant.")
        self._name = name
        self._tokenizer = tokenizer
        self.end_tokens = tuple(end_tokens)

    def prompt(self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()) -> list[int]:
        text = self._render(messages, tools, open_turn=True)
        if tools and text == self._render(messages, (), open_turn=True):
            raise InputError(
                f"The chat template of '{self._name}' has no place for tools.", "Use a model that was trained on them."
            )
        return self._encode(text)

    def target(self, conversation: Sequence[Message], tools: Sequence[ToolSpec] = ()) -> list[int]:
        """What the model should generate to give the conversation's last message, with the token that ends it."""
        opened = self._render(conversation[:-1], tools, open_turn=True)
        closed = self._render(conversation, tools, open_turn=False)
        turn = self._encode(closed[len(opened) :]) if closed.startswith(opened) else []
        end = next((at for at, token in enumerate(turn) if token in self.end_tokens), len(turn))
        # A template may dress up a past turn (an empty reasoning block), which a reply must not learn to repeat.
        body = turn[:end] if conversation[-1].tool_calls else self._encode(conversation[-1].text)
        return [*body, *(turn[end : end + 1] or self.end_tokens[:1])]

    def text(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))

    def parse(self, text: str) -> tuple[str, list[ToolCall]]:
        """The text of a reply and its tool calls. No call format is recognised, so a call stays in the text."""
        return text, []

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _render(self, messages: Sequence[Message], tools: Sequence[ToolSpec], *, open_turn: bool) -> str:
        turns = [self._turn(message) for message in messages]
        specs = [{"type": "function", "function": tool.model_dump()} for tool in tools]
        try:
            text = self._tokenizer.apply_chat_template(
                turns, tools=specs or None, add_generation_prompt=open_turn, tokenize=False
            )
        except Exception as error:  # A template is the model's own code, and can raise anything.
            raise InputError(
                f"The chat template of '{self._name}' refused the messages: {error}.",
                "Change the messages to suit it, or use another model.",
            ) from error
        return str(text)

    def _turn(self, message: Message) -> dict[str, Any]:
        if not isinstance(message.content, str) and any("text" not in part for part in message.content):
            raise InputError(
                f"The local model '{self._name}' reads only text, and a message holds an image or another attachment.",
                "Use an OpenAI-compatible endpoint for these cases.",
            )
        turn: dict[str, Any] = {"role": message.role, "content": message.text}
        if message.tool_calls:
            turn["tool_calls"] = [_call(call) for call in message.tool_calls]
        if message.tool_call_id is not None:
            turn["tool_call_id"] = message.tool_call_id
        return turn


def _call(call: ToolCall) -> dict[str, Any]:
    try:
        arguments = json.loads(call.arguments)
    except ValueError:
        arguments = call.arguments
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
