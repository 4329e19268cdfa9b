"""Which graders a case gets, and how their scores become one."""

import pkgutil
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from posixpath import normpath
from typing import NamedTuple
from unicodedata import normalize

from pydantic import ValidationError

from tuner.core.case import Case, Check
from tuner.core.config.document import Location, Problem, explain
from tuner.core.episodes import episode_setup, is_episode
from tuner.core.errors import InputError, suggest
from tuner.core.fingerprints import known_part, local, unknown
from tuner.core.hashing import digest
from tuner.core.protocols import Context, Model
from tuner.core.thinking import names_a_tag, split_thinking
from tuner.core.tries import Score, Trajectory
from tuner.core.usercode import source_hash
from tuner.graders.base import BaseGrader, Checked
from tuner.graders.behaviour import Files
from tuner.graders.exact import Exact
from tuner.graders.judge import Judge, SameAnswer
from tuner.graders.usercode import Plugin, given
from tuner.sandbox.repo import Repo
from tuner.sandbox.sandbox import sandbox_fingerprint

GRADERS = {
    "code": "tuner.graders.code:Code",
    "command": "tuner.graders.command:Command",
    "contains": "tuner.graders.contains:Contains",
    "exact": "tuner.graders.exact:Exact",
    "files": "tuner.graders.behaviour:Files",
    "json": "tuner.graders.json:Json",
    "judge": "tuner.graders.judge:Judge",
    "limits": "tuner.graders.behaviour:Limits",
    "number": "tuner.graders.number:Number",
    "promptfoo": "tuner.graders.promptfoo:Promptfoo",
    "python": "tuner.graders.usercode:Python",
    "regex": "tuner.graders.contains:Regex",
    "reward": "tuner.graders.behaviour:Reward",
    "state": "tuner.graders.behaviour:State",
    "tool_calls": "tuner.graders.tool_calls:ToolCalls",
}
"""The built-in graders. Any other `type` names the user's own class, as `file.py:Class`."""

_RUBRIC = Check(type="judge")
_NEED_AN_ANSWER = ("contains", "exact", "json", "number", "promptfoo", "regex", "reward", "state", "tool_calls")
_ROUNDING = 1e-9
_RULES = 2
"""Raise it when a grader comes to give another score to the same reply, so that the old score is not reused."""
_digest = lru_cache(maxsize=1024, typed=True)(digest)


def grader_types() -> dict[str, type[BaseGrader]]:
    """Import every built-in grader."""
    return {name: _class_of(name) for name in GRADERS}


def problems(check: Check, at: Location = ()) -> Iterator[Problem]:
    """Find what is wrong with a check's type or options, without running any of the user's code."""
    if check.type not in GRADERS and ":" not in check.type:
        hint = f"{suggest(check.type, GRADERS)} Name one of your own as file.py:Class."
        yield Problem((*at, "type"), f"there is no grader '{check.type}'.", hint)
        return
    kind = _class_of(check.type)
    try:
        kind.model_validate(check.model_dump())
    except ValidationError as error:
        yield from explain(kind, error, at)


def grades_traces(check: Check) -> bool:
    """Whether a project grader tells right from wrong for a trace that nobody has given an answer or a rubric.

    A check of length or format would pass any such reply, and a function that wants `expected` would fail it.
    """
    if check.type == _RUBRIC.type and not any(problems(check)):
        judge, bare = Judge.model_validate(check.model_dump()), Case()
        return judge.applies(bare) and not judge.reads_expected(bare)
    return check.type not in _NEED_AN_ANSWER and bool(check.model_dump().get("checks_answer"))


class _Built(NamedTuple):
    """A grader with its fingerprint, split into what every command sees alike and what holds for this one only."""

    grader: BaseGrader
    known: str
    unknown: str


