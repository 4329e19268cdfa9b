"""The user's task, metric and analyst, as the target, the grader and the model that the loop knows."""

import inspect
import json
import re
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic import Field

from tuner.agent.app.blocks import prompt_for
from tuner.core.case import Case, as_text
from tuner.core.errors import InputError, OutsideError, TunerError
from tuner.core.fingerprints import known_part, local
from tuner.core.messages import Message, Reply, Request
from tuner.core.protocols import Context, Model
from tuner.core.system import System
from tuner.core.text import clip, plain
from tuner.core.tries import Score, Trajectory
from tuner.core.usercode import describe
from tuner.core.usercode.state import state_of
from tuner.dataset.rows import as_data
from tuner.graders.usercode import Python, as_score
from tuner.models.backend import OutageError
from tuner.models.command import as_prompt
from tuner.models.function import Function
from tuner.models.sending import FAILURES_IN_A_ROW
from tuner.project.optimize.cases import Cases, RowCase
from tuner.project.optimize.files import Prompts

_ANALYST_FAILURES = 3


class Task:
    """A `Target` that calls the user's task. Each call goes the way of a model's, and so is counted and stored."""

    def __init__(self, call: Callable[..., Any], state: str, prompts: Prompts, cases: Cases) -> None:
        self._call, self._prompts, self._cases = call, prompts, cases
        self._objects: dict[str, Any] = {}
        """What the task returned, where JSON cannot hold it."""
        self.function = Function("task", self._answer, state)

    def run(self, system: System, case: Case, model: Model) -> Trajectory:
        app = system.config.app
        shown = prompt_for(system, app.examples, case, model) if app and app.examples else {}
        prompt = self._prompts.read(lambda path: shown[path] if path in shown else system.read(path))
        asked = json.dumps([prompt, case.id, state_of(self._cases.arguments[case.id])])
        request = Request(model="task", messages=[Message(role="user", content=asked)], case=case.id)
        state = json.loads(model.complete(request, self._is_at_hand).text)
        heard = case.messages or [Message(role="user", content=case.text)]
        keywords = {plain(name) for name in self._cases.arguments[case.id][1]}
        given = [name for name in case.vars if plain(name) in keywords or not case.input]
        reply = Message(role="assistant", content=state.pop("text"))
        return Trajectory(messages=[*heard, reply], state=state, given=given)

    def check(self, system: System) -> None:
        self._prompts.read(system.read)

    def fingerprint(self, system: System) -> str:
        return local("optimize", self.function.state)

    def returned(self, trajectory: Trajectory) -> Any:
        """Give back what the task returned in a try."""
        state = trajectory.state
        return self._objects[str(state["object"])] if "object" in state else _copy(state["returned"])

    def _answer(self, request: Request) -> str:
        input, keywords = _copy(self._cases.arguments[request.case])
        value = self._call(json.loads(request.messages[0].text)[0], input, **keywords)
        value = "".join(map(_text, value)) if isinstance(value, Iterator) else value
        if value is None:
            raise OutsideError("The task returned None.", "It must return its reply.")
        if _is_json(value):
            return json.dumps({"text": _text(value), "returned": value})
        self._objects[name := secrets.token_hex(8)] = value
        return json.dumps({"text": _text(value), "object": name})

    def _is_at_hand(self, reply: Reply) -> bool:
        """Whether the metric can be given what the task returned. An object does not outlast the call that made it."""
        name = json.loads(reply.text).get("object")
        return name is None or name in self._objects


class Scorer:
    """Calls the user's metric, and stops the run once that is plainly broken."""

    def __init__(self, call: Callable[..., Any], task: Task, cases: Cases) -> None:
        self._call, self._task, self._cases = call, task, cases
        self._failures = 0
        self.error: Exception | None = None

    def __call__(self, case: Case, trajectory: Trajectory) -> Score:
        try:
            result = self._call(RowCase.of(case, _copy(self._cases.rows[case.id])), self._task.returned(trajectory))
        except TunerError:
            raise
        except Exception as error:
            self.error, self._failures = error, self._failures + 1
            kind = OutsideError if self._failures < FAILURES_IN_A_ROW else OutageError
            raise kind(f"The metric raised {clip(describe(error), 300)}.") from error
        self._failures = 0
        try:
            score = as_score(result)
        except (TypeError, ValueError, KeyError):
            hint = "It must return a bool, a number from 0 to 1, or (score, feedback)."
            raise InputError(f"The metric returned {clip(repr(result), 80)}.", hint) from None
        return score.model_copy(update={"feedback": score.feedback or f"The metric gave {score.value:g}."})


