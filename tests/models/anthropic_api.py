"""Anthropic's Messages API as a script for `Endpoint`. It refuses what the API's reference says is refused."""

import json
import re

from tests.endpoint import Raw

THINKING = {"type": "thinking", "thinking": "Let me look.", "signature": "c2lnbmVk"}
_KEYS = {"model", "messages", "max_tokens", "system", "tools", "tool_choice", "stop_sequences", "temperature", "top_p"}


def text(words):
    return {"type": "text", "text": words}


def use(id, name, **input):
    return {"type": "tool_use", "id": id, "name": name, "input": input}


def message(*blocks, stop=None, **usage):
    stop = stop or ("tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn")
    frame = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-scripted", "stop_sequence": None}
    return Raw(200, frame | {"content": blocks, "stop_reason": stop, "usage": usage or _SOME})


def error(status, kind, words, **headers):
    return Raw(status, {"type": "error", "error": {"type": kind, "message": words}}, headers)


def checked(script):
    def answer(body):
        fault = next(_faults(body), None)
        return error(400, "invalid_request_error", fault) if fault else script(body)

    return answer


_SOME = {"input_tokens": 10, "output_tokens": 2}


def _faults(body):
    yield from (f"{key}: Extra inputs are not permitted" for key in body.keys() - _KEYS - {"thinking", "output_config"})
    if body.get("max_tokens", 0) <= body.get("thinking", {}).get("budget_tokens", 0):
        yield "`max_tokens` must be greater than `thinking.budget_tokens`"
    if "thinking" in body and body.get("temperature", 1) != 1:
        yield "`temperature` may only be set to 1 when thinking is enabled."
    if {"temperature", "top_p"} <= body.keys():
        yield "`temperature` and `top_p` cannot both be specified for this model."
    if json.dumps(body).count('"cache_control"') > 4:
        yield "A maximum of 4 blocks with cache_control may be provided."
    waiting = []
    for turn in body["messages"]:
        blocks = turn["content"]
        if turn["role"] not in ("user", "assistant") or turn.keys() != {"role", "content"}:
            yield "messages: Unexpected role or field"
        if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            yield "messages: text content blocks must be non-empty"
        if [block.get("tool_use_id") for block in blocks[: len(waiting)]] != waiting:
            yield "`tool_use` ids were found without `tool_result` blocks immediately after"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if not all(re.fullmatch(r"[a-zA-Z0-9_-]+", id) for id in waiting):
            yield "tool_use.id: String should match pattern"
        if waiting and "thinking" in body and blocks[0] != THINKING:
            yield "Expected `thinking` or `redacted_thinking`, as it was sent"
