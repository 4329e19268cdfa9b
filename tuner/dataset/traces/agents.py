"""Reads the logs of agents: Claude Code, Codex, Gemini CLI, Anthropic's managed agents, and ATIF trajectories."""

import re
from collections.abc import Iterator
from typing import Any

from tuner.core.hashing import digest
from tuner.dataset.traces.messages import read_messages, text_of
from tuner.dataset.traces.record import Data, Span, first, mapping, objects, seconds, word

_INSERTED = re.compile(
    r"<(system-reminder|ide_\w+|local-command-\w+|bash-(?:input|stdout|stderr)|task-notification|command-message|"
    r"environment_context|user_instructions|turn_aborted|user_shell_command|skill|subagent_notification)>.*?</\1>"
    r"|\A<([a-z]+_[a-z_]+)>.*</\2>\s*\Z"
    r"|\A\[Request interrupted by user.*|\A# AGENTS\.md instructions.*?(?:</INSTRUCTIONS>|\Z)"
    r"|\A# Context from my IDE.*?## My request for Codex:",
    re.DOTALL,
)
"""What an agent writes into the user's turn."""
_COMMAND = re.compile(r"</?command-(?:name|args)>\s*")
_CODEX_LINES = ("session_meta", "response_item", "event_msg", "turn_context")
_CODEX_ITEMS = ("message", "function_call", "function_call_output", "local_shell_call")


class AgentLog:
    """Reads the lines of one file, in order, since a line may belong to the session that an earlier one opened."""

    def __init__(self, name: str) -> None:
        self.format = ""
        self._session = name
        self._model = ""
        self._line = 0
        self._spawned = False
        """The session is a subagent's, so what stands in the user's role is another agent's."""

    def read(self, row: Data) -> list[Span] | None:
        """Return the turns in a record, or None if it is no part of an agent's log."""
        kind = word(row, "type")
        if kind in ("user", "assistant") and isinstance(row.get("message"), dict):
            self.format, reader = "Claude Code", self._claude
        elif (kind in _CODEX_LINES and "payload" in row) or kind == "thread.started" or row.keys() == {"record_type"}:
            self.format, reader = "Codex", self._codex
        elif self.format == "Codex" and kind in _CODEX_ITEMS:
            reader = self._codex
        elif kind.startswith(("user.", "agent.")) and ("content" in row or "input" in row):
            self.format, reader = "Anthropic agent events", self._event
        elif word(row, "schema_version").startswith("ATIF") and "steps" in row:
            self.format, reader = "ATIF", self._trajectory
        elif {"sessionId", "projectHash"} <= row.keys() or self.format == "Gemini CLI":
            self.format, reader = "Gemini CLI", self._gemini
        else:
            self._session = word(row, "id") or self._session if kind == "session" else self._session
            return None
        return list(reader(row))

    def _turn(self, row: Data, message: Any, id: str = "") -> Span:
        self._line += 1
        turns = read_messages(message, "assistant")
        for turn in turns:
            if turn["role"] == "user":
                turn["content"] = "" if self._spawned else _typed(turn["content"])
        span = Span(self.format, self._session, id or f"{self._session}:{self._line}", kind="turn", model=self._model)
        span.output = [turn for turn in turns if turn["role"] != "user" or turn["content"]]
        span.start, span.session = seconds(first(row, "timestamp", "processed_at")), self._session.partition("/")[0]
        return span

    def _claude(self, row: Data) -> Iterator[Span]:
        self._session = word(row, "sessionId", "session_id") or self._session
        message = {"role": row["type"]} | row["message"]
        self._model = word(message, "model") or self._model
        if not (row.get("isMeta") or row.get("isCompactSummary")):
            span = self._turn(row, message, word(row, "uuid"))
            if row.get("isApiErrorMessage"):
                span.error, span.output = " ".join(map(text_of, span.output)), []
            elif row.get("isSidechain") or row.get("parent_tool_use_id"):  # A subagent speaks to the agent.
                used = [turn for turn in span.output if turn["role"] == "tool" or "tool_calls" in turn]
                span.output = [turn | {"content": ""} if "tool_calls" in turn else turn for turn in used]
            yield span

    def _codex(self, row: Data) -> Iterator[Span]:
        payload = mapping(row.get("payload"))
        if row.get("type") in ("session_meta", "thread.started"):
            self._session = word(payload or row, "id", "thread_id") or self._session
            self._spawned = "subagent" in mapping(payload.get("source"))
        self._model = word(payload, "model") or self._model
        if row.get("type") == "response_item" or row.get("type") in _CODEX_ITEMS:
            yield self._turn(row, payload or row)
        elif payload.get("type") == "error" or row.get("type") in ("session_meta", "thread.started"):
            span = self._turn(row, None)
            span.error = word(payload, "message")
            yield span

    def _event(self, row: Data) -> Iterator[Span]:
        role, _, kind = row["type"].partition(".")
        message = {"role": role, "content": row.get("content") if kind == "message" else [row | {"type": kind}]}
        if kind.endswith(("message", "tool_use", "tool_result")):
            yield self._turn(row, message, word(row, "id"))

    def _trajectory(self, row: Data) -> Iterator[Span]:
        self._session = word(row, "trajectory_id", "session_id") or self._session
        self._model = word(row.get("agent"), "model_name")
        steps, self._line = objects(row["steps"]), 0
        self._session += f"/{digest(steps)[:8]}"  # Subagents and continuations share their session's id.
        last = next((step for step in steps[::-1] if step.get("source") == "agent"), None)
        for step in steps:
            results = objects(mapping(step.get("observation")).get("results"))
            told = [{"role": "tool", "id": r.get("source_call_id"), "content": r.get("content")} for r in results]
            said = {"role": step.get("source"), "content": step.get("message"), "tool_calls": step.get("tool_calls")}
            turns = [said, *told] if step.get("source") == "agent" else [said]
            if told and step is last:  # Its text is the reply.
                turns = [said | {"content": ""}, *told, said | {"tool_calls": None}]
            yield self._turn(step, turns)

    def _gemini(self, row: Data) -> Iterator[Span]:
        self._session = word(row, "sessionId") or self._session
        for message in objects(row.get("messages", [row])):
            self._model = word(message, "model") or self._model
            results = [{"role": "tool", "parts": call.get("result")} for call in objects(message.get("toolCalls"))]
            if message.get("type") in ("user", "gemini"):
                yield self._turn(message, [message, *results], word(message, "id"))


def _typed(content: Any) -> Any:
    """Return what the user typed or attached. A slash command comes back as they wrote it."""
    if isinstance(content, list):
        parts = (part | {"text": _typed(part["text"])} if "text" in part else part for part in content)
        return [part for part in parts if part.get("text") != ""]
    text = _INSERTED.sub("", content).strip()
    return " ".join(_COMMAND.sub(" ", text).split()) if _COMMAND.match(text) else text
