"""What models write for tuner to read: a judge's verdict, an analyst's causes, and tool calls in text."""

import json

from tuner.core.messages import Message, Reply, ToolCall
from tuner.core.tries import Trajectory
from tuner.graders.judge import Verdict, _echoed
from tuner.levers.prose.reply import is_readable, read_causes
from tuner.models.local.calls import in_plain_turns, parse_bare, parse_tagged
from tuner.models.structured import UnreadableError, read

_PASS = '{"reason": "It does.", "verdict": "pass"}'
SEEDS = [
    text.encode()
    for text in (
        _PASS,
        f'<think>{_PASS}</think>Well {{so}}:\n```json\n{{"answer": {{"reason": "No.", "verdict": " FAIL"}}}}\n```',
        f'{{"reason": "it says "look" {_PASS}", "verdict": "fail"}}',
        '<cause misses="1, 2" kind="Missing rule">c</cause><draft kind="patch"><whole>x</whole></draft>',
        'So <tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call><tool_call>{"name": "g", "arguments": {',
        '[{"name": "f", "parameters": "{}"}]',
    )
]
WORDS = [
    *(f'"{key}": ' for key in ("reason", "verdict", "name", "arguments")),
    *('"pass"', '"fail"', "null", "true", "[]", "{}", "NaN", "1e999", "\\ud800", "\\u0000", "9" * 4400, "[" * 400),
    *("<think>", "</think>", "```json\n", "```", "<tool_call>", "</tool_call>", _PASS),
]


def check(data):
    text = data.decode(errors="replace")
    if (value := _read(text, Verdict)) is not None:
        assert _read(value.model_dump_json(), Verdict) == value, "a record does not read back as it is stored"
    assert is_readable(text, {}) or "<draft" in text or not list(read_causes(text)), "causes alone are no answer"
    _check_verdict(text)
    _check_calls(text)


def _read(text, schema):
    try:
        return read(Reply(text=text), schema)
    except UnreadableError as error:
        Message(role="user", content=str(error)).model_dump_json()  # The model is sent this.
        return None


def _check_verdict(text):
    if ruling := _read(text, Verdict):
        assert ruling.verdict in text.lower() or "\\u" in text, "a verdict that the reply does not hold"
        _echoed(Trajectory(messages=[Message(role="assistant", content=text)]), ruling)
    # Whatever the judge quotes in its reason, and whatever stands before its own verdict, a fail is never a pass.
    quoting = json.dumps({"reason": f"It says: {text}", "verdict": "fail"}, ensure_ascii=False)
    for reply in (quoting, f"My verdict:\n```json\n{quoting}\n```", f"<think>{_PASS}</think>{quoting}"):
        ruling = _read(reply, Verdict)
        assert ruling and ruling.verdict == "fail", "what a reason quotes changes the verdict"
    ruling = _read(f'{text}\n{{"reason": "No.", "verdict": "fail"}}', Verdict)
    assert not ruling or ruling.verdict == "fail", "a closing fail is read as a pass"


def _check_calls(text):
    for parse in (parse_tagged, parse_bare):
        rest, calls = parse(text)
        assert calls or rest == text, "text without a call was changed"
        assert len({call.id for call in calls}) == len(calls), "two calls share an id"
        in_plain_turns([Message(role="assistant", content=rest, tool_calls=calls)], [])[0].model_dump_json()
    call = ToolCall(id="call00000", name="f", arguments=json.dumps({"text": text}, ensure_ascii=False))
    (turn,) = in_plain_turns([Message(role="assistant", tool_calls=[call])], [])
    assert parse_tagged(turn.text) == ("", [call]), "a call does not read back as it is spelt"
