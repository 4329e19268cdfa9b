"""Shows the analyst the whole picture: the prose, the task, misses with passes beside them, and earlier drafts."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tuner.agent.prompt import shareable_vars
from tuner.core.case import Case, as_text
from tuner.core.config.runs import PINNED
from tuner.core.protocols import Miss
from tuner.core.system import System
from tuner.core.transcript import transcript
from tuner.core.tries import Trajectory, Try
from tuner.levers.prose import prompts
from tuner.levers.prose.checks import Checks
from tuner.levers.prose.prompts import lines, quoted, tag
from tuner.levers.prose.shape import failed_parts

Fields = dict[str, str]

_FOR_MISSES = 0.8
"""The share of the room for cases that the misses may take. The rest is for passes."""
_FEWEST = 4
"""A try is too long to be shown whole if fewer than this many of its size would fit."""
_MOST_NOTES = 12
_MOST_OTHERS = 200
_SHORT_INPUT = 100
_PLACEHOLDER = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\$?\{[^{}\n]*\}|%\(\w+\)s|[{}]")
_SHARED = ("expected", "reply", "rubric", "checks", "feedback", "score")
_ACTED = ("calls", "sent", "recalled", "files", "removed", "diff", "stderr")


@dataclass(frozen=True)
class Material:
    """All that a proposer may be shown in one step. Every case in it is a train case."""

    checks: Checks
    system: System
    """The one that made the tries."""
    task: str = ""
    misses: Sequence[Miss] = ()
    """Those whose turn it is come first."""
    passes: Sequence[Case] = ()
    """The most telling come first."""
    others: Sequence[Case] = ()
    """Cases with a given answer, which need no try to be learnt from."""
    earlier: Callable[[Mapping[str, int]], str] = lambda numbers: ""
    """Describes the earlier drafts, given the number that each case is shown under."""
    diffs: Callable[[], Mapping[str, str]] = dict
    """Gives what each earlier draft changed, by its label."""
    last_try: Callable[[Case], Try | None] = lambda case: None

    def miss_fields(self, miss: Miss, limit: int | None = None) -> Fields:
        case, last = miss.case, miss.last
        said = self._tried(case, last.trajectory, limit) | _graded(case)
        # Feedback that only repeats the two answers would double the size of a short case.
        rest = last.feedback.replace(case.answer or "", "").replace(last.trajectory.text.strip(), "")
        feedback = "" if re.fullmatch(r"Expected \W*, got \W*", rest) else quoted(last.feedback)
        return said | {"feedback": feedback, "score": f"{last.value:.2g}" if last.value else ""}

    def pass_fields(self, case: Case) -> Fields:
        """Show a given answer, or else what the agent did."""
        if (case.answer is None or case.setup) and (last := self.last_try(case)) and last.passed:
            return self._tried(case, last.trajectory, None)
        return self._asked(case, None) | _graded(case)

    def _asked(self, case: Case, trajectory: Trajectory | None) -> Fields:
        """Show the input, with only those variables that the agent was given or a grader names."""
        said = case.input if isinstance(case.input, str) else transcript(Trajectory(messages=case.messages))
        return {
            "input": quoted(said),
            "variables": quoted(as_text(shareable_vars(self.system, case, trajectory) or "")),
        }

    def _tried(self, case: Case, trajectory: Trajectory, limit: int | None) -> Fields:
        asked = self._asked(case, trajectory)
        replies = [turn for turn in trajectory.own_turns(case) if turn.role != "user"]
        acted = len(replies) > 1 or trajectory.tool_calls or trajectory.thinking or case.setup
        if not (acted or limit or any(trajectory.state.get(key) for key in _ACTED)):
            cut = " (cut off at the token limit)" if trajectory.finish == "length" else ""
            return asked | {"reply": (quoted(trajectory.text) or "(none)") + cut}
        # A long input is said once, however many calls it went into. One that may have to be cut stays in them.
        once = isinstance(case.input, str) and len(case.input) > _SHORT_INPUT and not limit
        known = self._known | ({"the input": case.text} if once else {})
        told = transcript(trajectory.model_copy(update={"tools": []}), limit=limit, omit=known)
        return (asked if once else {"variables": asked["variables"]}) | {"transcript": quoted(told)}

    @cached_property
    def _known(self) -> dict[str, str]:
        """The prose between its placeholders, which a transcript need not repeat."""
        pieces = {name: _PLACEHOLDER.split(text) for name, text in self.checks.editable.prose.items()}
        numbered = {f"{name}, part {n}": piece for name, each in pieces.items() for n, piece in enumerate(each, 1)}
        return numbered | self.checks.editable.prose


@dataclass
class Picture:
    """As many whole cases as fit into `room` characters, each under a number."""

    material: Material
    room: int
    most: int
    """Of misses."""
    read_one: Callable[[Miss], str]
    """Makes notes on a try that is too long to be shown."""
    misses: list[Miss] = field(default_factory=list)
    numbers: dict[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        material = self.material
        misses = self._grouped("miss", self._chosen_misses())
        passes = self._fitting(material.passes, max(len(self.misses), _FEWEST), self.room * (1 - _FOR_MISSES))
        passed = self._grouped("pass", passes)
        unshown = (case for case in material.others if case.id not in self.numbers)
        others = self._grouped("case", self._fitting(unshown, _MOST_OTHERS, self.room - len(misses + passed)))
        return prompts.paragraphs(
            show_prose(material.checks),
            material.task,
            tag("misses", misses),
            tag("passes", passed),
            tag("other_cases", others),
            tag("earlier_drafts", material.earlier(self.numbers)),
        )

    def _chosen_misses(self) -> list[tuple[Case, str, Fields]]:
        chosen: list[tuple[Case, str, Fields]] = []
        room, notes = self.room * _FOR_MISSES, 0
        for miss in self.material.misses[: self.most]:
            fields = self.material.miss_fields(miss)
            if _length(fields) > self.room * _FOR_MISSES / _FEWEST:
                if (notes := notes + 1) > _MOST_NOTES:
                    continue
                fields = {"notes": quoted(self.read_one(miss))}
            if (room := room - _length(fields)) < 0 and chosen:
                break
            self.misses.append(miss)
            chosen.append((miss.case, _kind_of_miss(miss, fields), fields))
        return chosen

    def _fitting(self, cases: Iterable[Case], most: int, room: float) -> list[tuple[Case, str, Fields]]:
        chosen: list[tuple[Case, str, Fields]] = []
        for case, _ in zip(cases, range(most), strict=False):
            if (length := _length(fields := self.material.pass_fields(case))) <= room:
                room -= length
                chosen.append((case, fields.get("expected", ""), fields))
        return chosen

    def _grouped(self, name: str, entries: Sequence[tuple[Case, str, Fields]]) -> str:
        """Write the cases by their group, the largest first, with what a whole group shares said once."""
        groups = defaultdict(list)
        for case, key, fields in entries:
            groups[key].append((case, fields))
        return lines(
            *(self._group(name, group) for _, group in sorted(groups.items(), key=lambda g: (-len(g[1]), g[0])))
        )

    def _group(self, name: str, group: Sequence[tuple[Case, Fields]]) -> str:
        first = group[0][1]
        shared = {
            key: first[key] for key in first if key in _SHARED and all(f.get(key) == first[key] for _, f in group)
        }
        cases = []
        for case, fields in group:
            own = {key: text for key, text in fields.items() if text and key not in shared}
            number = 0 if name == "case" else self.numbers.setdefault(case.id, len(self.numbers) + 1)
            body = own["input"] if own.keys() == {"input"} else show_fields(own)
            cases.append(tag(name, body, n=number, pinned="yes" if PINNED in case.tags else ""))
        return lines(f"<group>{''.join(tag(key, text) for key, text in shared.items())}", *cases, "</group>")


def show_fields(fields: Fields) -> str:
    return lines(*(tag(name, text) for name, text in fields.items()))


def show_prose(checks: Checks, prose: Mapping[str, str] | None = None) -> str:
    """Show the prose word for word, since edits quote it, with what the user has locked and removed."""

    def notes(name: str) -> Iterator[str]:
        yield prompts.SYNTAX.get(checks.syntax(name), "")
        yield "a person wrote it, so change it only by edits" if name in checks.patched_only else ""

    shown = checks.editable.prose if prose is None else prose
    places = (
        tag("place", text.strip() + "\n", name=name, note="; ".join(filter(None, notes(name))))
        for name, text in shown.items()
    )
    locked = (
        tag("locked", "all of it" if text == shown.get(name, "").strip() else text, place=name)
        for name, text in checks.locked
    )
    removed = tag("removed_by_the_user", quoted(lines(*checks.banned.values())))
    return lines(tag("prose", lines(*places)), *locked, removed)


def _graded(case: Case) -> Fields:
    return {
        "expected": quoted(case.answer or ""),
        "rubric": quoted(lines(*(f"- {line.text}" for line in case.rubric))),
        "checks": quoted(lines(*(as_text(check.compact()) for check in case.checks))),
    }


def _kind_of_miss(miss: Miss, fields: Fields) -> str:
    """Name what a miss is grouped by: the first check that it failed, or else the answer and what was said for it."""
    parts = failed_parts(miss)
    return parts[0] if parts else f"{miss.case.answer or miss.case.class_}\n{fields.get('reply', '')[:80]}"


def _length(fields: Fields) -> int:
    return sum(len(name) * 2 + 5 + len(text) for name, text in fields.items() if text)
