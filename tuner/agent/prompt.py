"""The messages that an agent starts a case with, and which of the case's variables reach them."""

import re
from collections.abc import Iterable

from pydantic import JsonValue

from tuner.agent.examples import examples_for
from tuner.agent.memory import format_notes, recall
from tuner.core.case import Case, as_text
from tuner.core.config.agents import Agent
from tuner.core.messages import Message
from tuner.core.protocols import Model
from tuner.core.system import System
from tuner.core.text import plain
from tuner.core.tries import Trajectory
from tuner.core.variables import shown_vars

PLACEHOLDER = re.compile(r"\{\{\s*([^{}\n]+?)\s*\}\}")


def render(template: str, case: Case) -> str:
    """Fill in a template's placeholders in one pass, so that braces in a case are data. An unknown one stays."""
    values = {"input": case.text, **case.vars}
    values = {plain(name): value for name, value in values.items()} | values
    return PLACEHOLDER.sub(lambda found: as_text(values.get(found[1], values.get(plain(found[1]), found[0]))), template)


def opening(
    system: System, agent: Agent, case: Case, model: Model | None = None
) -> tuple[list[Message], list[Message]]:
    """Build the prompt with its recalled notes and worked examples, and the case's own turns."""
    template = system.text(agent.prompt).strip() if agent.prompt else ""
    shown = examples_for(system, agent.examples, case, model) if agent.examples else []
    notes = format_notes(recall(system, agent.memory, case)) if agent.memory else ""
    # A case that is only variables has the filled-in prompt as its question, and so has each example.
    if not case.messages:
        examples = [m for e in shown for m in e.exchange(_question(template, e.as_case()))]
        return [*_instruction(notes), *examples], _question(template, case)
    own = [message for message in case.messages if message.role == "system"]
    prompt = _instruction(render(template, case), *(message.text for message in own), notes)
    examples = [m for e in shown for m in e.exchange(_with_variables(e.as_case()))]
    return [*prompt, *examples], _turns(case)


def _instruction(*parts: str) -> list[Message]:
    text = "\n\n".join(filter(None, parts))
    return [Message(role="system", content=text)] if text else []


def _turns(case: Case) -> list[Message]:
    return [message for message in case.messages if message.role != "system"]


def _with_variables(example: Case) -> list[Message]:
    """Build an example's question. The prompt holds another case's variables, so its own open its first turn."""
    turns = _turns(example)
    if turns and not example.vars:
        return turns
    (listed,) = _question("", example.model_copy(update={"input": ""}))
    if turns and turns[0].role == "user" and isinstance(turns[0].content, str):
        return [Message(role="user", content=f"{listed.text}\n\n{turns[0].text}"), *turns[1:]]
    return [listed, *turns]


def _question(template: str, case: Case) -> list[Message]:
    filled = render(template, case)
    if filled == template:
        filled = "\n".join([template, *(f"{name}: {as_text(value)}" for name, value in case.vars.items())]).strip()
    return _turns(case) or [Message(role="user", content=filled)]


def given_vars(system: System, agents: Iterable[Agent], case: Case) -> list[str]:
    """Name the variables that reach these agents, by building their prompts with a mark for each."""
    if not case.vars:
        return []
    marks = {name: f"\0{number}\0" for number, name in enumerate(case.vars)}
    marked, bare = case.model_copy(update={"vars": marks}), {"examples": None, "memory": None}
    parts = (part for agent in agents for part in opening(system, agent.model_copy(update=bare), marked))
    sent = "".join(message.text for part in parts for message in part)
    return [name for name, mark in marks.items() if mark in sent]


def shareable_vars(system: System, case: Case, trajectory: Trajectory | None = None) -> dict[str, JsonValue]:
    """Pick the variables that the agent was given, or that the rubric or checks name. An analyst gets no others."""
    trajectory = trajectory or Trajectory()
    if trajectory.given is None and not system.config.app:
        trajectory = Trajectory(given=given_vars(system, system.config.agents.values(), case))
    options = (as_text(list((check.model_extra or {}).values())) for check in case.checks)
    return shown_vars(case, trajectory, [*(line.text for line in case.rubric), *options])