class Grading:
    """Grades tries by the project's graders, each case's own checks, and any `graders` that are given as objects."""

    def __init__(self, context: Context, graders: Sequence[object] = ()) -> None:
        self._context = context
        self._given = [self._with_fingerprint(given(each)) for each in graders]
        self._default = self._with_fingerprint(Exact(type="exact"))
        self._built: dict[str, _Built] = {}
        self._of_project: list[_Built] | None = None
        self._episodes: dict[str, str] = {}

    def can_grade(self, case: Case) -> bool:
        """Whether a reply to the case can be scored. If not, the case needs review."""
        if case.logged and not case.gradable:
            return bool(self._given) or any(map(grades_traces, self._context.settings.graders))
        return bool(self._applying(case))

    def check(self, cases: Iterable[Case]) -> None:
        """Raise, before anything is spent, if a grader of these cases cannot work."""
        for grader in {built.known: built.grader for case in cases for built in self._applying(case)}.values():
            self._check(grader)

    def fingerprint(self, case: Case) -> str:
        """Hash all that a score rests on outside the case and the system: graders, and an episode's repo or source."""
        applying = self._applying(case)
        known = [built.known for built in applying]
        known += [known_part(self._episode(case))] if is_episode(case) else []
        # The rule for a plain answer has never changed.
        if case.setup or not isinstance(case.expected, str) or not all(_is_exact(b.grader, case) for b in applying):
            known.append(f"rules {_RULES}")
        return _digest(tuple(known), self._context.settings.pass_at)

    def unknowns(self, case: Case) -> str:
        """Return "" if `fingerprint` covers all that grades the case, or else a text that holds for this command."""
        episode = self._episode(case) if is_episode(case) else ""
        return "".join(built.unknown for built in self._applying(case)) + episode.removeprefix(known_part(episode))

    def judges(self, case: Case) -> list[Judge]:
        return [grader for grader in self._graders(case) if type(grader) is Judge]

    def checks(self, case: Case) -> list[Check]:
        """List the graders that a case gets, those that it gets by default included."""
        return [Check.model_validate(grader.compact()) for grader in self._graders(case)]

    def paths(self, case: Case) -> list[Check]:
        """Make checks that name the files which the graders will look at, and say nothing of what they want."""
        paths = [normpath(path) for grader in self._graders(case) if type(grader) is Files for path in grader.files]
        named = [Check.model_validate({"type": "files", "files": dict.fromkeys(paths, True)})] if paths else []
        return named + [Check(type="command")] * any(grader.type == "command" for grader in self._graders(case))

    def is_exact(self, case: Case) -> bool:
        """Whether only the very answer passes."""
        return all(_is_exact(grader, case) for grader in self._graders(case))

    def most_letters(self, case: Case) -> int | None:
        """Return a number of letters that no answer can have and still score, if the graders set such a limit."""
        graders = self._graders(case)
        if not graders or any(type(grader) is not Exact or grader.negate for grader in graders):
            return None
        wanted = [case.expected, *(vars(grader)["value"] for grader in graders)]
        if any(isinstance(each, list | dict) or names_a_tag(str(each)) for each in wanted):
            return None
        # The margin leaves a wrong answer readable, and room for a mark of thinking that is only half written.
        longest = max(len(normalize("NFKD", str(each).casefold())) for each in wanted) + 24
        return max(48, -(-longest // 16) * 16)

    def passes(self, score: Score) -> bool:
        return score.value >= self._context.settings.pass_at - _ROUNDING

    def grade(self, case: Case, trajectory: Trajectory, model: Model) -> Score:
        """Score a try: the weighted mean of its graders' scores, or 0 for a wrong answer that the mean would hide."""
        if not (graders := self._graders(case)):
            return Score(value=0, feedback="Nothing grades this case.")
        scored = [(g, _signed(g, self._score(g, *_seen_by(g, case, trajectory), model))) for g in graders]
        mean = _mean(scored)
        if case.expected is None:
            return mean
        read = [(g, s) for g, s in scored if g.checks_answer or isinstance(s, Checked) or g.reads_expected(case)]
        if not read:
            check = self._answer_check(case)
            read = [(check, answer := self._score(check, *_seen_by(check, case, trajectory), model))]
            if not answer.value:
                feedback = f"{answer.feedback} {mean.feedback if mean.value < 1 else ''}".strip()
                return Score(value=0, feedback=feedback, parts=mean.parts | {"expected": 0})
        # Only weights say that a wrong answer may be made up for.
        if self.passes(mean) and not any(score.value for _, score in read) and all(g.weight == 1 for g in graders):
            return mean.model_copy(update={"value": 0.0})
        calls = turns[-1].tool_calls if (turns := trajectory.turns) else []
        if calls and all(g.grades_text for g, _ in read) and not any(g.type == "tool_calls" for g in graders):
            return Score(value=0, feedback=f"The reply calls {calls[0].name}, where only an answer was expected.")
        return mean

    def _answer_check(self, case: Case) -> BaseGrader:
        """Choose a grader for an `expected` that no other reads. A judged reply may put it in its own words."""
        if judges := self.judges(case):
            return SameAnswer(type=_RUBRIC.type, instructions=judges[0].instructions)
        return self._default.grader

    def _check(self, grader: BaseGrader) -> None:
        grader.check(self._context)

    def _score(self, grader: BaseGrader, case: Case, trajectory: Trajectory, model: Model) -> Score:
        return grader.grade(case, trajectory, self._context, model)

    def _graders(self, case: Case) -> list[BaseGrader]:
        return [built.grader for built in self._applying(case)]

    def _applying(self, case: Case) -> list[_Built]:
        """Choose among the project's graders and the case's own. If none applies, `expected` is matched exactly."""
        if self._of_project is None:
            self._of_project = [*(self._build(check, case) for check in self._context.settings.graders), *self._given]
        named = [*self._of_project, *(self._build(check, case) for check in case.checks)]
        if case.rubric and not any(isinstance(b.grader, Judge) and not b.grader.rubric for b in named):
            named.append(self._build(_RUBRIC, case))
        test, has_other = case.setup.get("test"), bool(named) or case.expected is not None
        has_tests = "repo" in case.setup and (test or not has_other)  # They may be named in the repo's manifest.
        if has_tests and not any(b.grader.type in ("command", "reward") for b in named):
            named.append(self._build(Check.model_validate({"type": "command", "run": test}), case))
        applying = [built for built in named if built.grader.applies(_answer_only(built.grader, case))]
        return applying or ([] if case.expected is None else [self._default])

    def _build(self, check: Check, case: Case) -> _Built:
        text = check.model_dump_json()
        if text not in self._built:
            for problem in problems(check):
                raise InputError(f"Case {case.id} has a check that cannot run: {problem.cause}", problem.hint)
            self._built[text] = self._with_fingerprint(_class_of(check.type).model_validate(check.model_dump()))
        return self._built[text]

    def _with_fingerprint(self, grader: BaseGrader) -> _Built:
        known = known_part(whole := grader.fingerprint(self._context))
        return _Built(grader, digest(grader.compact(), known), whole.removeprefix(known))

    def _episode(self, case: Case) -> str:
        """Hash an episode's repo or code, once for all cases that name it. What a server runs cannot be known."""
        setup, root = episode_setup(case), self._context.root
        python, url = (setup.environment.python, setup.environment.url) if setup.environment else (None, None)
        if (source := digest(setup.repo and case.setup, python, url)) not in self._episodes:
            if setup.repo:
                sandbox = sandbox_fingerprint(self._context.settings.sandbox)
                found = local(digest(Repo.of(root, case).hash, known_part(sandbox)), digest(sandbox))
            else:
                found = source_hash(root, python) if python else unknown()
            self._episodes[source] = found
        return self._episodes[source]


def _class_of(name: str) -> type[BaseGrader]:
    kind: type[BaseGrader] = pkgutil.resolve_name(GRADERS[name]) if name in GRADERS else Plugin
    return kind


def _is_exact(grader: BaseGrader, case: Case) -> bool:
    return grader.type == "exact" or (grader.type == "promptfoo" and grader.reads_expected(case))


def _seen_by(grader: BaseGrader, case: Case, trajectory: Trajectory) -> tuple[Case, Trajectory]:
    """Take the thinking out of the case and the try, unless the grader is about the tags that mark it."""
    case, own = _answer_only(grader, case), vars(grader).get("pattern") or vars(grader).get("value")
    tagged = isinstance(case.expected, str) and split_thinking(case.expected).answer != case.expected
    if names_a_tag(str(own)) if own else tagged:
        return case, trajectory.model_copy(update={"verbatim": True})
    return case, trajectory.answered(case)


def _answer_only(grader: BaseGrader, case: Case) -> Case:
    """Take the thinking out of `expected`, unless that is a pattern or nothing else would be left."""
    if not isinstance(case.expected, str) or grader.type == "regex":
        return case
    answer = split_thinking(case.expected).answer
    return case if answer in ("", case.expected) else case.model_copy(update={"expected": answer})


def _mean(scored: Sequence[tuple[BaseGrader, Score]]) -> Score:
    """Take the weighted mean. Feedback comes from the graders that were not satisfied, if there are any."""
    if len(scored) == 1:
        return only if type(only := scored[0][1]) is Score else Score(**dict(only))
    value = sum(grader.weight * score.value for grader, score in scored) / sum(g.weight for g, _ in scored)
    scores = [score for _, score in scored]
    parts = {f"{n}.{grader.type}": score.value for n, (grader, score) in enumerate(scored, 1)}
    return Score(
        value=min(value, 1),
        feedback=" ".join(score.feedback for score in [s for s in scores if s.value < 1] or scores),
        parts=parts | {name: part for score in scores for name, part in score.parts.items()},
    )


def _signed(grader: BaseGrader, score: Score) -> Score:
    if not grader.negate:
        return score
    feedback = f"{score.feedback} {'It must not.' if score.value else 'Rightly so.'}"
    return type(score)(value=1 - score.value, feedback=feedback)
