"""The cases of an `optimize` call, with what the task and the metric are given of each."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tuner.core.case import Case
from tuner.core.errors import InputError
from tuner.core.text import plain
from tuner.dataset.chat import as_chat
from tuner.dataset.lines import Draft, by_id
from tuner.dataset.names import USUAL, rank
from tuner.dataset.options import Options
from tuner.dataset.reading import Reading
from tuner.dataset.rows import Row, as_data, draft_rows, rows_of
from tuner.dataset.variables import SystemInputs


@dataclass(frozen=True)
class Cases:
    """The cases by id, as they are stored and as they were given."""

    drafts: dict[str, Draft]
    rows: dict[str, dict[str, Any]]
    arguments: dict[str, tuple[Any, dict[str, Any]]]
    """The task's input, and its keyword arguments."""
    notes: list[str]
    """How the columns were read."""


class RowCase(Case):
    """A case that also has the columns of its row, as `case["answer"]` or `case.answer`."""

    __slots__ = ("_row",)

    @classmethod
    def of(cls, case: Case, row: Mapping[str, Any]) -> "RowCase":
        made = cls.model_construct(**dict(case))
        object.__setattr__(made, "_row", {**case.vars, **row})
        return made

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith(("_", "model_")) and name not in Case.model_fields and name in _row_of(self):
            return _row_of(self)[name]
        return super().__getattribute__(name)

    def __getitem__(self, name: str) -> Any:
        return _columns(self)[name]

    def __contains__(self, name: str) -> bool:
        return name in _columns(self)

    def keys(self) -> Iterable[str]:
        return _columns(self).keys()

    def get(self, name: str, default: Any = None) -> Any:
        return _columns(self).get(name, default)


def read_cases(given: Any, task: Callable[..., Any], options: Options, *, has_metric: bool) -> Cases:
    """Read the cases as `dataset add` would. A column that the task has a parameter for goes to that parameter."""
    if not (rows := rows_of(given)):
        raise InputError("There are no cases.", 'Give a list of dicts such as {"input": "…", "expected": "…"}.')
    second, wanted = _parameters(task)
    columns = {plain(name) for row in rows[:100] if isinstance(row, dict) for name in row}
    # A metric may judge by a rubric itself, which no judge is then needed for.
    settled: dict[str, Any] = {"var": wanted, "rubric": "" if has_metric else None}
    if options.input is None and plain(second) in columns and _part_of(plain(second)) in ("input", None):
        settled["input"] = second
    system = SystemInputs(frozenset(map(plain, wanted)))
    made, reading = draft_rows(rows, options.model_copy(update=settled), system, ask=False)
    if has_metric and "checks" not in columns:  # The importer adds some itself, as for a list of right answers.
        made = [(row, draft if isinstance(row, Case) else _without_checks(draft)) for row, draft in made]
    for _, draft in made:
        _require_one_call(draft)
    if not (has_metric or any(draft.gradable for _, draft in made)):
        hint = "Name the column of answers with expected='COLUMN', or give a `metric`."
        raise InputError("No case has an expected answer.", hint)
    return Cases(
        by_id(draft for _, draft in made),
        {draft.id: _cells(row) for row, draft in made},
        {draft.id: (_input(row, draft, reading), _keywords(row, draft, wanted)) for row, draft in made},
        [_mapping(reading), *(note.partition(" If that is")[0] for note in reading.table.notes)] if reading else [],
    )


def _parameters(task: Callable[..., Any]) -> tuple[str, list[str]]:
    """Return the name of the task's input, and those of the other parameters that it must be given."""
    try:
        signature = inspect.signature(task)
    except ValueError:  # It is written in C.
        return "", []
    taken = list(signature.bind_partial("", "").arguments)
    named = (p for p in signature.parameters.values() if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))
    wanted = [p.name for p in named if p.name not in taken and p.default is p.empty]
    if answers := [name for name in wanted if _part_of(plain(name)) == "expected"]:
        raise InputError(f"The task asks for `{answers[0]}`, which is the answer.", "Only the metric may see that.")
    return taken[-1], wanted


def _part_of(column: str) -> str | None:
    return next((part for part in USUAL if rank(part, column) is not None), None)


def _without_checks(draft: Draft) -> Draft:
    content = {name: part for name, part in draft.content.items() if name != "checks"}
    return Draft(draft.id, content, draft.given, named_by=draft.named_by)


def _require_one_call(draft: Draft) -> None:
    if setup := draft.content.get("setup"):
        hint = "The task is called once for each case. Give it a parameter for that column, or use a project."
        raise InputError(f"A case has `{min(setup)}`, which `optimize` cannot run.", hint)


def _input(row: Row, draft: Draft, reading: Reading | None) -> Any:
    """Return the input as it was given, unless it is a chat, which may have ended in the answer, or was added to."""
    read = draft.content.get("input") or draft.content.get("vars", "")
    if isinstance(row, Case) or not reading or len(reading.joined) > 1:
        return read
    cell = next((value for name, value in row.items() if plain(name) == reading.plan.columns.get("input")), read)
    if as_chat(as_data(cell)):
        return read if isinstance(read, list) else [{"role": "user", "content": read}]
    return read if isinstance(cell, str) else cell


def _cells(row: Row) -> dict[str, Any]:
    """Return a row's values as they were given, with None for one that is missing, such as NaN."""
    cells = row if isinstance(row, dict) else {}
    return {name: None if as_data(value) is None else value for name, value in cells.items()}


def _keywords(row: Row, draft: Draft, wanted: list[str]) -> dict[str, Any]:
    known = {plain(name): value for name, value in (draft.content.get("vars", {}) | _cells(row)).items()}
    if missing := [name for name in wanted if plain(name) not in known]:
        hint = "It is called as task(prompt, input). Give that parameter a default, or add the column."
        raise InputError(f"The task needs `{missing[0]}`, and a case has no such column.", hint)
    return {name: known[plain(name)] for name in wanted}


def _mapping(reading: Reading) -> str:
    found = reading.mapping
    parts = [f"{part} from {found[part]}" for part in ("input", "expected", "split") if part in found]
    return f"Reading {'; '.join(parts)}." + (f" Other columns: {found['variables']}." if "variables" in found else "")


def _row_of(case: RowCase) -> dict[str, Any]:
    try:
        row: dict[str, Any] = object.__getattribute__(case, "_row")
    except AttributeError:  # It is still being made, or is a copy.
        return {}
    return row


def _columns(case: RowCase) -> dict[str, Any]:
    return {"class" if name == "class_" else name: value for name, value in vars(case).items()} | _row_of(case)
