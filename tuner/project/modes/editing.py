"""Lets a person rename and merge kinds of failure, turn one into a rubric line, and take each of those back."""

from collections.abc import Iterator, Sequence
from typing import Any

from tuner.core.case import Case, Check, RubricLine, fold
from tuner.core.errors import InputError, suggest
from tuner.core.protocols import Context
from tuner.core.record import Record
from tuner.core.text import count, some
from tuner.dataset.heldout import without_held_out
from tuner.dataset.lines import Draft
from tuner.dataset.modes import Change
from tuner.dataset.queries import Filter, select
from tuner.graders.grading import Grading
from tuner.graders.judge import Judge
from tuner.loop.workspace import Workspace
from tuner.project.modes import OTHER, FailureMode, failure_modes, save, stored_modes
from tuner.project.modes.failures import observe
from tuner.project.modes.grouping import Grouping
from tuner.project.overview.masking import known_keys, report_mask
from tuner.project.review.raters import rater_name

_SHORTEST_ID = 4


class Changed(Record):
    """What was done with a kind."""

    id: str
    message: str
    cases: list[str] = []
    """Those that gained or lost a rubric line."""


def find(kinds: Sequence[FailureMode], name: str) -> FailureMode:
    """Return the kind with this id, or with this name or a part of it that no other kind has."""
    said = fold(name)
    exact = [kind for kind in kinds if said in (kind.id, fold(kind.name))]
    near = [
        k for k in kinds if (said and said in fold(k.name)) or (len(said) >= _SHORTEST_ID and k.id.startswith(said))
    ]
    if len(found := exact or near) == 1:
        return found[0]
    if found:
        raise InputError(f"'{name}' fits {len(found)} kinds.", f"Give the id of one: {some([k.id for k in found])}.")
    hint = suggest(name, [kind.name for kind in kinds])
    raise InputError(f"There is no kind '{name}'.", hint if hint.endswith("?") else "`tuner modes` lists them.")


