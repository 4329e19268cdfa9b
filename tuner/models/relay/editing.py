"""The only changes that are made to a request which passes through: those that the config or a limit asks for."""

import json
from dataclasses import dataclass

from tuner.core.messages import Params, Request
from tuner.core.raw import RawRequest
from tuner.models.relay import chat, gemini
from tuner.models.relay.apis import DIALECTS
from tuner.models.wire import responses
from tuner.models.wire.chat import Body


@dataclass(frozen=True)
class Edits:
    """Fits a request's body to the model that it goes to."""

    raw: RawRequest
    params: Params
    """The application's own settings, over those of the configured model and under any spending limit."""
    model: str
    is_openai: bool

    @property
    def replaces_model(self) -> bool:
        return self.model != self.raw.model

    def body(self, quirks: frozenset[str]) -> Body:
        raw, body = self.raw, chat.as_object(self.raw.body)
        if self.replaces_model and raw.api != "gemini" and ("model" in body or raw.kind == "generate"):
            body["model"] = self.model
        if raw.kind != "generate":
            return body
        if raw.api == "gemini":
            key = "generation_config" if "generation_config" in body else "generationConfig"
            settings = self._with_sampling(body.get(key) or {}, quirks)
            return body | ({key: settings} if settings else {})
        if raw.api == "chat" and body.get("stream") and raw.needs_usage:
            body["stream_options"] = (body.get("stream_options") or {}) | {"include_usage": True}
        added = raw.added
        if raw.api == "responses" and added:
            spelt = responses.write_request("", Request(model="", messages=[], params=Params(extra=added)), quirks)
            added = {key: spelt[key] for key in spelt if key not in ("model", "input", "store") or key in added}
        return added | self._with_sampling(body, quirks)

    def encoded(self, body: Body) -> bytes:
        """Return the application's own bytes, unless something was changed."""
        return self.raw.body if body == chat.as_object(self.raw.body) else json.dumps(body).encode()

    def _with_sampling(self, own: Body, quirks: frozenset[str]) -> Body:
        """Add the settings that the application leaves out, and drop those that its model's stand-in refuses."""
        names, settings = DIALECTS[self.raw.api].SAMPLING, dict(own)
        if self.raw.api == "chat":
            newer = self.is_openai or "max_completion_tokens" in quirks | own.keys()
            if newer and own.get("max_tokens") and self.replaces_model:
                settings["max_completion_tokens"] = settings.pop("max_tokens")
            names = names | (
                {"max_tokens": "max_completion_tokens"} if newer and not settings.get("max_tokens") else {}
            )
        given = gemini.camel(settings) if self.raw.api == "gemini" else chat.without_none(settings)
        for ours, name in names.items():
            value, refused = getattr(self.params, ours), f"no {ours}" in quirks
            lowered = ours == "max_tokens" and value and isinstance(given.get(name), int) and value < given[name]
            if refused and self.replaces_model:
                settings.pop(name, None)
            elif not refused and value not in (None, []) and (name not in given or lowered):
                settings[name] = value
        return settings
