"""Graders of what a try did, whatever it replied: what it used, the state and files that it left, and its reward."""

import re
from posixpath import normpath
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from tuner.core.case import Case
from tuner.core.episodes import is_episode
from tuner.core.errors import OutsideError
from tuner.core.protocols import Context, Model
from tuner.core.record import Record
from tuner.core.text import clip, count
from tuner.core.tries import Score, Trajectory
from tuner.graders.base import BaseGrader, quote, verdict
from tuner.graders.command import Command
from tuner.graders.exact import comparable, same
from tuner.graders.tool_calls import spell


class Limits(BaseGrader):
    """Passes if the agent stayed within all of these limits."""

    turns: int | None = Field(None, ge=0)
    """The most messages from the agent, with or without tool calls."""
    tool_calls: int | None = Field(None, ge=0)
    """The most tool calls."""
    tokens: int | None = Field(None, ge=0)
    """The most input and output tokens, over all of the case's model calls."""
    output_tokens: int | None = Field(None, ge=0)
    """The most output tokens."""

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if all(limit is None for limit in (self.turns, self.tool_calls, self.tokens, self.output_tokens)):
            raise ValueError("needs one of `turns`, `tool_calls`, `tokens` and `output_tokens`")
        return self

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        own = [message for message in trajectory.own_turns(case) if message.role == "assistant"]
        usage = trajectory.usage
        used = [
            ("Turns", len(own), self.turns),
            ("Tool calls", sum(len(message.tool_calls) for message in own), self.tool_calls),
            ("Tokens", usage.tokens, self.tokens),
            ("Output tokens", usage.output_tokens, self.output_tokens),
        ]
        over = [
            f"{what}: {n:,}, over the limit of {most:,}." for what, n, most in used if most is not None and n > most
        ]
        return verdict(not over, "The try stayed within its limits.", " ".join(over))


class State(BaseGrader):
    """Checks the state that the agent's tools left behind. The score is the share of values that are right."""

    value: dict[str, JsonValue] | None = None
    """The wanted values, by key or dotted path. `null` means absent. The default is the case's `expected`."""

    def applies(self, case: Case) -> bool:
        return bool(self._wanted(case))

    def reads_expected(self, case: Case) -> bool:
        return self.is_expected(self.value, case)

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        wanted = self._wanted(case)
        found = {path: _at(trajectory.state.get("state"), path) for path in wanted}
        parts = {path: float(same(found[path], value)) for path, value in wanted.items()}
        faults = [f"{p} should end as {spell(wanted[p])}, but is {spell(found[p])}." for p in wanted if not parts[p]]
        feedback = " ".join(faults) or "The end state is right."
        return Score(value=sum(parts.values()) / len(parts), feedback=feedback, parts=parts)

    def _wanted(self, case: Case) -> dict[str, JsonValue]:
        wanted = case.expected if self.value is None else self.value
        return wanted if isinstance(wanted, dict) else {}


def _at(node: Any, path: str) -> Any:
    if isinstance(node, list):
        node = {str(number): item for number, item in enumerate(node)}
    if not isinstance(node, dict):
        return None
    head, _, rest = path.partition(".")
    return node.get(path) if path in node or not rest else _at(node.get(head), rest)


class Reward(BaseGrader):
    """Turns the reward that an episode earned into a score from 0 to 1."""

    of: Literal["total", "last"] = "total"
    """`total` sums the rewards of all steps, and `last` takes only the last step's."""
    low: float = 0.0
    """A reward of this or less scores 0."""
    high: float = 1.0
    """A reward of this or more scores 1."""

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if not self.low < self.high:
            raise ValueError("`low` must be less than `high`")
        return self

    def applies(self, case: Case) -> bool:
        return is_episode(case)

    def reads_expected(self, case: Case) -> bool:
        """Stand in for a repo's `expected`: it is a reference patch, and the tests say if another is as good."""
        return "repo" in case.setup and not self.negate

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        if "changes" in trajectory.state:
            return Command(type="command").grade_checkout(case, trajectory, context, flaky=True)
        episode: Any = trajectory.state.get("episode")
        if not episode or "reward" not in trajectory.rewards:
            raise OutsideError("The trajectory is not that of an episode, so it has no reward.")
        steps = episode["rewards"]
        reward = steps[-1] if self.of == "last" and steps else trajectory.rewards["reward"]
        seen = episode["observation"] and f"The last observation: {clip(episode['observation'], 200)}"
        ending = "" if episode["done"] else ", and the episode had not ended"
        said = f"Reward {reward:.3g} after {count(len(steps), 'step')}{ending}. {episode['feedback'] or seen}"
        return Score(
            value=min(max((reward - self.low) / (self.high - self.low), 0), 1),
            feedback=said.strip(),
            parts=trajectory.rewards,
        )


class Content(Record):
    """What a file's text must hold."""

    contains: str = ""
    """Text that the file must contain."""
    pattern: re.Pattern[str] | None = None
    """A regular expression that must match in it."""


class Files(BaseGrader):
    """Checks the files that the agent left in its folder. The score is the share of paths that are right."""

    files: dict[str, bool | str | Content] = Field(min_length=1)
    """For each path or glob: `true` if it must exist, `false` if it must not, its whole text, or these keys."""

    @field_validator("files")
    @classmethod
    def _stay_inside(cls, files: dict[str, bool | str | Content]) -> dict[str, bool | str | Content]:
        for path in files:
            if normpath(path).partition("/")[0] in ("", "..") or "\0" in path:
                raise ValueError(f"'{path}' is not a path inside the case's working folder")
            if re.search(r"\{.*,.*\}|[^/]\*\*|\*\*[^/]", path):
                raise ValueError(f"'{path}' is not a glob: name alternatives one by one, and put `**` between slashes")
        return files

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        left = trajectory.state.get("named_files", trajectory.state.get("files"))
        found = left if isinstance(left, dict) else {}
        faults = {path: _fault(found.get(normpath(path), False), wanted) for path, wanted in self.files.items()}
        parts = {path: float(not fault) for path, fault in faults.items()}
        feedback = " ".join(f"{path} {fault}." for path, fault in faults.items() if fault) or "The files are right."
        return Score(value=sum(parts.values()) / len(parts), feedback=feedback, parts=parts)


def _fault(text: JsonValue, wanted: bool | str | Content) -> str:
    """Say what is wrong at a path, or return "". `text` is in the form that `as_they_stand` gives."""
    if isinstance(text, dict):
        faults = (f"matches {name}, which {fault}" for name, each in text.items() if (fault := _fault(each, wanted)))
        return next(faults, "")
    if wanted is False:
        return "" if text is False else "should not exist"
    if text is False:
        return "is missing"
    if not isinstance(text, str):
        return "" if wanted is True else "is not a file that can be read"
    if isinstance(wanted, str) and comparable(text, True) != comparable(wanted, True):
        return f"should be {quote(wanted)}, but is {quote(text)}"
    if isinstance(wanted, Content) and wanted.contains not in text:
        return f"lacks {quote(wanted.contains)}"
    if isinstance(wanted, Content) and wanted.pattern and not wanted.pattern.search(text):
        return f"does not match /{wanted.pattern.pattern}/"
    return ""