class Editor:
    """Makes one person's change. It first stores the kinds that it touches, so that they stay as they were seen."""

    def __init__(self, workspace: Workspace, by: str | None) -> None:
        self._workspace, self._by = workspace, rater_name(workspace.layout.root, by)
        self._observed = observe(workspace)
        self._kinds = failure_modes(workspace, 0, self._observed).kinds

    def rename(self, name: str, new: str) -> Changed:
        kind, new = self._find(name), " ".join(new.split())
        if not new:
            raise InputError("A kind needs a name.", "Give the new one.")
        if same := next((k for k in self._kinds if k is not kind and fold(k.name) == fold(new)), None):
            raise InputError(f"Another kind is called '{same.name}'.", "Merge the two, or choose another name.")
        self._save([kind], [Change(kind="rename", mode=kind.id, text=new, by=self._by)])
        return Changed(id=kind.id, message=f"“{kind.name}” is now called “{new}”.")

    def merge(self, name: str, into: str) -> Changed:
        kind, target = self._find(name), self._find(into)
        if kind is target:
            raise InputError(f"Both are the kind '{kind.name}'.", "Name two different kinds.")
        self._save([kind, target], [Change(kind="merge", mode=kind.id, target=target.id, by=self._by)])
        return Changed(id=target.id, message=f"“{kind.name}” is now part of “{target.name}”.")

    def add_line(self, name: str, line: str | None, to_all: bool) -> Changed:
        """Add a rubric line to a kind's cases, or to all. Whatever graded them before still does."""
        workspace, kind = self._workspace, self._find(name)
        with workspace.cases.lock():
            cases = workspace.cases.cases()
            text = self._checked(kind, kind.suggested_line if line is None else line, cases)
            own = set(kind.cases)
            wanted = [case for case in cases if to_all or case.id in own]
            if not (wanted := [case for case in wanted if all(fold(old.text) != fold(text) for old in case.rubric)]):
                raise InputError("Those cases have this rubric line already.", "`tuner modes undo` takes it back.")
            grading = Grading(Context(workspace.layout.root, workspace.settings), workspace.graders)
            change = Change(kind="rubric", mode=kind.id, text=text, by=self._by)
            added = RubricLine(id=change.line_id, text=text)
            kept = {case.id: checks for case in wanted if (checks := _displaced(grading, case, added))}
            # First, so that a line which a kill leaves in the cases can always be undone.
            self._save([kind], [change.model_copy(update={"checks": kept})])
            self._revise({c.id: ([*c.rubric, added], [*c.checks, *kept.get(c.id, ())]) for c in wanted})
        message = f"Added the rubric line “{text}” to {count(len(wanted), 'case')}."
        if alone := sum(not grading.can_grade(case) for case in wanted):
            message += f" For {alone:,} that had no way to be graded, it is the only check."
        return Changed(id=kind.id, message=message, cases=[case.id for case in wanted])

    def undo(self, name: str) -> Changed:
        """Take back the latest change to a kind."""
        kind, store = self._find(name), self._workspace.cases
        with store.lock():
            if not (changes := stored_modes(self._workspace).changes_of(kind.id)):
                raise InputError(f"Nothing was done to '{kind.name}' that could be undone.")
            last = changes[-1]
            revised = dict(self._without_line(last)) if last.kind == "rubric" else {}
            self._revise(revised)
            save(self._workspace, [Change(kind="undo", mode=last.mode, target=last.id, by=self._by)])
        message = f"Took the rubric line “{last.text}” out of {count(len(revised), 'case')}."
        message = message if last.kind == "rubric" else f"The {last.kind} is undone."
        return Changed(id=kind.id, message=message, cases=list(revised))

    def _find(self, name: str) -> FailureMode:
        if (kind := find(self._kinds, name)).id == OTHER:
            raise InputError("The failures that are in no kind cannot be treated as one.", "Name a kind.")
        return kind

    def _save(self, kinds: Sequence[FailureMode], changes: Sequence[Change]) -> None:
        grouping = Grouping(self._observed, stored_modes(self._workspace))
        save(self._workspace, [*grouping.unsaved(*(kind.id for kind in kinds)), *changes])

    def _checked(self, kind: FailureMode, line: str, cases: Sequence[Case]) -> str:
        """Return the line as it will be stored. Raises if it would reveal a held-out case or hide a wrong answer."""
        line, own = report_mask(known_keys(self._workspace))(" ".join(line.split())), "Write the line in other words."
        if self._workspace.settings.judge is None:
            hint = "Add a `judge:` model to tuner.yaml, such as `judge: openai/gpt-5-mini`."
            raise InputError("A rubric line needs a judge, and none is configured.", hint)
        if not line:
            why = "" if kind.suggested_line else " This kind was named after dev cases, so tuner suggests none."
            raise InputError(f"The rubric line is missing.{why}", "Write one that says what a good reply does.")
        if (masked := without_held_out(line, cases)) != line:
            raise InputError(f"The analyst reads rubrics, and this line quotes a held-out case: “{masked}”", own)
        if Judge(type="judge", rubric=[line]).reads_expected(Case()):
            raise InputError("The line speaks of the expected answer, so it could replace that answer's check.", own)
        return line

    def _without_line(self, change: Change) -> Iterator[tuple[str, tuple[list[RubricLine], list[Check]]]]:
        for case in select(self._workspace.cases, Filter(status="all")):
            if (rubric := [line for line in case.rubric if line.id != change.line_id]) != case.rubric:
                # A line that was added since would displace those graders just as this one did.
                spare = [] if rubric else change.checks.get(case.id, [])
                yield case.id, (rubric, [check for check in case.checks if check not in spare])

    def _revise(self, graded_by: dict[str, tuple[list[RubricLine], list[Check]]]) -> None:
        store = self._workspace.cases
        with store.changing("modes") as change:
            for stored in [store.stored(id) for id in graded_by]:
                rubric, checks = graded_by[stored.id]
                fields: dict[str, Any] = {"rubric": [line.compact() for line in rubric]}
                fields["checks"] = [check.model_dump() for check in checks]
                change.put(Draft.checked(Draft.parse(stored.line).data() | fields), stored)


def _displaced(grading: Grading, case: Case, line: RubricLine) -> list[Check]:
    """List the graders that apply to a case only while it has no rubric, such as the exact match of `expected`."""
    after = grading.checks(case.model_copy(update={"rubric": [*case.rubric, line]}))
    return [check for check in grading.checks(case) if check not in after]
