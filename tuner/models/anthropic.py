"""Calling Anthropic's Messages API, through the `anthropic` package."""

import json
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from types import ModuleType
from typing import Any

from tuner.core.config.models import Route
from tuner.core.messages import Request
from tuner.models.openai import Endpoint
from tuner.models.presets import TOKEN_VARIABLE
from tuner.models.wire import anthropic as wire
from tuner.models.wire.chat import Body

_VERSION = "2023-06-01"
"""The SDK's own version, the next one, takes no `temperature`."""


class AnthropicEndpoint(Endpoint):
    """An endpoint that speaks Anthropic's API, and asks it to cache what later requests will repeat."""

    def __init__(self, route: Route, secrets: Sequence[str], root: Path = Path()) -> None:
        super().__init__(route, secrets, root)
        self.identity["api"] = "anthropic"  # The same address may serve Chat Completions too.
        self._openings: set[int] = set()
        """A hash of each run of opening turns that has been sent."""

    def _write(self, request: Request, quirks: frozenset[str]) -> tuple[ModuleType, Body]:
        sent = wire.write_request(self._route.model.name, request, quirks)
        if "no cache_control" not in quirks and '"cache_control":' not in json.dumps(sent):
            self._mark_for_cache(sent)
        return wire, sent

    def _mark_for_cache(self, sent: Body) -> None:
        """Mark the ends of the parts that are likely to be sent again, since a write costs more than plain input.

        Those are the tools and the system prompt, the opening turns that an earlier request had too (examples, or a
        conversation so far), and all of a conversation that tool results may continue.
        """
        turns, start = sent["messages"], hash(json.dumps([sent.get("tools"), sent.get("system")]))
        _, *openings = accumulate(turns, lambda before, turn: hash((before, json.dumps(turn))), initial=start)
        repeated = [turn for turn, opening in zip(turns[:-1], openings, strict=False) if opening in self._openings]
        self._openings.update(openings)
        ends = [*repeated[-1:], *(turns[-1:] if sent.get("tools") else [])]
        for blocks in (sent.get("system") or sent.get("tools"), *(turn["content"] for turn in ends)):
            if blocks and "thinking" not in blocks[-1].get("type", ""):
                blocks[-1] = blocks[-1] | {"cache_control": {"type": "ephemeral"}}

    def _sdk(self, **options: Any) -> Any:
        import anthropic

        return anthropic.Anthropic(open_telemetry=False, **options)

    def _own_headers(self) -> dict[str, str]:
        # The SDK sends a key as a bearer token, and servers that copy the API often look for `X-Api-Key` alone.
        key = {"X-Api-Key": self._key} if self._key and self.address.variable != TOKEN_VARIABLE else {}
        return {"anthropic-version": _VERSION, **super()._own_headers(), **key}
