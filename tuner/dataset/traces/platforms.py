"""Reads what Langfuse, LangSmith, MLflow and Phoenix export beside OpenTelemetry spans: traces, runs and scores."""

from collections.abc import Iterator
from typing import Any, Literal

from tuner.core.case import LoggedFeedback
from tuner.dataset.traces import otel
from tuner.dataset.traces.record import Data, Span, first, mapping, objects, parsed, seconds, word

CORRECTION = "correction"
"""The name that feedback gets when its value is the reply as it should have been."""

_OBSERVATIONS = str.split("SPAN GENERATION EVENT AGENT TOOL CHAIN RETRIEVER EVALUATOR EMBEDDING GUARDRAIL")
_RATERS: dict[str, Literal["person", "model", "program"]] = {
    **dict.fromkeys(("annotation", "app", "human"), "person"),
    **dict.fromkeys(("eval", "model", "auto_eval", "llm", "llm_judge", "ai_judge"), "model"),
    "code": "program",
}
"""By the source that each platform records. A score sent through an API may be anyone's."""
_LANGFUSE_TRACE = [
    *({name} for name in ("bookmarked", "htmlPath", "html_path", "observations")),
    *({"release", "tags"}, {"sessionId", "userId", "output"}, {"scores", "name", "output"}),
]
"""Fields that tell a trace from the row of an ordinary table."""
_SESSIONS = ("session_id", "thread_id", "conversation_id")


def is_langfuse(row: Data) -> bool:
    if isinstance(row.get("body"), dict) and word(row, "type").endswith(("-create", "-update")):
        return True
    if "traceId" in row or "trace_id" in row:
        timed = "startTime" in row or "start_time" in row
        return (timed and word(row, "type").upper() in _OBSERVATIONS) or _is_score(row)
    if "observations" in row and first(row.get("trace"), "id"):
        return True
    marked = any(row.keys() >= names for names in _LANGFUSE_TRACE)
    return marked and {"id", "timestamp"} <= row.keys() and not row.keys().isdisjoint(("input", "projectId"))


def read_langfuse(row: Data) -> Iterator[Span]:
    if isinstance(row.get("body"), dict):  # An event of the ingestion API.
        row = {"type": word(row, "type").partition("-")[0]} | row["body"]
    row = mapping(row.get("trace")) if first(row.get("trace"), "id") else row
    trace, id = word(row, "traceId", "trace_id"), word(row, "id")
    if _is_score(row) or row.get("type") == "score":
        yield _langfuse_score(row, trace)
        return
    span = Span("Langfuse", trace or id, id if trace else "trace", kind=otel.kind_of(word(row, "type")))
    span.parent = (word(row, "parentObservationId", "parent_observation_id") or "trace") if trace else ""
    span.name, span.input, span.output = word(row, "name"), first(row, "input"), first(row, "output")
    span.start = seconds(first(row, "startTime", "start_time", "timestamp"))
    span.end = seconds(first(row, "endTime", "end_time"))
    span.model = word(row, "model", "providedModelName", "provided_model_name")
    span.session = word(row, "sessionId", "session_id")
    if word(row, "level") == "ERROR":
        span.error = word(row, "statusMessage", "status_message") or "failed"
    if trace:
        otel.read_attributes(span, otel.attributes_of(mapping(row.get("metadata")).get("attributes")))
    for name, cell in (row | mapping(row.get("scores"))).items():  # A table has a column of values for each score.
        if name not in ("tags", "input", "output", "observations", "scores") and not name.lower().startswith("tool"):
            values = cell if isinstance(cell := parsed(cell), list) else []
            span.feedback += [LoggedFeedback(name=name, value=v) for v in values if isinstance(v, str | int | float)]
    for comment in objects(row.get("comments")):
        span.feedback.append(LoggedFeedback(name="comment", comment=word(comment, "content")))
    yield span
    yield from (_langfuse_score(score, span.trace) for score in objects(row.get("scores")) if not _is_score(score))


def _is_score(row: Data) -> bool:
    return word(row, "source") in ("ANNOTATION", "API", "EVAL") and bool(first(row, "traceId", "trace_id"))


def _langfuse_score(row: Data, trace: str) -> Span:
    kind, value = word(row, "dataType", "data_type"), parsed(row.get("value"))
    said = first(row, "longStringValue", "long_string_value", "stringValue", "string_value")
    value = str(value).lower() in ("1", "1.0", "true") if kind == "BOOLEAN" else said or value
    name = CORRECTION if kind == "CORRECTION" else word(row, "name")
    feedback = _feedback(name, value, word(row, "comment"), word(row, "source"))
    return Span("Langfuse", trace, word(row, "observationId", "observation_id") or "trace", feedback=[feedback])


