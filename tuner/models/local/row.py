"""Requests while they are being answered, and which of them run together.

Batches and their shared prefixes depend on the rows alone, never on what is cached.
"""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from tuner.core.errors import LimitError
from tuner.core.hashing import derive_seed
from tuner.core.messages import Params, Reply, Request, ToolCall, Usage
from tuner.core.thinking import names_a_tag, split_thinking
from tuner.models.local.chat import Chat, common_length
from tuner.models.local.labels import Holding

DEFAULT_MAX_TOKENS = 512
THINKING_MAX_TOKENS = 4096
_CALL = "<tool_call>"


def longest_reply(params: Params, *, thinks: bool) -> int:
    return params.max_tokens or (THINKING_MAX_TOKENS if thinks else DEFAULT_MAX_TOKENS)


class Row:
    """One request while it is being answered: its prompt, and the tokens so far."""

    def __init__(self, index: int, request: Request, chat: Chat, context: int) -> None:
        self.index = index
        self.request = request
        self.prompt = chat.prompt(request.messages, request.tools)
        if len(self.prompt) >= context:
            raise LimitError(
                f"The prompt has {len(self.prompt)} tokens, and the model's context holds {context}.",
                "Shorten the prompt or the input.",
            )
        self._chat = chat
        self._state = chat.state(self.prompt)
        holding = chat.holding(request.labels, self.prompt)
        wanted = longest_reply(request.params, thinks=self._state != "closed")
        self._held = HeldReply(holding, chat, wanted) if holding else None
        self.limit = min(self._held.longest if self._held else wanted, context - len(self.prompt))
        # With the seed alone, all the cases of a wave would be lucky or unlucky together.
        self.random = random.Random(derive_seed(request.seed, self.prompt))
        self.shared = 0
        """How many of the prompt's tokens come from its batch's prefix."""
        self.tokens: list[int] = []
        self.logprobs: list[float] = []
        self.finish: Literal["stop", "length", "too_long"] | None = None
        self._stops = [stop for stop in request.params.stop if stop and not holding]
        self._most_letters = None if holding else request.most_letters
        self._streamed = 0
        self._may_think = self._state != "closed" or any(names_a_tag(m.text) for m in request.messages)

    @property
    def allowed(self) -> tuple[int, ...] | None:
        """The tokens that may come next, if the reply is held to labels."""
        return self._held.allowed(self.tokens) if self._held else None

    def append(self, token: int, logprob: float) -> None:
        self.tokens.append(self._held.take(self.tokens, token) if self._held else token)
        self.logprobs.append(logprob)
        if self._held and (whole := self._held.settled(self.tokens)):
            self.logprobs += [0.0] * (len(whole) - len(self.tokens))
            self.tokens, self.finish = whole, "stop"
        elif self.tokens[-1] in self._chat.end_tokens or (self._stops and self._find_stop(self._text()) is not None):
            self.finish = "stop"
        elif len(self.tokens) >= self.limit:
            self.finish = "length"
        elif self._cannot_pass():
            self.finish = "too_long"
        if self.request.on_text and not self._held:
            self._stream(self.request.on_text)

    @property
    def text(self) -> str:
        """The reply so far. Thinking that the prompt opened gets its opening mark, so that it is never an answer."""
        marks, said = self._chat.marks, self._text()
        return (marks.opens if marks and self._state == "open" else "") + said[: self._find_stop(said)]

    def reply(self, served_by: str, seconds: float) -> Reply:
        text, thought, confidence = self.text, "", None
        calls: list[ToolCall] = []
        if self._held and (label := self._held.label(self.tokens)):
            text, thought = label, split_thinking(text).thinking
            confidence = math.exp(sum(self.logprobs[self._held.start :]))
        else:
            text, calls = self._chat.parse(text)
        return Reply(
            text=text,
            thinking=thought,
            tool_calls=calls,
            finish="tool_calls" if calls else self.finish or "length",
            usage=Usage(
                calls=1, input_tokens=len(self.prompt), output_tokens=len(self.tokens), cached_tokens=self.shared
            ),
            served_by=served_by,
            seconds=seconds,
            token_ids=self.tokens,
            logprobs=self.logprobs,
            confidence=confidence,
        )

    def _stream(self, on_text: Callable[[str], None]) -> None:
        """Pass on the new text, short of an end that may be half of a character or the start of a stop or a call."""
        text = self.text.partition(_CALL)[0]
        if self.request.tools and split_thinking(text).answer.lstrip().startswith(("{", "[")):
            return  # It may be a call without tags.
        if not self.finish:
            ends = (*self._stops, _CALL)
            begun = (size for end in ends for size in range(len(end)) if text.endswith(end[:size]))
            text = text[: len(text) - max(begun, default=0)].rstrip("\ufffd")
        if len(text) > self._streamed:
            on_text(text[self._streamed :])
            self._streamed = len(text)

    def _cannot_pass(self) -> bool:
        """Whether the answer is too long already. Until its thinking has ended, a model that may think has none."""
        if self._most_letters is None:
            return False
        if self._may_think:
            self._may_think = not self._chat.has_closed(self.tokens)
            return False
        answer = split_thinking(self.text, cut_off=True).answer
        # Its end may yet turn out to be the start of a stop string.
        return sum(map(str.isalpha, answer)) > self._most_letters + max(map(len, self._stops), default=0)

    def _text(self) -> str:
        return self._chat.text(self.tokens)

    def _find_stop(self, text: str) -> int | None:
        return min((text.index(stop) for stop in self._stops if stop in text), default=None)


