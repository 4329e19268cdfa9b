"""Runs the loop on the judge, in a temporary project whose system is its instructions and whose cases are ratings.

Every call goes through the real project's client. So its budget holds, and a run that was cut short is replayed from
the stored replies for nothing.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial

from pydantic import Field

from tuner.core.case import Case, Split, as_text
from tuner.core.errors import StoppedError, TunerError
from tuner.core.events import Event, Listener
from tuner.core.layout import Layout
from tuner.core.messages import Message
from tuner.core.protocols import Context, Model, Target
from tuner.core.scratch import scratch_folder
from tuner.core.system import System
from tuner.core.transcript import transcript
from tuner.core.tries import Score, Trajectory
from tuner.core.variables import shown_vars
from tuner.evaluation.pairs import Side, compare_resolved
from tuner.graders.base import BaseGrader
from tuner.loop.engine import Engine
from tuner.loop.workspace import Workspace
from tuner.project.align.ratings import Unit, identity
from tuner.project.init import create
from tuner.project.judge import LabelledReply
from tuner.project.start import Options, start_run

_INSTRUCTIONS = "judge.md"
_FILES = {
    "agents.yaml": "app: {python: judge.py:rule, proxy: false}  # `_Judging` runs in its place.\n",
    "tuner.yaml": f"levers: [prose]\ntrack: [{_INSTRUCTIONS}]\n",
}
_STEP = "judge align"


@dataclass(frozen=True)
class Tuned:
    """The instructions that the loop ended with, and the verdicts on the test ratings."""

    instructions: str
    people: list[bool]
    before: list[bool]
    after: list[bool]


@dataclass(frozen=True)
class _Judging:
    """A `Target` that asks the project's own judge about a rated reply, under a system's instructions."""

    context: Context
    replies: Mapping[str, LabelledReply]

    def run(self, system: System, case: Case, model: Model) -> Trajectory:
        settings = self.context.settings.model_copy(update={"judge_instructions": _instructions_of(system)})
        line, ruling = self.replies[case.id].rule(replace(self.context, settings=settings), model)
        verdict = Message(role="assistant", content=ruling.verdict)
        return Trajectory(messages=[*case.messages, verdict], state={"reason": f'"{line.text}": {ruling.reason}'})

    def check(self, system: System) -> None:
        pass

    def fingerprint(self, system: System) -> str:
        return ""


class _Agrees(BaseGrader):
    """Scores the judge's verdict against people's, so that their passes and their fails weigh the same in a mean."""

    checks_answer: bool = True
    notes: dict[str, str] = Field(exclude=True)
    verdicts: dict[tuple[str, str], int] = Field(exclude=True)
    """How many ratings each split has of each verdict."""

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        if trajectory.text == case.answer:
            return Score(value=1)
        own, other = (self.verdicts.get((case.split, verdict), 1) for verdict in (case.answer or "", trajectory.text))
        note = f" Their note: {note}" if (note := self.notes[case.id]) else ""
        feedback = f"People {case.answer} this reply.{note}\nThe judge's reason, on {trajectory.state['reason']}"
        return Score(value=1 - min(other / own, 1), feedback=feedback)


def tune(engine: Engine, units: Mapping[str, Unit], splits: Mapping[str, Split]) -> Tuned:
    """Tune the judge's instructions on the train ratings, gate them on dev, and judge the test ratings both ways."""
    replies = {identity(reply): reply for unit in units.values() for reply in unit.replies}
    cases = [_as_case(reply, name, splits[name]) for name, unit in units.items() for reply in unit.replies]
    grader = _Agrees(
        type="agrees",
        notes={id: reply.note for id, reply in replies.items()},
        verdicts=Counter((case.split, case.answer or "") for case in cases),
    )
    files = _FILES | {_INSTRUCTIONS: engine.settings.judge_instructions}
    with scratch_folder("align") as folder:
        create(folder, {path: text.encode() for path, text in files.items()}, sorted(cases, key=lambda case: case.id))
        with (
            closing(Workspace(Layout(folder), partial(_pass_on, engine.emit))) as workspace,
            _inner_engine(engine, workspace, _Judging(engine.context, replies), grader) as inner,
        ):
            return _run(workspace, inner, [case for case in cases if case.split == "test"])


