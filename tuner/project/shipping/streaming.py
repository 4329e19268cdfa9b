"""Picks the answer out of what an agent's model is writing, for a caller who wants it piece by piece."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from tuner.core.errors import OutsideError
from tuner.core.messages import Reply, Request
from tuner.core.protocols import Model
from tuner.core.thinking import split_thinking

_ANNOUNCEMENT = 200
"""Up to this many characters may turn out to be a remark before a tool call, which is no part of the answer."""
_UNDECIDED = re.compile(r"[<\[◁][^\s>\]▷]{0,20}\Z|\A\s*(<\|start\|>|<\|channel\|>(?!.*<\|message\|>)).*", re.S)
"""Text that may turn out to be a mark of thinking."""


@dataclass
class Streaming:
    """A `Model` that hands `on_text` the answer as it is written, without the thinking.

    `offered` names the caller's own tools. `late` holds the models whose thinking has no opening tag, so that it shows
    only once it is over; they are learnt from their replies, and are not streamed.
    """

    model: Model
    on_text: Callable[[str], None]
    offered: Collection[str]
    late: set[str]
    _written: str = ""
    _sent: str = ""

    def complete(self, request: Request, usable: Callable[[Reply], bool] | None = None) -> Reply:
        if request.embed:
            return self.model.complete(request, usable)
        self._start_anew()
        acts = any(tool.name not in self.offered for tool in request.tools)
        remarks = request.messages[-1].role != "tool" or any(m.text and m.tool_calls for m in request.messages)
        least = _ANNOUNCEMENT if acts and remarks else 0
        listener = None if request.model in self.late else lambda piece: self._hear(piece, least)
        reply = self.model.complete(request.model_copy(update={"on_text": listener}), usable)
        if self._sent and not reply.text.lstrip().startswith(self._written.strip()):
            raise OutsideError("The model's stream broke off, and the retry began with different text.")
        if not (reply.tool_calls or reply.answer.lstrip().startswith(self._sent.lstrip())):
            self.late.add(request.model)
        return reply

    def finish(self, answer: str) -> None:
        """Hand on what is left of the answer."""
        if not answer.lstrip().startswith(self._sent.lstrip()):
            self._start_anew()
        if rest := answer.lstrip()[len(self._sent.lstrip()) :] if self._sent else answer:
            self.on_text(rest)

    def _hear(self, piece: str, least: int) -> None:
        self._written += piece
        answer = split_thinking(_UNDECIDED.sub("", self._written), cut_off=True).answer.rstrip()
        # A server that drops the marks of gpt-oss begins its thinking with this bare word.
        bare = "analysis".startswith(answer.lstrip()) or re.fullmatch(r"\s*analysis\S*", answer)
        if len(answer) > max(least, len(self._sent)) and answer.startswith(self._sent) and not bare:
            self.on_text(answer[len(self._sent) :])
            self._sent = answer

    def _start_anew(self) -> None:
        """Set off what was sent and was not the answer, since it cannot be taken back."""
        if self._sent:
            self.on_text("\n\n")
        self._written = self._sent = ""
