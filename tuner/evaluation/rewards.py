"""Any grader or environment as a reward function of the kind that TRL's trainers take."""

import json
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tuner.agent.environments.play import open_environment, play
from tuner.core.case import Case, as_text
from tuner.core.config.document import Document, explain
from tuner.core.config.settings import Settings
from tuner.core.episodes import is_episode
from tuner.core.errors import InputError, LimitError, OutsideError
from tuner.core.hashing import digest
from tuner.core.layout import Layout
from tuner.core.messages import Message, Reply, Request, ToolCall
from tuner.core.protocols import Context, Model
from tuner.core.tries import Score, Trajectory
from tuner.dataset.lines import number_rubric
from tuner.graders.grading import Grading, problems

Chat = str | Sequence[Mapping[str, Any]]

_STRUCTURED = ("rubric", "checks", "vars", "setup")
_log = logging.getLogger("tuner")


class RewardFunction:
    """Scores completions, as `function(prompts=…, completions=…, **columns)`. One without a score gets None."""

    def __init__(self, context: Context, columns: Mapping[str, str], setup: Mapping[str, Any], judge: Model) -> None:
        self.__name__ = "_".join(["tuner", *dict.fromkeys(check.type for check in context.settings.graders)])
        self._context = context
        self._columns = {field: field for field in ("id", "expected", *_STRUCTURED)} | dict(columns)
        self._setup = dict(setup)
        self._judge = judge
        self._grading = Grading(context)

    def __call__(
        self, prompts: Sequence[Chat] | None = None, completions: Sequence[Chat] = (), **columns: Any
    ) -> list[float | None]:
        taken = {field: columns[name] for field, name in self._columns.items() if columns.get(name) is not None}
        taken["prompt"] = [""] * len(completions) if prompts is None else prompts
        for field, values in taken.items():
            if isinstance(values, str) or len(values) != len(completions):
                raise InputError(f"The column '{field}' must hold one value for each completion.")
        rows = [{field: values[n] for field, values in taken.items()} for n in range(len(completions))]
        with ThreadPoolExecutor(self._context.settings.workers) as pool:
            scores = pool.map(lambda row, completion: self.score(completion=completion, **row), rows, completions)
            return [score.value if score else None for score in scores]

    def score(self, prompt: Chat, completion: Chat, **fields: Any) -> Score | None:
        """One completion's score, with its feedback and parts. `fields` are those of a case."""
        case, said = self._case(prompt, fields), _messages(completion, "assistant")
        if not self._grading.can_grade(case):
            return None
        try:
            whole = Trajectory(messages=[*case.messages, *said])
            trajectory = self._replay(case, said) if is_episode(case) else whole
            return self._grading.grade(case, trajectory, self._judge)
        except (OutsideError, LimitError) as error:
            _log.warning("A completion has no reward. %s", error)
            return None

    def _case(self, prompt: Chat, fields: Mapping[str, Any]) -> Case:
        data = {name: _structure(name, value) if name in _STRUCTURED else value for name, value in fields.items()}
        data = {name: value for name, value in data.items() if value is not None}
        data["setup"] = self._setup | data.get("setup", {})
        data["rubric"] = number_rubric(data.get("rubric", []))
        data["input"] = prompt if isinstance(prompt, str) else _messages(prompt, "user")
        data["id"] = str(data.get("id") or digest(str(prompt)))
        try:
            case = Case.model_validate(data)
            if is_episode(case) and not case.checks and not self._context.settings.graders:
                return Case.model_validate(data | {"checks": [{"type": "reward"}]})
            return case
        except ValidationError as error:
            problem = explain(Case, error)[0]
            raise InputError(f"A row is not a case: {problem.cause}", problem.hint) from None

    def _replay(self, case: Case, said: list[Message]) -> Trajectory:
        actions = iter(message for message in said if message.role == "assistant")

        def act(messages: list[Message]) -> Trajectory | None:
            action = next(actions, None)
            return None if action is None else Trajectory(messages=[*messages, action])

        self._grading.fingerprint(case)  # It has an environment imported anew if that was edited.
        environment, limit = open_environment(case, self._context)
        return play(environment, limit, case.messages, act)


def reward_function(
    *graders: str | Mapping[str, Any],
    repo: str | None = None,
    environment: str | Mapping[str, Any] | None = None,
    project: str | os.PathLike[str] = ".",
    columns: Mapping[str, str] | None = None,
    judge: Model | None = None,
) -> RewardFunction:
    """Turn graders into a reward function for TRL's trainers.

    Write the graders as in tuner.yaml. If you give none, those of `project` and of each row's `checks` are used. With
    `repo` or `environment`, every row is an episode, and the completion's assistant turns are its actions. A grader
    that asks a model needs `judge`.

    The columns `id`, `expected`, `checks`, `rubric`, `vars` and `setup` are read as a case's fields. `columns` maps a
    field to another name, as in `{"expected": "answer"}`.

    Call the result as `reward(prompts=…, completions=…, **columns)`. A reward is None if no grader applies or grading
    failed. `reward.score(prompt, completion, **fields)` returns one `Score` with its feedback.
    """
    layout = Layout(Path(project).resolve())
    file = layout.settings
    settings = Document(file.name, file.read_bytes()).validate(Settings) if file.is_file() else Settings()
    if graders:
        given = [{"type": grader} if isinstance(grader, str) else dict(grader) for grader in graders]
        if not all(isinstance(grader.get("type"), str) for grader in given):
            raise InputError("A grader has no `type`.", 'Write it as "exact", or as {"type": "exact", …}.')
        settings = settings.model_copy(update={"graders": Settings.model_validate({"graders": given}).graders})
    for problem in (problem for check in settings.graders for problem in problems(check)):
        raise InputError(f"A grader cannot run: {problem.cause}", problem.hint)
    setup = {name: value for name, value in {"repo": repo, "environment": environment}.items() if value}
    return RewardFunction(Context(layout.root, settings), columns or {}, setup, judge or _NoJudge())


class _NoJudge:
    def complete(self, request: Request, usable: Callable[[Reply], bool] | None = None) -> Reply:
        raise InputError("This grader asks a model.", "Pass one to reward_function as `judge`.")


def _messages(chat: Chat, role: str) -> list[Message]:
    turns: Sequence[Mapping[str, Any]] = [{"role": role, "content": chat}] if isinstance(chat, str) else chat
    return [
        Message(
            role=turn["role"],
            content=turn.get("content") or "",
            tool_calls=[_call(number, call) for number, call in enumerate(turn.get("tool_calls") or [], 1)],
            tool_call_id=turn.get("tool_call_id"),
        )
        for turn in turns
    ]


def _call(number: int, call: Mapping[str, Any]) -> ToolCall:
    function = call.get("function", call)
    arguments = as_text(function.get("arguments") or {})
    return ToolCall(id=call.get("id") or f"call_{number}", name=function["name"], arguments=arguments)


def _structure(name: str, value: Any) -> Any:
    """Read a structured column. Arrow gives every row every key, with None for a gap, so it may also be JSON text."""
    if isinstance(value, str):
        try:
            return json.loads(value) if value else None
        except ValueError:
            raise InputError(f"The column '{name}' holds text that is not JSON.") from None
    return _without_none(value)


def _without_none(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return [_without_none(item) for item in value] if isinstance(value, list) else value
