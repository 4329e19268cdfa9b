"""The agent that `agents.yaml` describes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import JsonValue

from tuner.agent.cascade import CascadeConversation, WithConfidence, unfitted
from tuner.agent.encoders import Encoders, encoder_opening, encoder_text
from tuner.agent.examples import read_examples
from tuner.agent.labels import labels_of
from tuner.agent.memory import read_notes, recall
from tuner.agent.prompt import given_vars, opening
from tuner.agent.tools.base import BoundTool, argument_fault, failure, renamed, shortened, with_safe_names
from tuner.agent.tools.native import offered_tool
from tuner.agent.tools.toolbox import LiveToolbox, Toolbox
from tuner.agent.try_state import TryState
from tuner.core.case import Case
from tuner.core.config.agents import Agent
from tuner.core.config.document import Problem
from tuner.core.config.settings import Settings
from tuner.core.errors import LimitError, suggest
from tuner.core.messages import Message, Request, ToolCall, Usage
from tuner.core.protocols import Model
from tuner.core.system import System
from tuner.core.text import count
from tuner.core.tries import OverrunError, Trajectory
from tuner.models.providers import traits

MAX_CALLS_A_REPLY = 32


class BuiltinAgent:
    """Runs a case on the agents of `agents.yaml`: for each user message, model and tool calls until a reply."""

    def __init__(self, root: Path, settings: Settings | None = None, *, live: bool = False) -> None:
        """A `live` agent answers real requests for one system, and is not being scored."""
        self._toolbox = (LiveToolbox if live else Toolbox)(root, settings)
        self._encoders = Encoders(root)

    def run(self, system: System, case: Case, model: Model) -> Trajectory:
        with TryState(case) as try_state:
            conversation = self._open(system, try_state, model)
            try:
                finish = conversation.answer()
                for said in try_state.setup.turns:
                    conversation.hear(said)
                    finish = conversation.answer()
            except LimitError as limit:
                raise OverrunError(limit.message, limit.hint, conversation.trajectory("limit")) from None
            return conversation.trajectory(finish)

    def _open(self, system: System, try_state: TryState, model: Model) -> "Conversation | CascadeConversation":
        config, start = system.config, partial(Conversation, system, try_state, self._toolbox, self._encoders)
        if not config.cascade:
            return start(config.entry, model)
        system.document.refuse(unfitted(config))
        route = config.routes[config.agents[config.entry].model]
        sure = WithConfidence(model, route.model.name, traits(route.provider, self._toolbox.root).trainable)
        second = partial(start, config.cascade.to, model)
        return CascadeConversation(start(config.entry, sure), second, config.cascade.threshold or 0)

    def check(self, system: System) -> None:
        config = system.config
        system.document.refuse(unfitted(config))
        system.document.refuse(
            Problem(("agents", name, key), f"{noun} needs a local model.", "Remove it, or change the model.")
            for name, agent in config.agents.items()
            for key, noun in (("adapter", "an adapter"), ("labels", "a set of labels"))
            if getattr(agent, key) and not traits(config.routes[agent.model].provider, self._toolbox.root).trainable
        )
        self._encoders.check(system)
        for name, agent in config.agents.items():
            self._toolbox.of(system, name)
            labels_of(system, agent)
            if agent.examples:
                read_examples(system, agent.examples.file)
            if agent.memory:
                read_notes(system, agent.memory.file)

    def fingerprint(self, system: System) -> str:
        return self._toolbox.fingerprint(system) + self._encoders.fingerprint(system)

    def close(self) -> None:
        self._toolbox.close()


@dataclass(frozen=True)
class _Speaker:
    name: str
    agent: Agent
    preamble: list[Message]
    tools: Mapping[str, BoundTool]


class Conversation:
    """The messages of one try, and the agents that have spoken in it."""

    def __init__(
        self, system: System, try_state: TryState, toolbox: Toolbox, encoders: Encoders, agent: str, model: Model
    ) -> None:
        self._system = system
        self._try_state = try_state
        self._model = model
        self._toolbox = toolbox
        self._encoders = encoders
        self._usage = Usage()
        self.confidence: float | None = None
        self._thinking: dict[int, str] = {}
        self._speakers: list[_Speaker] = []
        self._turns = self._add_speaker(agent)
        self._opened = len(self._turns)

    @property
    def since_opening(self) -> list[Message]:
        """The turns after the case's own."""
        return self._turns[self._opened :]

    def continue_from(self, turns: Sequence[Message]) -> None:
        """Put another agent's turns in place of all that followed the case's own."""
        self._turns[self._opened :] = [turn.portable() for turn in turns]
        self._thinking.clear()

    def hear(self, said: str) -> None:
        """Add the user's next message. An endpoint refuses a conversation in which a call has no result."""
        self._turns += [_result(call, "Done.") for call in self._turns[-1].tool_calls]
        self._turns.append(Message(role="user", content=said))

    def answer(self) -> str:
        """Call the model and its tools in turn until there is a reply, and return why that reply ended."""
        limit = self._speakers[0].agent.max_turns
        for turn in range(1, limit + 1):
            speaker = self._speakers[-1]
            request, real_names = self._request(speaker)
            reply = renamed(self._model.complete(request), real_names)
            if reply.thinking:
                self._thinking[len(self._turns)] = reply.thinking
            self._turns.append(reply.message)
            self._usage += reply.usage
            self.confidence = reply.confidence
            called = [speaker.tools.get(call.name) for call in reply.tool_calls]
            acts = any(tool.run for tool in speaker.tools.values())
            if not called or not acts or any(tool and not tool.run for tool in called):
                return reply.finish
            if len(called) > MAX_CALLS_A_REPLY:
                raise LimitError(f"The agent made {len(called)} tool calls at once; the limit is {MAX_CALLS_A_REPLY}.")
            if turn < limit:
                self._turns += [_result(call, self._call(speaker, call)) for call in reply.tool_calls]
        raise LimitError(f"The agent was still calling tools after {count(limit, 'turn')}.")

    def _request(self, speaker: _Speaker) -> tuple[Request, dict[str, str]]:
        """Build the next request, and map each tool name that was changed for the endpoint back to the real one."""
        agent = speaker.agent
        request = Request(
            model=agent.model,
            messages=[*speaker.preamble, *self._turns],
            tools=[tool.spec for tool in speaker.tools.values()],
            adapter=self._system.adapter(agent.adapter) if agent.adapter else None,
            labels=labels_of(self._system, agent),
        )
        if self._encoders.serves(self._system, agent):
            asked = Message(role="user", content=encoder_text(request.messages))
            return request.model_copy(update={"messages": [asked], "answers": self._encoders.answers(agent)}), {}
        if traits(self._system.config.routes[agent.model].provider, self._toolbox.root).trainable:
            return request, {}
        return with_safe_names(request)

    def _call(self, speaker: _Speaker, call: ToolCall) -> str:
        """Run one tool call. The model's own mistakes come back to it as results."""
        if (tool := speaker.tools.get(call.name)) is None or tool.run is None:
            return failure(f"there is no tool '{call.name}'. {suggest(call.name, speaker.tools)}")
        try:
            arguments = json.loads(call.arguments.strip() or "{}")
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            return failure("the arguments are not a JSON object.")
        if fault := argument_fault(tool.spec.parameters, arguments):
            return failure(fault)
        if tool.hands_to:
            if self._speakers[-1] is not speaker:
                return failure(f"{self._speakers[-1].name} has already taken over.")
            self._hand_over(speaker, tool.hands_to)
        return shortened(tool.run(arguments, self._try_state))

    def _hand_over(self, speaker: _Speaker, name: str) -> None:
        self._add_speaker(name)
        routes = self._system.config.routes
        if routes[speaker.agent.model].provider != routes[self._speakers[-1].agent.model].provider:
            self._turns[:] = [turn.portable() for turn in self._turns]

    def _add_speaker(self, name: str) -> list[Message]:
        agent = self._system.config.agents[name]
        case = self._try_state.case
        if self._encoders.serves(self._system, agent):
            preamble, turns = encoder_opening(self._system, agent, case)
        else:
            preamble, turns = opening(self._system, agent, case, self._model)
        tools = [*self._toolbox.of(self._system, name), *map(offered_tool, self._try_state.setup.tools)]
        self._speakers.append(_Speaker(name, agent, preamble, {tool.spec.name: tool for tool in tools}))
        return turns

    def trajectory(self, finish: str) -> Trajectory:
        first, state = self._speakers[0], self._try_state.left_behind()
        if memories := [speaker.agent.memory for speaker in self._speakers if speaker.agent.memory]:
            notes = (note for memory in memories for note in recall(self._system, memory, self._try_state.case))
            recalled: list[JsonValue] = list(dict.fromkeys(notes))
            state = {"memory": [], "recalled": recalled} | state
        if len(self._speakers) > 1:
            state["agents"] = [speaker.name for speaker in self._speakers]
        case = self._try_state.case
        return Trajectory(
            messages=[*first.preamble, *self._turns],
            start=len(first.preamble),
            tools=[tool.spec for tool in first.tools.values()],
            finish=finish,
            state=state,
            usage=self._usage,
            confidence=self.confidence,
            thinking=self._thinking,
            given=given_vars(self._system, (s.agent for s in self._speakers), case) if case.vars else None,
        )


def _result(call: ToolCall, text: str) -> Message:
    return Message(role="tool", content=text, tool_call_id=call.id)
