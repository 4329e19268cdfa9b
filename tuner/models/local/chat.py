"""A model's chat format: messages to token ids, and generated tokens back to text and tool calls."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Any

from tuner.core.errors import InputError
from tuner.core.messages import Message, ToolCall, ToolSpec
from tuner.core.thinking import split_thinking
from tuner.models.local.calls import arguments_of, in_plain_turns, parse_bare, parse_tagged
from tuner.models.local.labels import Holding, LabelTree
from tuner.models.local.template import with_arguments, with_reply_begun, with_system_as_user
from tuner.models.local.thinking import CHANNELS, FIELDS, TAGS, Marks, State, find_marks, has_marks

Parser = Callable[[str], tuple[str, list[ToolCall]]]

_KEPT_TREES = 8
_MARK_TOKENS = 48
"""Enough to spell any mark of thinking, letter by letter."""
_QUESTION = Message(role="user", content="Hello")
_ANSWER = Message(role="assistant", content="Sample-answer")
_SYSTEM = Message(role="system", content="Sample-instruction")
_THOUGHT = "Sample-thought"
_SAMPLE_TOOL = ToolSpec(name="look", description="Finds a sample.")
_SAMPLE_CALL = ToolCall(id="call00000", name="look", arguments='{"word": "cat"}')
_SAMPLE = [
    _QUESTION,
    Message(role="assistant", tool_calls=[_SAMPLE_CALL]),
    Message(role="tool", content="A sample was found.", tool_call_id=_SAMPLE_CALL.id),
]


class Chat:
    """Turns messages into a model's tokens by its chat template, and its tokens into text and tool calls.

    What a template does with a system prompt, thinking and tools is found by rendering samples.
    """

    def __init__(
        self,
        name: str,
        tokenizer: Any,
        end_tokens: Sequence[int],
        thinking: bool | None = None,
        arguments: Mapping[str, Any] = {},
    ) -> None:
        if not tokenizer.chat_template:
            raise InputError(f"The model '{name}' has no chat template.", "Use its instruct or chat variant.")
        self._name = name
        self._tokenizer = tokenizer
        self.end_tokens = tuple(end_tokens)
        self._thinking = thinking
        self._holdings = lru_cache(_KEPT_TREES)(self._holding)
        switch = {} if thinking is None else {"enable_thinking": thinking, "thinking": thinking}
        own = [tokenizer.get_chat_template(), tokenizer.get_chat_template(tools=[_SAMPLE_TOOL])]
        self._templates = [with_arguments(template, {**switch, **arguments}) for template in own]
        if (asked := self._sample([_QUESTION])) and _QUESTION.text not in asked:
            raise InputError(f"The chat template of '{name}' leaves out a message of plain text.", "Use another model.")
        if _SYSTEM.text not in self._sample([_SYSTEM, _QUESTION]):
            self._templates = list(map(with_system_as_user, self._templates))
        self.marks = self._find_marks(own[0])
        if self.marks and thinking is False and (lead := self._lead(self._sample([_QUESTION]), "")):
            self._templates = [with_reply_begun(each, lead, self.marks.closes) for each in self._templates]
        self.template: str | None = None if self._templates[0] == own[0] else self._templates[0]
        """The template that is used, if it is not the model's own as it stands."""
        self._hidden = _hidden_tokens(tokenizer, self.marks) | set(self.end_tokens)

    @cached_property
    def thinks(self) -> bool:
        """Whether the model is left to think before it answers."""
        return self._state(self._sample([_QUESTION])) != "closed"

    def prompt(self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()) -> list[int]:
        return self._encode(self._render(messages, tools, open_turn=True))

    def state(self, prompt: Sequence[int]) -> State:
        return self._state(self._tokenizer.decode(prompt[-_MARK_TOKENS:])) if self.marks else "closed"

    def has_closed(self, reply: Sequence[int]) -> bool:
        """Whether the last few tokens of a reply end its thinking."""
        return self.marks is not None and self.marks.closes in self.text(reply[-_MARK_TOKENS:])

    def target(self, conversation: Sequence[Message], tools: Sequence[ToolSpec] = (), thought: str = "") -> list[int]:
        """Return the tokens that the model should generate for the conversation's last message, with its end token.

        `thought` came before that message. It is left out unless the prompt lets the model think.
        """
        *before, reply = conversation
        opened = self._render(before, tools, open_turn=True)
        if self.marks and (parts := split_thinking(reply.text)).answer != reply.text:
            reply, thought = reply.model_copy(update={"content": parts.answer}), parts.thinking
        thought = "" if self._state(opened) == "closed" else thought
        turn = self._own_turn(before, reply, tools, thought, opened)
        tokens = self._continuation(opened, turn or self._lead(opened, thought) + self._bare_turn(reply, tools))
        quoted = sum(token in self.end_tokens for token in self._encode(reply.text))
        ends = [at for at, token in enumerate(tokens) if token in self.end_tokens][quoted:]
        return tokens[: ends[0] + 1] if ends else [*tokens, *self.end_tokens[:1]]

    def holding(self, labels: Sequence[str], prompt: Sequence[int]) -> Holding | None:
        """Return what holds the reply to this prompt to the labels, if there are any."""
        return self._holdings(tuple(labels), self.state(prompt)) if labels else None

    def text(self, tokens: Sequence[int]) -> str:
        """Decode tokens. Of the special ones, only those that mark thinking are kept."""
        shown = [token for token in tokens if token not in self._hidden]
        return str(self._tokenizer.decode(shown, clean_up_tokenization_spaces=False))

    def parse(self, text: str) -> tuple[str, list[ToolCall]]:
        """Split a reply into its text and its tool calls."""
        return (self._own_calls or parse_tagged)(text) if "{" in text else (text, [])

    def _own_turn(
        self, before: Sequence[Message], reply: Message, tools: Sequence[ToolSpec], thought: str, opened: str
    ) -> str:
        """Return the reply as the template writes it, or "" if that does not go on from the prompt with the thought."""
        closed = self._render([*before, reply], tools, open_turn=False, thought=thought)
        turn = closed[len(opened) :] if closed.startswith(opened) else ""
        stays_open = self.marks and self._state(opened) == "open" and self.marks.closes not in turn
        return "" if stays_open or thought not in turn else turn

    def _bare_turn(self, reply: Message, tools: Sequence[ToolSpec] = ()) -> str:
        """Return a reply as the template writes it after any thinking, with what ends the turn."""
        opened = self._render([_QUESTION], tools, open_turn=True)
        closed = self._render([_QUESTION, reply], tools, open_turn=False)
        if self.marks and self.marks.closes in closed[closed.rfind(_QUESTION.text) :]:
            return closed.rpartition(self.marks.closes)[2].removeprefix(self.marks.gap)
        if self.marks and self._state(opened) != "unopened":
            opened = opened[: max(opened.rfind(self.marks.opens), 0) or opened.rfind(self.marks.closes)]
        if closed.startswith(opened):
            return closed[len(opened) :]
        start = closed.rfind(reply.text) if reply.text else -1
        return closed[common_length(opened, closed) if start < 0 else start :]

    def _lead(self, prompt: str, thought: str) -> str:
        return self.marks.lead(self._state(prompt), thought) if self.marks else ""

    def _state(self, prompt: str) -> State:
        return self.marks.state(prompt) if self.marks else "closed"

    def _find_marks(self, own: str) -> Marks | None:
        """Find how the model marks its thinking, unless it has none or the template's own switch has turned it off."""
        samples = [self._sample([_QUESTION, _ANSWER], _THOUGHT), self._sample([_QUESTION])]
        with suppress(InputError):  # Some templates show their marks only when thinking is switched off.
            samples.append(self._apply([_QUESTION], (), open_turn=True, chat_template=own, enable_thinking=False))
        marks = find_marks([sample.rpartition(_QUESTION.text)[2] for sample in samples], _ANSWER.text)
        if self._thinking or "enable_thinking" not in own:  # Others only name them, to strip them from earlier turns.
            return marks or next((each for each in TAGS if each.closes in own), None)
        return None if self._thinking is False and marks and marks.state(samples[1]) == "unopened" else marks

    @cached_property
    def _takes_thinking(self) -> bool:
        """Whether the template wants an earlier turn's thinking apart from its text."""
        return self.marks == CHANNELS or _THOUGHT in self._sample([_QUESTION, _ANSWER], _THOUGHT)

    @cached_property
    def _own_calls(self) -> Parser | None:
        """What reads the template's own spelling of a call, if it shows tools and results and that can be read."""
        with suppress(InputError):
            opened, called, answered = (self._apply(_SAMPLE[:n], [_SAMPLE_TOOL], open_turn=n != 2) for n in (1, 2, 3))
            if _SAMPLE_TOOL.description in opened and _SAMPLE[2].text in answered:
                turn = self._encode(called.removeprefix(opened))
                spelt = self.text(list(takewhile(lambda token: token not in self.end_tokens, turn)))
                tagged = called[called.rfind("<tool_call>") :]
                for parser, text in ((parse_tagged, tagged), (parse_bare, spelt)):
                    if parser(text)[1] == [_SAMPLE_CALL]:
                        return parser
        return None

    def _holding(self, labels: tuple[str, ...], state: State) -> Holding:
        opened, marks = self._sample([_QUESTION]), self.marks
        direct = "" if self.thinks else self._own_turn([_QUESTION], _ANSWER, (), "", opened)
        pad, _, tail = (direct or self._bare_turn(_ANSWER)).partition(_ANSWER.text)
        ending = [*self._continuation(_ANSWER.text, tail), *self.end_tokens[:1]]
        end = next((ending[: at + 1] for at, token in enumerate(ending) if token in self.end_tokens), ending)
        last = "" if marks else opened[-_MARK_TOKENS:]
        spelt = {label: [*self._continuation(last, pad + label), *end] for label in labels}
        if marks is None or state == "closed":
            return Holding(LabelTree(spelt))
        # Both of gpt-oss's channels begin alike, so there the model still chooses whether to think.
        opening = marks.opens[: common_length(marks.opens, marks.closes)] if marks == CHANNELS else marks.opens
        return Holding(
            LabelTree(spelt),
            opening=() if state == "open" else tuple(self._encode(opening)),
            optional=marks != CHANNELS and not self._thinking,
            closing=tuple(self._encode(marks.before + marks.closes)),
            gap=tuple(self._encode(marks.gap)),
        )

    def _continuation(self, before: str, text: str) -> list[int]:
        """Encode text that follows `before`. Alone, some tokenizers would put a space in front of it."""
        start, whole = self._encode(before), self._encode(before + text)
        return whole[len(start) :] if whole[: len(start)] == start else self._encode(text)

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _sample(self, messages: Sequence[Message], thought: str = "") -> str:
        """Render a sample, or return "" if the template refuses it."""
        with suppress(InputError):
            return self._apply(messages, (), open_turn=messages[-1].role == "user", thought=thought)
        return ""

    def _render(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], *, open_turn: bool, thought: str = ""
    ) -> str:
        if (tools or any(m.tool_calls or m.role == "tool" for m in messages)) and self._own_calls is None:
            messages, tools = in_plain_turns(messages, tools), ()
        return self._apply(messages, tools, open_turn=open_turn, thought=thought)

    def _apply(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], *, open_turn: bool, thought: str = "", **more: Any
    ) -> str:
        """Render messages. `thought` belongs to the last of them."""
        turns = [self._turn(message, thought * (at == len(messages))) for at, message in enumerate(messages, 1)]
        specs = [{"type": "function", "function": tool.model_dump()} for tool in tools]
        options = {"chat_template": self._templates[bool(tools)], "add_generation_prompt": open_turn, **more}
        try:
            text = self._tokenizer.apply_chat_template(turns, tools=specs or None, tokenize=False, **options)
        except Exception as error:  # A template is the model's own code, and can raise anything.
            raise InputError(
                f"The chat template of '{self._name}' refused the messages: {error}.",
                "Change the messages to suit it, or use another model.",
            ) from error
        return str(text)

    def _turn(self, message: Message, thought: str = "") -> dict[str, Any]:
        if not isinstance(message.content, str) and any("text" not in part for part in message.content):
            raise InputError(
                f"The local model '{self._name}' reads only text, and a message holds an image or another attachment.",
                "Use an OpenAI-compatible endpoint for these cases.",
            )
        turn: dict[str, Any] = {"role": message.role, "content": message.text}
        if message.role == "assistant" and has_marks(message.text) and self._takes_thinking:
            turn["content"], thought = split_thinking(message.text)
        turn |= dict.fromkeys(FIELDS, thought) if thought else {}
        if message.tool_calls:
            turn["tool_calls"] = [_call(call) for call in message.tool_calls]
        if message.tool_call_id is not None:
            turn["tool_call_id"] = message.tool_call_id
        return turn


def _call(call: ToolCall) -> dict[str, Any]:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments_of(call)}}


def common_length(first: Sequence[object], second: Sequence[object]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(first), len(second)))


def _hidden_tokens(tokenizer: Any, marks: Marks | None) -> set[int]:
    """Return the special tokens that a reply's text leaves out."""
    kept = " ".join(each.opens + each.before + each.closes for each in (*TAGS, *filter(None, [marks])))
    added = tokenizer.added_tokens_decoder.items()
    return {id for id, token in added if token.special and token.content not in kept}