def _run(workspace: Workspace, engine: Engine, tests: Sequence[Case]) -> Tuned:
    _, first = workspace.resolve(None)
    summary = start_run(workspace, engine, Options())
    if summary.ending == "stopped":
        raise StoppedError("Stopped, with the instructions as they were.", "The same command goes on from here.")
    if summary.proof is None:
        error = summary.error or TunerError(summary.message)
        error.hint = error.hint.replace("tuner start", f"tuner {_STEP}")
        raise error
    _, last = workspace.resolve(None)
    sides = Side(first, "before"), Side(last, "after")
    pairs = [p for p in compare_resolved(engine.runner, *sides, tests, "proof", "The test", _STEP) if not p.error]
    return Tuned(
        _instructions_of(last),
        people=[pair.case.answer == "pass" for pair in pairs],
        before=[pair.before.tries[0].trajectory.text == "pass" for pair in pairs],
        after=[pair.after.tries[0].trajectory.text == "pass" for pair in pairs],
    )


def _instructions_of(system: System) -> str:
    return system.read(_INSTRUCTIONS).decode(errors="replace").strip()


def _as_case(reply: LabelledReply, unit: str, split: Split) -> Case:
    """Make a case of a rating. Its input tells the analyst what the judge is shown."""
    case, texts = reply.case, [text for judge, line in reply.lines for text in (line.text, judge.instructions)]
    parts = {
        "Variables": as_text(shown_vars(case, Trajectory(given=reply.given), texts) or ""),
        "Reply to judge": transcript(Trajectory(messages=[*reply.turns])) if reply.turns[1:] else reply.turns[0].text,
        "Reference answer": case.answer,
        "Criteria": " ".join(line.text for _, line in reply.lines),
        "The judge is also told": " ".join(dict.fromkeys(judge.instructions for judge, _ in reply.lines)).strip(),
    }
    asked = case.input if isinstance(case.input, str) else transcript(Trajectory(messages=case.messages))
    said = "\n".join([asked, *(f"{title}: {text}" for title, text in parts.items() if text)]).strip()
    return Case(id=identity(reply), input=said, expected="pass" if reply.passed else "fail", split=split, group=unit)


@contextmanager
def _inner_engine(engine: Engine, workspace: Workspace, target: Target, grader: BaseGrader) -> Iterator[Engine]:
    """Open an engine on the temporary project, which calls the real project's judge and analyst through its client.

    It plans by its own meter, which has no limits, so a replay takes the same path whatever is left to spend.
    """
    real = engine.settings
    settings = workspace.settings.model_copy(
        update={
            "analyst": real.analyst,
            "providers": {route.model.provider: route.provider for route in engine.roles.values()},
            "prose": real.prose.model_copy(update={"lock": []}),
            "seed": real.seed,
        }
    )
    with Engine(workspace, engine.runner.workers, settings=settings, target=target, graders=[grader]) as inner:
        inner.client = engine.client.lane(_STEP)
        maker = replace(inner.runner.maker, client=inner.client, given={"judge": engine.roles["judge"]})
        inner.runner = replace(inner.runner, maker=maker)
        yield inner


def _pass_on(emit: Listener, event: Event) -> None:
    """Pass on the loop's progress, which is also where a request to stop is noticed.

    Its other messages name versions and commands that are not the user's.
    """
    if event.kind in ("progress", "phase", "cases"):
        emit(replace(event, text=event.text.partition(":")[0]))
    elif event.kind == "version":
        emit(Event("notice", "A draft of the instructions passed the gate."))