class Metric(Python):
    """Stands for the grader that the project's tuner.yaml names, so that its scores still stand once it is saved."""

    scorer: Any = Field(exclude=True)

    def check(self, context: Context) -> None:
        pass

    def fingerprint(self, context: Context) -> str:
        return local(known_part(super().fingerprint(context)), "optimize")

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        score: Score = self.scorer(case, trajectory)
        return score


def takes_messages(analyst: Callable[..., Any]) -> bool:
    with suppress(ValueError):  # One that is written in C may have no signature.
        return list(inspect.signature(analyst).parameters)[:1] == ["messages"]
    return False


def analyst_function(call: Callable[..., Any], state: str, prompts: Prompts, *, chats: bool) -> Function:
    """Make a model of a function of a text, or of messages if it `chats`. If it keeps failing, the run stops."""
    failures = 0

    def answer(request: Request) -> str:
        nonlocal failures
        try:
            value = call(
                [{"role": m.role, "content": m.text} for m in request.messages] if chats else as_prompt(request)
            )
        except Exception as error:
            if (failures := failures + 1) < _ANALYST_FAILURES:
                raise
            raise OutageError(f"The analyst raised {clip(describe(error), 300)}.") from error
        failures = 0
        if value is None:
            raise InputError("The analyst returned None.", "It must return the model's answer as text.")
        value = value[0] if isinstance(value, list) and len(value) == 1 else value  # As DSPy's models answer.
        if isinstance(value, dict) and not value.keys() <= prompts.paths.keys():
            value = value.get("text") or value.get("content") or value
        return _as_draft(_text(value), request, prompts)

    return Function("analyst", answer, state)


def _as_draft(reply: str, request: Request, prompts: Prompts) -> str:
    """Make a draft of a reply that is only the new prompt, or a JSON object of new prompts by name."""
    if "<draft" not in request.messages[0].text or re.search(r"<(?:draft|no_draft|cause|whole|edit)\b", reply):
        return reply
    texts: dict[str, Any] = {}
    with suppress(ValueError):
        texts = json.loads(reply[reply.index("{") : reply.rindex("}") + 1])
    if not (texts and all(name in prompts.paths and isinstance(text, str) for name, text in texts.items())):
        # Bare text may be mere talk, so it counts only after a reminder of the form. The lever reads a fenced one.
        is_bare = len(prompts.paths) == 1 and len(request.messages) > 2 and reply.strip() and "```" not in reply
        texts = dict.fromkeys(prompts.paths, reply) if is_bare else {}
    parts = "".join(f'<whole place="{prompts.paths[name]}">{text}</whole>' for name, text in texts.items())
    return f'<draft kind="rewrite">{parts}</draft>' if parts else reply


def _text(value: Any) -> str:
    """Return the text of a reply, which may be the whole response of OpenAI's, Anthropic's or LangChain's client."""
    if not isinstance(value, str | Mapping):
        with suppress(AttributeError, IndexError, TypeError):
            value = value.choices[0].message
        if isinstance(said := getattr(value, "output_text", None) or getattr(value, "content", None), list):
            said = "".join(getattr(block, "text", "") for block in said)
        value = said if said and isinstance(said, str) else value
    return as_text(as_data(value)).encode(errors="replace").decode()


def _is_json(value: Any) -> bool:
    """Whether the value comes back from JSON as it went in."""
    if type(value) is dict:
        return all(type(name) is str and _is_json(name) and _is_json(item) for name, item in value.items())
    if type(value) is list:
        return all(map(_is_json, value))
    if type(value) is str:
        return value == value.encode(errors="replace").decode()
    return value is None or (type(value) in (int, float, bool) and as_data(value) is not None)


def _copy(value: Any) -> Any:
    """Copy lists and dicts, so that a function which adds to its input changes no later call."""
    if type(value) in (list, tuple):
        return type(value)(map(_copy, value))
    return {name: _copy(item) for name, item in value.items()} if type(value) is dict else value
