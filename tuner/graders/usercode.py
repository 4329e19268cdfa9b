"""Graders that the user wrote: a function, a class named in the config, or an object given in Python."""

import asyncio
import inspect
import json
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, ClassVar, cast

from pydantic import ConfigDict, Field

from tuner.core.case import Case
from tuner.core.errors import InputError, OutsideError, TunerError
from tuner.core.fingerprints import unknown
from tuner.core.hashing import digest
from tuner.core.protocols import Context, Grader, Model
from tuner.core.text import clip
from tuner.core.tries import Score, Trajectory
from tuner.core.usercode import code_hash, describe, load_function, load_plugin, source_hash
from tuner.core.usercode.awaiting import resolved
from tuner.graders.base import BaseGrader, Checked
from tuner.graders.judge import judge_identity

_Call = Callable[[Case, Trajectory], object]


class _Watched(Case):
    """A case that notes whether its `expected` was looked at, alone or with all of its fields."""

    __slots__ = ("looked",)
    looked: ClassVar[bool]

    def __getattribute__(self, name: str) -> Any:
        if name in ("expected", "__dict__"):
            object.__setattr__(self, "looked", True)
        return super().__getattribute__(name)

    def __getitem__(self, name: str) -> Any:
        """Give a field or a variable, since a case may have been added as a dict."""
        field = "class_" if name == "class" else name
        return getattr(self, field) if field in Case.model_fields else self.vars[name]

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default

    def __repr__(self) -> str:
        return repr(Case.model_construct(**object.__getattribute__(self, "__dict__")))

    __str__ = __repr__


class _Reply(str):
    """The final reply as text, with the attributes of its trajectory, since people write a grader for either."""

    trajectory: Trajectory

    def __getattr__(self, name: str) -> Any:
        if name == "trajectory" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.trajectory, name)


class _UserCode(BaseGrader):
    """Calls the user's code, turns its result into a score, and notes whether it read `expected`."""

    _let_through: ClassVar[tuple[type[Exception], ...]] = (TunerError,)
    """Errors that keep their meaning, such as a stop or a spent budget met while asking the judge."""

    @abstractmethod
    def _load(self, context: Context, model: Model) -> tuple[str, _Call]:
        """Return the code's name for messages, and how to call it."""

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        name, call = self._load(context, model)
        watched = _Watched.model_construct(**dict(case))
        object.__setattr__(watched, "looked", False)
        try:
            result = call(watched, trajectory)
            # In lockstep a call to the judge waits for the other tries, so it must not block a loop that they share.
            alone = inspect.iscoroutine(result) and getattr(model, "together", None) and isinstance(self, Plugin)
            result = asyncio.run(cast(Any, result)) if alone else resolved(result)
        except self._let_through:
            raise
        except (Exception, SystemExit) as error:
            raise OutsideError(f"The grader {name} raised {describe(error)}.") from error
        try:
            score = as_score(result)
        except (TypeError, ValueError, KeyError):
            raise OutsideError(
                f"The grader {name} returned {clip(repr(result), 80)}.",
                "It must return a bool, a score from 0 to 1, or (score, feedback).",
            ) from None
        feedback = score.feedback or f"{name} gave {score.value:g}."
        return (Checked if watched.looked else Score)(value=score.value, feedback=feedback, parts=score.parts)


class Python(_UserCode):
    """Calls your function with the `Case` and the `Trajectory`.

    The function may be async. It returns a bool, a score from 0 to 1, `(score, feedback)`, a dict with `score` and
    `feedback`, or a `Score`. If it raises an exception, the case ends `failed` and gets no score.
    """

    runs_code = needs_project = True
    _let_through = ()

    function: str
    """The function, as `file.py:name` or `package.module:name`."""
    options: dict[str, Any] = {}
    """Keyword arguments for the function."""

    def check(self, context: Context) -> None:
        load_function(context.root, self.function)

    def fingerprint(self, context: Context) -> str:
        return source_hash(context.root, self.function)

    def _load(self, context: Context, model: Model) -> tuple[str, _Call]:
        return self.function, partial(load_function(context.root, self.function), **self.options)


class Plugin(_UserCode):
    """Stands for the class that a `type` of the form `file.py:Class` names. The other keys are that class's options.

    Only `check` and `grade` import the class, so a command that reads or imports cases runs none of its code.
    """

    model_config = ConfigDict(extra="allow")
    runs_code = needs_project = True

    def check(self, context: Context) -> None:
        self._instance(context)

    def fingerprint(self, context: Context) -> str:
        return digest(judge_identity(context)) + source_hash(context.root, self.type)  # It may ask the judge.

    def _load(self, context: Context, model: Model) -> tuple[str, _Call]:
        grader = self._instance(context)
        if hasattr(grader, "grade"):
            return self.type, lambda case, trajectory: grader.grade(case, trajectory, context, model)
        return self.type, lambda case, trajectory: grader(case, _reply(trajectory))

    def _instance(self, context: Context) -> Any:
        kind = load_plugin("grader", self.type, {}, context.root)
        if not (isinstance(kind, type) and (hasattr(kind, "grade") or "__call__" in dir(kind))):
            hint = "Give a class the method grade(self, case, trajectory, context, model), or use `type: python`."
            raise InputError(f"{self.type} is not a class with a `grade` method.", hint)
        return _construct(kind, self.type, self.model_dump_json(exclude=set(BaseGrader.model_fields)))


class Given(Plugin):
    """Stands for a grader or a function given in Python. Its state is unknown, so no later command reuses a score."""

    runs_code = needs_project = False

    grader: Any = Field(exclude=True)

    def fingerprint(self, context: Context) -> str:
        return unknown(code_hash(self.grader))

    def _instance(self, context: Context) -> Any:
        return self.grader


def given(grader: object) -> BaseGrader:
    """Wrap an object with a `grade` method, or a function of the case and the reply, as a grader."""
    if isinstance(grader, BaseGrader):
        return grader
    if isinstance(grader, type) or not (hasattr(grader, "grade") or callable(grader)):
        hint = "Give a function of the case and the reply, or an object with a `grade` method."
        raise InputError(f"{clip(repr(grader), 60)} is not a grader.", hint)
    return Given(type=getattr(grader, "__name__", type(grader).__name__), grader=grader)


def _reply(trajectory: Trajectory) -> _Reply:
    reply = _Reply(trajectory.text)
    reply.trajectory = trajectory
    return reply


@lru_cache(maxsize=256)
def _construct(kind: Any, name: str, options: str) -> Grader:
    """Make a plug-in once for each set of options, since that may be slow."""
    try:
        grader: Grader = kind(**json.loads(options), **({"type": name} if issubclass(kind, BaseGrader) else {}))
    except (Exception, SystemExit) as error:
        cause = f"The grader {name} cannot be made from its options: {clip(describe(error), 300)}."
        raise InputError(cause, "Check that the options match the class's arguments.") from error
    return grader


def as_score(result: Any) -> Score:
    """Read a bool, a number, or a score with feedback: as a pair, a dict, or attributes as gepa and DSPy have them."""
    if isinstance(result, Score):
        return result
    if hasattr(result, "score"):
        result = (result.score, getattr(result, "feedback", None) or getattr(result, "side_info", ""))
    if isinstance(result, Mapping):
        result = (result["score"], result.get("feedback", ""))
    value, feedback = result if isinstance(result, tuple | list) else (result, "")
    if isinstance(value, str):
        raise TypeError(value)
    return Score(value=float(value), feedback=str(feedback or ""))
