"""Reads OpenTelemetry spans and log records: OTLP, Jaeger, Zipkin, the console exporters and Phoenix's tables."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from tuner.core.case import LoggedFeedback
from tuner.dataset.traces.record import (
    EMPTY,
    UNSET,
    Data,
    Kind,
    Span,
    first,
    mapping,
    nested,
    objects,
    parsed,
    seconds,
    word,
)

FORMAT = "OpenTelemetry"

_INPUTS = str.split(
    "gen_ai.input.messages llm.input_messages gen_ai.prompt llm.prompts ai.prompt.messages ai.prompt "
    "gen_ai.tool.call.arguments gen_ai.tool.args ai.toolCall.args tool_arguments gcp.vertex.agent.tool_call_args "
    "gcp.vertex.agent.llm_request langfuse.observation.input langfuse.trace.input mlflow.spanInputs "
    "traceloop.entity.input input.value genkit:input lk.user_input lk.input_text input"
)
_OUTPUTS = str.split(
    "gen_ai.output.messages llm.output_messages gen_ai.completion llm.completions gen_ai.tool.call.result "
    "gen_ai.output ai.toolCall.result tool_response gcp.vertex.agent.tool_response gcp.vertex.agent.llm_response "
    "langfuse.observation.output langfuse.trace.output mlflow.spanOutputs traceloop.entity.output output.value "
    "final_result genkit:output lk.response.text output"
)
_INDEXED = re.compile(
    r"(llm\.(?:input_messages|output_messages|prompts|completions)|gen_ai\.(?:prompt|completion))\.(\d.*)"
)
_KIND_NAMES = str.split(
    "openinference.span.kind mlflow.spanType langfuse.observation.type langsmith.span.kind gen_ai.operation.name "
    "traceloop.span.kind llm.request.type ai.operationId"
)
_KINDS: dict[Kind, str] = {
    "model": r"llm|chat(?:_model|\.completions)?|(?:text_)?completions?|"
    r"generat(?:ion|e_content)|call_llm|.*\.do[gs]\w+",
    "tool": r"tool|execute_tool|ai\.toolcall",
    "search": r"(?:ai\.)?embed.*|retriev\w+|rerank\w*|guardrail|evaluator",
}
_MODELS = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "ai.model.id", "mlflow.llm.model")
_SESSIONS = ("gen_ai.conversation.id", "session.id", "langfuse.session.id", "gcp.vertex.agent.session_id")
_TRACE_IDS = ("traceId", "trace_id", "traceID", "context.trace_id")
_SPAN_IDS = ("spanId", "span_id", "spanID", "context.span_id")
_PARENTS = ("parentSpanId", "parent_span_id", "parentSpanID", "parent_id", "parentId")
_STARTS = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "start_timestamp", "timestamp")
_ENDS = ("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime", "end_timestamp")
_TIMES = ("timeUnixNano", "time_unix_nano", "timestamp", "observedTimeUnixNano", "observed_time_unix_nano")
_MARKS = {*_STARTS, "body", "observed_timestamp", "eventName", "event_name", "attributes"}
_CONVENTION = re.compile(r"(?:attributes\.)?(?:gen_ai\.\w|openinference\.span|llm\.input_messages|ai\.prompt)")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(?:(system|user|assistant|tool)\.message|choice)")
_VALUE = re.compile(r"(?:string|int|double|bool|bytes|array|kvlist)_?[vV]alue")
_BASE64 = re.compile(r"[\w+/-]{22}==|[\w+/-]{11}=")


def is_span(row: Data) -> bool:
    ids = row | mapping(first(row, "context", "spanContext", "_spanContext"))
    has_id = not ids.keys().isdisjoint(_SPAN_IDS) or "localEndpoint" in row or "instrumentationScope" in row
    holds = any(name.startswith(("attributes", "body", "operationName", "localEndpoint")) for name in row)
    if has_id and not ids.keys().isdisjoint(_TRACE_IDS) and (holds or not row.keys().isdisjoint(_STARTS[:2])):
        return not row.keys().isdisjoint(_MARKS) or "span_kind" in row
    bare = attributes_of(row["attributes"]) if "attributes" in row else row
    return any(map(_CONVENTION.match, bare)) or word(row, "eventName", "event_name").startswith("gen_ai.")


def read_span(row: Data) -> Iterator[Span]:
    ids = row | mapping(first(row, "context", "spanContext", "_spanContext"))
    columns = {name[11:]: value for name, value in row.items() if name.startswith("attributes.")}
    tags = first(row, "attributes", "tags")
    attributes = attributes_of(columns or tags or ({} if first(ids, *_SPAN_IDS) else row))
    span = Span(FORMAT, _id(first(ids, *_TRACE_IDS)), _id(first(ids, *_SPAN_IDS, "id")))
    if "body" in row or "eventName" in row or "event_name" in row:
        _read_event(span, row)
        yield span
        return
    above = first(row, "parent", "parentSpanContext") or next(iter(objects(row.get("references"))), None)
    span.parent = _id(first(row, *_PARENTS) or first(above, *_SPAN_IDS))
    span.name = word(row, "name", "operationName", "span_name")
    span.start, span.end = seconds(first(row, *_STARTS)), seconds(first(row, *_ENDS))
    if not span.end and isinstance(row.get("duration"), int | float):
        span.end = span.start + row["duration"] / 1e6
    kind = word(row, "span_kind", "span_type")
    span.kind = kind_of(kind)
    read_attributes(span, attributes | ({"openinference.span.kind": kind} if kind == "CHAIN" else {}))
    for event in objects(first(row, "events", "span_events", "logs")):
        _read_event(span, event)
    status = mapping(row.get("status")) or row
    code = word(status, "code", "status_code") or word(attributes, "otel.status_code")
    failed = code == "2" or "ERROR" in code.upper() or attributes.get("error") is True
    told = word(status, "message", "description", "status_message") or word(attributes, "otel.status_description")
    span.error = (told or span.error or word(attributes, "error.type") or "failed") if failed else ""
    if request := word(attributes, "mlflow.traceRequestId"):
        span.format, span.trace = "MLflow", request
    yield span


def read_attributes(span: Span, attributes: Data) -> None:
    """Fill in what the attributes say, by whichever convention they follow. What the span has already stays."""
    indexed: dict[str, Data] = {}
    for name, value in attributes.items():
        if found := _INDEXED.match(name):
            indexed.setdefault(found[1], {})[found[2]] = value
    attributes = attributes | {name: nested(group) for name, group in indexed.items()}
    for name in ("llm.input_messages", "llm.output_messages", "gen_ai.prompt", "gen_ai.completion"):
        listed = [item.get("message", item) for item in objects(attributes.get(name))]
        if listed and all(isinstance(item, dict) and item.keys() <= {"role", "finish_reason"} for item in listed):
            del attributes[name]  # Only the roles were captured here.
    if word(attributes, "openinference.span.kind") == "CHAIN" and "input.value" in attributes:
        attributes.pop("llm.input_messages", None)  # There it may hold only the first message.
    attributes = {name: value for name, value in attributes.items() if value != "{}" or "agent.llm_" not in name}
    span.input = first(attributes, *_INPUTS) if span.input in UNSET else span.input
    span.output = first(attributes, *_OUTPUTS) if span.output in UNSET else span.output
    text, calls = first(attributes, "ai.response.text", "ai.response.object"), attributes.get("ai.response.toolCalls")
    if text or calls:
        span.output = {"role": "assistant", "content": text, "tool_calls": calls}
    span.system = span.system or first(attributes, "gen_ai.system_instructions")
    span.model = span.model or word(attributes, *_MODELS)
    span.session = span.session or word(attributes, *_SESSIONS)
    span.call = span.call or word(attributes, "gen_ai.tool.call.id", "tool.id", "ai.toolCall.id", "tool_call.id")
    tool, kind = word(attributes, "gen_ai.tool.name", "tool.name", "ai.toolCall.name"), word(attributes, *_KIND_NAMES)
    calls_model = span.model and not attributes.keys().isdisjoint(("gen_ai.system", "gen_ai.prompt", "llm.system"))
    span.kind = span.kind or (kind_of(kind) if kind else "tool" if tool else "model" if calls_model else "")
    span.name = tool if tool and span.kind == "tool" else span.name
    for event in objects(first(attributes, "events")):  # Logfire keeps the events in an attribute.
        _read_event(span, {"attributes": event})


def kind_of(name: str) -> Kind:
    return next((kind for kind, names in _KINDS.items() if re.fullmatch(names, name.lower())), "") if name else ""


def attributes_of(value: Any) -> Data:
    """Return attributes by their dotted names, from a list of keys and values or from nested objects."""
    if isinstance(value := parsed(value), list):
        return {str(pair.get("key")): _value(pair.get("value")) for pair in objects(value)}
    flat = {name: item for name, item in mapping(value).items() if item not in EMPTY}
    for name, item in list(flat.items()):
        if "." not in name and name in ("gen_ai", "ai"):
            item = parsed(item)
        if isinstance(item, dict):
            flat = {f"{name}.{key}": inner for key, inner in attributes_of(item).items()} | flat
    return flat


def _read_event(span: Span, event: Data) -> None:
    """Add a span's event, or a log record, to the span."""
    attributes = attributes_of(first(event, "attributes", "fields"))
    name = word(event, "eventName", "event_name", "name") or word(attributes, "event.name", "event")
    body = mapping(_value(event.get("body")) or attributes.get("gen_ai.event.content"))
    if found := _MESSAGE_EVENT.fullmatch(name):
        message = body or attributes
        if not found[1]:
            inner = message.get("message", message)
            message = message | (inner if isinstance(inner, dict) else {"content": inner})
        said = {key: message[key] for key in ("content", "tool_calls", "id", "tool_call_id") if key in message}
        when = seconds(first(event, *_TIMES, "observed_timestamp"))
        span.events.append((when, not found[1], said | {"role": found[1] or "assistant"}))
    elif name == "exception":
        span.error = word(attributes, "exception.message", "exception.type")
    elif name == "gen_ai.evaluation.result":
        value = first(attributes, "gen_ai.evaluation.score.label", "gen_ai.evaluation.score.value")
        name, comment = word(attributes, "gen_ai.evaluation.name"), word(attributes, "gen_ai.evaluation.explanation")
        span.feedback.append(LoggedFeedback(name=name, value=value, comment=comment))
    elif name.startswith("gen_ai.") or "input" in body or "output" in body:
        read_attributes(span, attributes | body)


def _value(value: Any) -> Any:
    """Take OTLP's type off a value."""
    if not (isinstance(value, dict) and len(value) == 1):
        return value
    ((kind, inner),) = value.items()
    if kind == "stringValue" or not _VALUE.fullmatch(kind):
        return inner if kind == "stringValue" else value
    if kind.startswith("array"):
        return [_value(item) for item in inner.get("values", [])]
    if kind.startswith("kvlist"):
        return attributes_of(inner.get("values", []))
    return int(inner) if kind.startswith("int") else inner


def _id(value: Any) -> str:
    """Spell an id in hexadecimal, whether it came so, as a number or in base64. One of zeros is none."""
    if isinstance(value, int):
        return f"{value:032x}" if value >> 64 else f"{value:016x}" if value else ""
    text = "" if value is None else str(value).removeprefix("0x")
    text = base64.urlsafe_b64decode(text).hex() if _BASE64.fullmatch(text) else text
    return text if text.strip("0") else ""
