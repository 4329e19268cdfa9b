"""`run`: puts one question to one system. Nothing is graded, and no case is made of it."""

from collections.abc import Mapping

from tuner.agent.midway import Question
from tuner.core.errors import InputError
from tuner.core.messages import Message
from tuner.core.record import Record
from tuner.core.thinking import joined
from tuner.core.transcript import transcript
from tuner.evaluation.runner import FIRST_DRAW
from tuner.loop.engine import Engine
from tuner.loop.workspace import Workspace
from tuner.models.ledger import Spent
from tuner.models.session import Session
from tuner.project.eval import fresh_draw


class Answer(Record):
    """A system's reply to one input, with the turns that led to it."""

    version: str
    hash: str
    text: str
    thinking: str
    finish: str
    confidence: float | None
    """The answer's probability, for an agent with `labels` or the first agent of a cascade."""
    handed_on: bool | None = None
    """For a cascade: whether its second agent answered."""
    turns: list[Message]
    """All messages after the input, including tool calls and their results."""
    transcript: str = ""
    """For an application: every model call that it made, the files that it changed, and its stderr."""
    usage: Spent


def answer(
    workspace: Workspace, engine: Engine, name: str | int | None, text: str, values: Mapping[str, str], fresh: bool
) -> Answer:
    """Ask a version, a candidate or the working files one question."""
    if not (text.strip() or values):
        raise InputError("There is no question.", 'Give one, as in `tuner run "Where is my parcel?"`.')
    label, system = workspace.resolve(name)
    engine.target.check(system)
    engine.meter.step = "run"
    case = Question(id="(question)", input=text.encode(errors="replace").decode(), vars=dict(values))
    model = Session(engine.client, system.config.routes, fresh_draw() if fresh else FIRST_DRAW, "run")
    trajectory = engine.target.run(system, case, model).answered(case)
    return Answer(
        version=label,
        hash=system.hash,
        text=trajectory.text,
        thinking=joined(*trajectory.thinking.values()),
        finish=trajectory.finish,
        confidence=trajectory.confidence,
        handed_on=trajectory.handed_on,
        turns=trajectory.own_turns(case),
        transcript=transcript(trajectory) if system.config.app else "",
        usage=engine.meter.spent,
    )
