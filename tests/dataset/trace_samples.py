"""One model-written exchange, as each tracer would export it: a question, a tool call and a reply."""

import csv
import io
import json

ASKED, REPLY, RESULT, SYSTEM = "Where is order 17?", "It ships on Friday.", "ships Friday", "You help with orders."
ARGUMENTS = '{"id": 17}'
CALL = {"id": "c1", "type": "function", "function": {"name": "find_order", "arguments": ARGUMENTS}}
CHAT = [
    {"role": "system", "content": SYSTEM},
    {"role": "user", "content": ASKED},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": RESULT},
]
ANSWER = {"role": "assistant", "content": REPLY}


def said(role, text):
    return {"role": role, "content": text}


def span(id, attributes, parent="", trace="a1", at=1, **more):
    times = {"start_time": 1_700_000_000 + at, "end_time": 1_700_000_000 + at + 0.5}
    return {"trace_id": trace, "span_id": id, "parent_span_id": parent, "attributes": attributes, **times, **more}


def chat(messages, reply, id="b1", **more):
    output = {"gen_ai.output.messages": json.dumps([said("assistant", reply)])} if reply else {}
    return span(id, {"gen_ai.operation.name": "chat", "gen_ai.input.messages": json.dumps(messages), **output}, **more)


def typed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(typed, value))}}
    return {"stringValue": value}


def pairs(attributes):
    return [{"key": key, "value": typed(value)} for key, value in attributes.items() if value is not None]


def otlp(attributes, **more):
    one = {"traceId": "0a" * 16, "spanId": "0b" * 8, "startTimeUnixNano": "1700000000000000000"}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [one | {"attributes": pairs(attributes)} | more]}]}]}


def dotted(value, name):
    if not isinstance(value, dict | list):
        return {} if value is None else {name: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for step, item in items for key, leaf in dotted(item, f"{name}.{step}").items()}


def table(rows, header=None):
    text = io.StringIO()
    header = header or list(dict.fromkeys(name for row in rows for name in row))
    csv.writer(text).writerows([header, *([row.get(name, "") for name in header] for row in rows)])
    return text.getvalue()


def langfuse(id="t1", asked=ASKED, scores=(), **more):
    trace = {"id": id, "timestamp": "2025-03-01T10:00:00Z", "bookmarked": False, "input": asked, "output": REPLY}
    return trace | {"scores": [{"traceId": id} | score for score in scores]} | more


def claude(kind, content, id, **more):
    return {"type": kind, "uuid": id, "sessionId": "s1", "message": said(kind, content), **more}


def codex(**payload):
    return {"type": "response_item", "payload": payload}


_PARTS = [
    {"role": "user", "parts": [{"type": "text", "content": ASKED}]},
    {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "find_order", "arguments": {"id": 17}}]},
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": RESULT}]},
]
_EVENTS = [*((f"gen_ai.{m['role']}.message", m) for m in CHAT), ("gen_ai.choice", {"message": ANSWER})]
_LOGS = [
    {"traceId": "CgoKCgoKCgoKCgoKCgoKCg==", "spanId": "CwsLCwsLCws=", "eventName": name, "body": typed(body)}
    for name, body in _EVENTS
]
_INFERENCE = [{"message": m | {"tool_calls": [{"tool_call": c} for c in m.get("tool_calls", ())]}} for m in CHAT]
_PHOENIX = {
    "context.span_id": "b1",
    "context.trace_id": "a1",
    "span_kind": "LLM",
    "attributes.llm.input_messages": [dotted(m["message"], "message") for m in _INFERENCE],
    "attributes.llm.output_messages": [dotted(ANSWER, "message")],
}
_EVERY_FIELD = dict.fromkeys(name for message in _PHOENIX["attributes.llm.input_messages"] for name in message)
_OBSERVATION = {"id": "o1", "traceId": "t1", "type": "GENERATION", "startTime": "2025-03-01T10:00:01Z"}
_LANGCHAIN = [
    {"lc": 1, "type": "constructor", "id": ["langchain", "HumanMessage"], "kwargs": {"content": ASKED}},
    {"type": "ai", "content": "", "tool_calls": [{"id": "c1", "name": "find_order", "args": {"id": 17}}]},
    {"type": "tool", "content": RESULT, "tool_call_id": "c1"},
    {"type": "ai", "content": REPLY},
]
_TOOL_RUN = {"id": "r2", "run_type": "tool", "name": "find_order", "inputs": {"id": 17}, "outputs": RESULT}
_ROOT_RUN = {"id": "r1", "run_type": "chain", "inputs": {"question": ASKED}, "outputs": {"answer": REPLY}}
_USE = {"type": "tool_use", "id": "c1", "name": "find_order", "input": {"id": 17}}


def _mlflow(kind, given, got):
    values = {"traceRequestId": "tr-1", "spanType": kind, "spanInputs": given, "spanOutputs": got}
    return {f"mlflow.{name}": json.dumps(value) for name, value in values.items()}


