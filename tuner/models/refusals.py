"""Deciding what an endpoint's error response means: stop, wait, send it in another form, or count a miss."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from tuner.core.errors import FILTERED, FilteredError, LimitError, OutsideError, TunerError
from tuner.core.text import clip
from tuner.models.backend import BusyError, LostError, QuirkError, RetryableError
from tuner.models.wire.anthropic import MOST_TOKENS
from tuner.models.wire.chat import REFUSED_FIELD, UNREADABLE, Body, provider_fields

NO_RESPONSES = "no responses"
QUIRKS = {
    NO_RESPONSES: "has no Responses API, so those requests are translated",
    "no stream": "does not stream, so its replies come whole",
    "no temperature": "takes no `temperature`, so it is left out and replies will vary",
    "no top_p": "takes no `top_p`, so it is left out",
    "no stop": "takes no `stop`, so replies are cut here",
    "no system": "takes no system message, so the prompt opens the user's",
    "max_completion_tokens": "wants `max_tokens` as `max_completion_tokens`",
    "responses": "is reached through the Responses API",
    "no cache_control": "takes no cache marks, so they are left out",
    "no json_schema": "takes no JSON schema",
    "no json_object": "has no JSON mode, so it is only asked for JSON in words",
}

_TOO_LONG = re.compile(
    r"context.(length|size|window|limit)|maximum context|too many tokens|(prompt|input) is too long|request_too_large"
    r"|input token count .*exceeds",
    re.I,
)
_LONGEST = re.compile(r"max_tokens: \d+ > (\d+)")
_NO_BALANCE = re.compile(
    r"insufficient.(quota|credit|balance|funds)|spend_limit_reached"
    r"|^(?!.*(retry in|retryDelay)).*exceeded your current quota",
    re.I | re.S,
)
_NO_CREDIT = re.compile(
    r"credit balance is too low|billing_(hard_limit|not_active)|spend_limit_reached|reached your .*usage limits", re.I
)
_BAD_KEY = re.compile(r"(invalid|incorrect).api.key|api.key.(is )?(not valid|invalid)", re.I)
_MODERATED = re.compile(
    r"moderation|flagged|content.(filter|policy|management|exists risk)|prohibited.content|data_inspection_failed", re.I
)
_UNSUPPORTED = re.compile(
    r"unsupported|not (be )?support|n't support|not (allowed|permitted)|deprecated|unknown (param|field)|unrecognized"
    r"|only (the default|1)|may only be|cannot both be|must be .*unset|extra inputs|removed",
    re.I,
)
_MISSING = re.compile(r"missing|required|must be passed", re.I)
_RESPONSES = re.compile(r"v1/responses|responses (api|endpoint)|chatCompletion operation does not work", re.I)
_FORMAT = re.compile(r"response_format|json_schema|json_object|grammar|structured output", re.I)
_NO_SYSTEM = re.compile(r"system (role|messages?) (is |are )?not support|not support 'system'", re.I)


@dataclass(frozen=True)
class ErrorResponse:
    """An error that an endpoint answered with, and the body that it was sent."""

    status: int
    text: str
    """With any key masked."""
    sent: Body
    wait: float | None = None

    def error(self, place: str, variable: str, *, may_switch: bool) -> TunerError:
        """Return the error to raise. `variable` held the key, if any. `may_switch` allows the Responses API."""
        status, text = self.status, self.text
        said = f"{place} answered {status}: {clip(_message(text), 300)}"
        # A bad request's answer may quote the prompt, and a prompt may be about funds.
        if status == 402 or (_NO_CREDIT if status in (400, 422) else _NO_BALANCE).search(text):
            return TunerError(said, "The account has no credit left. Top it up, and then run the command again.")
        if status == 401 or _BAD_KEY.search(text) or (status == 403 and not _MODERATED.search(text)):
            hint = "No key was sent. Put it in .env, and name its variable under the provider's `api_key_env`."
            return TunerError(said, f"Check the key in {variable}." if variable else hint)
        if status in (400, 413, 422, 500) and _TOO_LONG.search(text):
            return LimitError(f"The prompt is too long for the model: {clip(_message(text), 300)}")
        if quirk := self._quirk(may_switch):
            return QuirkError(said, quirk=quirk)
        if status in (400, 403, 422, 451) and _MODERATED.search(text):
            return FilteredError(f"{FILTERED} {said}")
        if status in (404, 405):
            where = "`base_url`" if place.endswith("/v1") else "that `base_url` ends in /v1"
            return TunerError(said, f"Check the model's name ({self.sent['model']}). If that is right, check {where}.")
        if 300 <= status < 400:
            return TunerError(said, "tuner does not follow redirects, to keep your key safe. Correct `base_url`.")
        if status in (429, 503, 529):
            return BusyError(said, wait=self.wait)
        if status in (408, 504, 524):  # A gateway gave up waiting, and the model behind it may have run on.
            return LostError(said, wait=self.wait)
        return RetryableError(said, wait=self.wait) if status == 409 or status >= 500 else OutsideError(said)

    def _quirk(self, may_switch: bool) -> str | None:
        text, sent = _message(self.text), self.sent
        if self.status not in (400, 404, 422, 500, 501):
            return None
        if may_switch and _RESPONSES.search(text):
            return "responses"
        if "max_tokens" in sent and "max_completion_tokens" in text:
            return "max_completion_tokens"
        if longest := _LONGEST.search(text):
            return MOST_TOKENS.format(longest[1])
        if "cache_control" in text:
            return "no cache_control"
        for name in sorted(set().union(*map(provider_fields, sent.get("messages", [])))):
            if re.search(rf"\b{re.escape(name)}\b", text) and not _MISSING.search(text):
                return REFUSED_FIELD.format(name)
        for name in ("top_p", "temperature", "stop"):  # Where only one of the first two may stay, temperature does.
            if name in sent and re.search(rf"\b{name}\b", text) and _UNSUPPORTED.search(text):
                return f"no {name}"
        if sent.get("stream") and self.status != 500 and re.search(r"\bstream(ing|_options)?\b", text, re.I):
            return "no stream"
        if _NO_SYSTEM.search(text):
            return "no system"
        # Servers refuse a format in too many ways to list, so any bad request is worth a try without it.
        format = sent.get("response_format") or (sent.get("text") or sent.get("output_config") or {}).get("format")
        if format and (self.status in (400, 422) or _FORMAT.search(text)):
            return f"no {format.get('type')}"
        return None


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that the headers ask a client to wait, given as a number or a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if math.isfinite(number := float(headers[name])):
                return max(number * unit, 0)
    with suppress(KeyError, ValueError, OverflowError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0)
    return None


def _message(text: str) -> str:
    """Return the sentence inside a JSON error, with OpenRouter's quotation of the provider behind it."""
    with suppress(*UNREADABLE):
        found = json.loads(text)
        error = found.get("error") or found
        if isinstance(error, str):
            return error
        return f"{error['message']} {(error.get('metadata') or {}).get('raw', '')}".strip()
    return text or "(nothing)"
