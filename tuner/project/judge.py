"""`judge check`: measures how often the judge agrees with verdicts that the user supplies."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tuner.agent.prompt import given_vars
from tuner.core.case import Case, RubricLine, as_text
from tuner.core.errors import InputError, OutsideError
from tuner.core.events import Event
from tuner.core.messages import Message
from tuner.core.protocols import Context, Model
from tuner.core.record import Record
from tuner.core.system import System
from tuner.core.text import clip
from tuner.core.tries import Trajectory
from tuner.dataset.readers import open_table
from tuner.dataset.sheets import note_in, parse_verdict
from tuner.evaluation.agreement import Agreement, agreement
from tuner.evaluation.runner import FIRST_DRAW
from tuner.graders.judge import Judge, Verdict
from tuner.loop.engine import Engine
from tuner.loop.workspace import Workspace
from tuner.models.ledger import Spent

_COLUMNS = "A row has `reply` and `verdict`, with `case` (an id), or with `input` and `rubric`."


class JudgedRow(Record):
    """One row of the file, with the user's verdict and the judge's."""

    row: int
    rubric: str
    reply: str
    yours: bool
    judges: bool | None
    """None if the judge gave no verdict."""
    reason: str


class JudgeCheck(Agreement):
    """How far the judge agrees with the user, and the rows where it does not."""

    disagreements: list[JudgedRow]
    errors: list[JudgedRow]
    usage: Spent


@dataclass(frozen=True)
class LabelledReply:
    """A reply with a person's verdict, and the rubric lines that the verdict is about."""

    case: Case
    lines: Sequence[tuple[Judge, RubricLine]]
    turns: Sequence[Message]
    """The system's own, with the reply last."""
    given: list[str]
    """The names of the variables that the system was given."""
    passed: bool
    note: str = ""
    row: int = 0

    def rule(self, context: Context, model: Model) -> tuple[RubricLine, Verdict]:
        """Ask the judge, and return the line that settles it. Several lines pass together or not at all."""
        asked = (message for message in self.case.messages if message.role != "system")
        trajectory = Trajectory(messages=[*asked, *self.turns], given=self.given)
        for judge, line in self.lines:
            if (ruling := judge.rule(line, self.case, trajectory, context, model)).verdict == "fail":
                break
        return line, ruling


def require_judge(engine: Engine) -> None:
    if "judge" not in engine.roles:
        raise InputError(
            "No judge is configured.", "Add a `judge:` model to tuner.yaml, such as `judge: openai/gpt-5-mini`."
        )


def check_judge(workspace: Workspace, engine: Engine, file: Path) -> JudgeCheck:
    """Have the judge rule on each row of a file, and compare its verdicts with the user's."""
    require_judge(engine)
    labels = read_labelled(workspace, engine, file)
    engine.client.check(engine.roles["judge"])
    engine.meter.step = "judge check"
    judged: list[JudgedRow] = []
    pool = ThreadPoolExecutor(engine.runner.workers, thread_name_prefix="tuner")
    try:
        for result in pool.map(partial(_judge, engine), labels):
            judged.append(result)
            engine.emit(Event("progress", "judge", {"done": len(judged), "total": len(labels)}))
    finally:
        pool.shutdown(cancel_futures=True)
    return JudgeCheck(
        **dict(agreement([(result.yours, result.judges) for result in judged if result.judges is not None])),
        disagreements=[result for result in judged if result.judges not in (None, result.yours)],
        errors=[result for result in judged if result.judges is None],
        usage=engine.meter.spent,
    )


def _judge(engine: Engine, label: LabelledReply) -> JudgedRow:
    passed: bool | None
    try:
        line, ruling = label.rule(engine.context, engine.role_model("judge", FIRST_DRAW))
        passed, reason = ruling.verdict == "pass", ruling.reason
    except OutsideError as error:
        line, passed, reason = label.lines[0][1], None, str(error)
    reply = label.turns[-1].text
    return JudgedRow(row=label.row, rubric=line.text, reply=reply, yours=label.passed, judges=passed, reason=reason)


def read_labelled(workspace: Workspace, engine: Engine, file: Path) -> list[LabelledReply]:
    """Read a file of replies with people's verdicts."""
    table, labels = open_table(file, columns=("reply", "verdict")), []
    _, system = workspace.resolve(None)
    for number, row in table.rows:
        cells = {str(k).strip().lower(): v for k, v in row.items() if v is not None} if isinstance(row, Mapping) else {}
        try:
            labels.append(_read_row(engine, system, number, cells))
        except InputError as error:
            raise table.error(number, error.message, error.hint) from None
    if not labels:
        raise InputError(f"{file} holds no verdicts.", _COLUMNS)
    return labels


def _read_row(engine: Engine, system: System, number: int, cells: Mapping[str, Any]) -> LabelledReply:
    said = {name: as_text(value) for name, value in cells.items()}
    if (passed := parse_verdict(said.get("verdict", ""))) is None:
        raise InputError(f"the verdict is {clip(said.get('verdict', ''), 40)!r}, not pass or fail.", _COLUMNS)
    if "reply" not in said:
        raise InputError("there is no `reply`.", _COLUMNS)
    named = said.get("rubric", "").strip()
    if said.get("case"):
        case = engine.cases.get(said["case"].strip())
    else:
        case = Case(id=f"(row {number})", input=said.get("input", ""), expected=cells.get("expected") or None)
    lines = [(judge, line) for judge in engine.grading.judges(case) for line in judge.lines(case)]
    if named and not (lines := [(judge, line) for judge, line in lines if named in (line.id, line.text)][:1]):
        line = RubricLine(id="given", text=named)
        lines = [(engine.grading.judges(case.model_copy(update={"rubric": [line]}))[-1], line)]
    if not lines:
        raise InputError("there is no rubric line to judge by.", _COLUMNS)
    given = given_vars(system, system.config.agents.values(), case)
    reply = Message(role="assistant", content=said["reply"])
    return LabelledReply(case, lines, [reply], given, passed, note_in(said), number)