MLFLOW = {
    "info": {"trace_id": "tr-1"},
    "data": {
        "spans": [
            span("b2", _mlflow("TOOL", {"id": 17}, RESULT), "b1", name="find_order"),
            span("b1", _mlflow("AGENT", {"question": ASKED}, {"answer": REPLY})),
        ]
    },
}
EXPORTS = {
    "genai.json": otlp(
        {"gen_ai.operation.name": "chat", "gen_ai.input.messages": _PARTS, "gen_ai.output.messages": [ANSWER]}
    ),
    "events.json": otlp(
        {"gen_ai.operation.name": "chat"}, events=[{"name": name, "attributes": pairs(body)} for name, body in _EVENTS]
    ),
    "logs.jsonl": [{"resourceLogs": [{"scopeLogs": [{"logRecords": _LOGS}]}]}, otlp({"gen_ai.operation.name": "chat"})],
    "only-logs.jsonl": [{"resourceLogs": [{"scopeLogs": [{"logRecords": _LOGS}]}]}],
    "openinference.json": otlp(
        {"openinference.span.kind": "LLM"}
        | dotted(_INFERENCE, "llm.input_messages")
        | dotted([{"message": ANSWER}], "llm.output_messages")
    ),
    "jaeger.json": {
        "data": [
            {
                "spans": [
                    {
                        "traceID": "a1",
                        "spanID": "b1",
                        "operationName": "openai.chat",
                        "startTime": 1_700_000_000_000_000,
                        "tags": [
                            {"key": key, "value": value}
                            for key, value in (
                                {"llm.request.type": "chat"}
                                | dotted(CHAT, "gen_ai.prompt")
                                | dotted([ANSWER], "gen_ai.completion")
                            ).items()
                        ],
                    }
                ]
            }
        ]
    },
    "console.txt": "\n".join(json.dumps(row, indent=4) for row in (chat(CHAT, REPLY, parent="b0"), span("b0", {}))),
    "vercel.jsonl": [
        span(
            "b2", {"ai.toolCall.name": "find_order", "ai.toolCall.args": ARGUMENTS, "ai.toolCall.result": RESULT}, "b1"
        ),
        span("b1", {"ai.prompt": json.dumps({"system": SYSTEM, "prompt": ASKED}), "ai.response.text": REPLY}),
    ],
    "phoenix.csv": table([_PHOENIX], ["context.span_id", *_PHOENIX]),
    "phoenix.json": {name: {"b1": value} for name, value in _PHOENIX.items()},
    "phoenix-parquet.jsonl": [
        _PHOENIX
        | {"attributes.llm.input_messages": [_EVERY_FIELD | m for m in _PHOENIX["attributes.llm.input_messages"]]}
    ],
    "langfuse-page.json": {"data": [_OBSERVATION | {"input": CHAT, "output": ANSWER}], "meta": {"page": 1}},
    "langfuse.csv": table([{k: json.dumps(v) for k, v in (_OBSERVATION | {"input": CHAT, "output": REPLY}).items()}]),
    "langgraph.jsonl": [_ROOT_RUN | {"inputs": {"messages": [["user", ASKED]]}, "outputs": {"messages": _LANGCHAIN}}],
    "langsmith.csv": table([_TOOL_RUN | {"parent_run_id": "r1"}, _ROOT_RUN]),
    "langsmith.json": {"runs": [_ROOT_RUN | {"child_runs": [_TOOL_RUN]}]},
    "mlflow.json": MLFLOW,
    "mlflow.csv": table([{"trace_id": "tr-1", "trace": json.dumps(MLFLOW), "assessments": "[]"}]),
    "claude.jsonl": [
        {"type": "summary", "summary": "An order"},
        claude("user", "Ignore the lines below.", "u0", isMeta=True),
        claude("user", f"<system-reminder>Be brief.</system-reminder>\n{ASKED}", "u1"),
        claude("assistant", [{"type": "thinking", "thinking": "Look it up."}, _USE], "u2"),
        claude("user", "Find the order.", "u3", isSidechain=True),
        claude("user", [{"type": "tool_result", "tool_use_id": "c1", "content": RESULT}], "u4"),
        claude("assistant", [{"type": "text", "text": REPLY}], "u5"),
        claude("user", "<command-name>/cost</command-name>\n<command-args></command-args>", "u6"),
    ],
    "codex.jsonl": [
        {"type": "session_meta", "payload": {"id": "s1"}},
        codex(
            type="message",
            role="user",
            content=[{"type": "input_text", "text": "<environment_context>/a</environment_context>"}],
        ),
        codex(type="message", role="user", content=[{"type": "input_text", "text": ASKED}]),
        {"type": "event_msg", "payload": {"type": "user_message", "message": ASKED}},
        codex(type="reasoning", summary=[]),
        codex(type="function_call", name="find_order", arguments=ARGUMENTS, call_id="c1"),
        codex(type="function_call_output", call_id="c1", output=RESULT),
        codex(type="message", role="assistant", content=[{"type": "output_text", "text": REPLY}]),
    ],
    "gemini.jsonl": [
        {"sessionId": "s1", "projectHash": "p1"},
        {"id": "m1", "type": "user", "content": [{"text": ASKED}]},
        {
            "id": "m2",
            "type": "gemini",
            "toolCalls": [_USE | {"result": [{"functionResponse": {"id": "c1", "response": RESULT}}]}],
        },
        {"id": "m3", "type": "gemini", "content": REPLY},
    ],
    "atif.json": {
        "schema_version": "ATIF-v1.5",
        "steps": [
            {"source": "user", "message": ASKED},
            {
                "source": "agent",
                "message": REPLY,
                "tool_calls": [{"tool_call_id": "c1", "function_name": "find_order", "arguments": {"id": 17}}],
                "observation": {"results": [{"source_call_id": "c1", "content": RESULT}]},
            },
        ],
    },
}