def is_langsmith(row: Data) -> bool:
    is_run = ("run_type" in row or "dotted_order" in row) and not row.keys().isdisjoint(
        ("id", "trace_id", "run_id", "inputs")
    )
    fetched = "messages" in row and row.keys() - {"messages", "metadata", "feedback"} in ({"trace_id"}, {"thread_id"})
    return is_run or fetched or {"run_id", "key", "score"} <= row.keys()


def read_langsmith(row: Data, above: Span | None = None) -> Iterator[Span]:
    if "key" in row and "run_type" not in row:
        yield Span("LangSmith", word(row, "trace_id"), word(row, "run_id"), feedback=list(_langsmith_feedback(row)))
        return
    id = word(row, "id", "run_id") or word(row, "dotted_order").rpartition("Z")[2]
    metadata = mapping(mapping(row.get("extra")).get("metadata") or row.get("metadata"))
    parent = word(row, "parent_run_id") or (above.id if above else "")
    trace = word(row, "trace_id", "thread_id") or (above.trace if above else "" if parent else id)
    span = Span("LangSmith", trace, id, parent, otel.kind_of(word(row, "run_type")), word(row, "name"))
    span.start, span.end = seconds(row.get("start_time")), seconds(row.get("end_time"))
    span.input, span.output = first(row, "inputs", "messages"), first(row, "outputs")
    span.model, span.session = word(metadata, "ls_model_name"), word(metadata, *_SESSIONS)
    span.error = word(row, "error").partition("Traceback (most")[0].strip()
    for name, stats in mapping(row.get("feedback_stats")).items():
        value = first(stats, "avg", "values") if isinstance(stats, dict) else stats
        span.feedback.append(LoggedFeedback(name=name, value=value))
    for given in objects(first(row, "feedback", "feedbacks")):
        span.feedback += _langsmith_feedback(given)
    yield span
    for child in objects(row.get("child_runs")):
        yield from read_langsmith(child, span)


def _langsmith_feedback(row: Data) -> Iterator[LoggedFeedback]:
    source = word(mapping(row.get("feedback_source")), "type")
    yield _feedback(word(row, "key"), first(row, "value", "score"), word(row, "comment"), source)
    # On an evaluator's feedback, a correction is that of its score.
    if (correction := parsed(first(row, "correction"))) and "score" not in mapping(correction):
        yield _feedback(CORRECTION, correction, "", source)


def is_mlflow(row: Data) -> bool:
    info = mapping(row.get("info")) or mapping(row.get("trace_info")) or row
    marks = ("trace_metadata", "request_metadata", "trace_location", "assessments")
    return bool(first(info, "trace_id", "request_id")) and (info is not row or any(name in info for name in marks))


def read_mlflow(row: Data) -> Iterator[Span]:
    info = mapping(row.get("info")) or mapping(row.get("trace_info")) or row
    metadata = otel.attributes_of(first(info, "trace_metadata", "request_metadata"))
    span = Span("MLflow", word(info, "trace_id", "request_id"), "trace", session=word(metadata, "mlflow.trace.session"))
    span.start = seconds(first(info, "request_time", "timestamp_ms"))
    whole = mapping(row.get("data")) or row
    span.input, span.output = first(whole, "request", "inputs"), first(whole, "response", "outputs")
    if "data" not in row and span.input is None:  # A listing has only previews, which are of use unless cut short.
        previews = (word(info, "request_preview"), word(info, "response_preview"))
        if not any(text.endswith("...") for text in previews):
            span.input, span.output = info.get("request_preview"), info.get("response_preview")
    if word(info, "state", "status").endswith("ERROR"):
        span.error = "failed"
    yield span
    for given in objects(info.get("assessments")):
        if given.get("valid") is not False:
            name, expected = word(given, "assessment_name", "name"), mapping(given.get("expectation"))
            value = (expected or mapping(given.get("feedback")) or given).get("value")
            value = parsed(first(expected.get("serialized_value"), "value")) if value is None else value
            name = CORRECTION if expected and name in ("expected_response", "expected_answer", "expected") else name
            feedback = _feedback(name, value, word(given, "rationale"), word(given.get("source"), "source_type"))
            yield Span("MLflow", span.trace, word(given, "span_id") or "trace", feedback=[feedback])


def is_annotation(row: Data) -> bool:
    return "annotator_kind" in row and bool(first(row, "span_id", "context.span_id"))


def read_annotation(row: Data) -> Iterator[Span]:
    """Read Phoenix's annotation of a span."""
    result = mapping(row.get("result")) or {name.removeprefix("result."): value for name, value in row.items()}
    name, value = word(row, "annotation_name", "name"), first(result, "label", "score")
    feedback = _feedback(name, value, word(result, "explanation"), word(row, "annotator_kind"))
    yield Span(otel.FORMAT, id=word(row, "span_id", "context.span_id"), feedback=[feedback])


def _feedback(name: str, value: Any, comment: str, source: str) -> LoggedFeedback:
    return LoggedFeedback(name=name, value=value, comment=comment, by=_RATERS.get(source.lower(), "unknown"))