class HeldReply:
    """Leads one reply through its thinking, of at most `budget` tokens, to a label."""

    def __init__(self, holding: Holding, chat: Chat, budget: int) -> None:
        self._holding, self._chat, self._budget = holding, chat, budget
        self._due = list(holding.opening)
        self.start = None if holding.closing else 0
        """Where the label begins, once that is known."""
        self.longest = DEFAULT_MAX_TOKENS + (budget if holding.closing else 0)  # A label is not cut short.

    def allowed(self, tokens: Sequence[int]) -> tuple[int, ...] | None:
        if self._due:
            direct = self._holding.tree.allowed(()) if self._holding.optional and not tokens else ()
            return (self._due[0], *direct)
        return None if self.start is None else self._holding.tree.allowed(tokens[self.start :])

    def take(self, tokens: Sequence[int], token: int) -> int:
        """Follow the model's next token and return it, or the one that takes its place to end the thinking."""
        holding = self._holding
        if self._due:
            if self._due.pop(0) != token:  # It chose not to think.
                self._due, self.start = [], 0
        elif self.start is None and self._chat.has_closed([*tokens, token]):
            self._due = list(holding.gap)
            self.start = len(tokens) + 1 + len(self._due)
        elif self.start is None and (token in self._chat.end_tokens or len(tokens) >= self._budget):
            token, *self._due = *holding.closing, *holding.gap
            self.start = len(tokens) + 1 + len(self._due)
        return token

    def settled(self, tokens: Sequence[int]) -> list[int] | None:
        """Return the whole reply, once only one label can end it."""
        if self.start is None or len(tokens) <= self.start:
            return None
        label = self._holding.tree.settled(tokens[self.start :])
        return [*tokens[: self.start], *label] if label else None

    def label(self, tokens: Sequence[int]) -> str | None:
        return None if self.start is None else self._holding.tree.label(tokens[self.start :])


def form_batches(rows: Sequence[Row], size: int, room: int) -> Iterator[list[Row]]:
    """Cut batches from the front of one fixed order, so that dropping the first leaves the others as they were.

    `room` is for the tokens that the rows do not share, with their replies at the longest.
    """
    batch: list[Row] = []
    shared = 0
    for row in sorted(rows, key=lambda row: (_adapter(row), len(row.prompt), row.prompt, row.request.seed)):
        if batch:
            shared = min(shared, common_length(batch[0].prompt, row.prompt))
            too_long = (len(batch) + 1) * (len(row.prompt) - shared + max(r.limit for r in (*batch, row))) > room
            if len(batch) == size or too_long or _adapter(row) != _adapter(batch[0]):
                yield batch
                batch = []
        if not batch:
            shared = len(row.prompt)
        batch.append(row)
    if batch:
        yield batch


def choose_prefix(prompts: Sequence[Sequence[int]], block: int) -> list[int]:
    """Find the prefix that most prompts share. One that leaves it early, for want of an example, still uses its start.

    Past the point where most have left, it goes on only in whole blocks, which later batches can use again.
    """
    prefix: list[int] = []
    popular = 0
    following = list(prompts)
    while True:
        at = len(prefix)
        # A prompt's last token is never shared: it has to run, to give the logits for the first new one.
        counts = Counter(prompt[at] for prompt in following if at < len(prompt) - 1)
        token, count = counts.most_common(1)[0] if counts else (0, 0)
        if count < min(2, len(prompts)):
            return prefix[: max(popular, at - at % block)]
        prefix.append(token)
        if count > max(1, len(prompts) / 2):
            popular = len(prefix)
        following = [prompt for prompt in following if at < len(prompt) and prompt[at] == token]


def _adapter(row: Row) -> str:
    return row.request.adapter.hash if row.request.adapter else ""
