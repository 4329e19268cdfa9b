"""Reads a file as a stream of cases, putting its format, its dialect and its columns together."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from tuner.core.case import Check
from tuner.core.errors import InputError, suggest
from tuner.core.text import count, plain
from tuner.dataset import exporting
from tuner.dataset.columns import ColumnPlan, lift_nested, plan_columns
from tuner.dataset.convert import Converter
from tuner.dataset.dialects import benchmarks, promptfoo
from tuner.dataset.dialects.benchmarks import Rewrite
from tuner.dataset.feedback import Feedback
from tuner.dataset.index import in_batches
from tuner.dataset.inputs import are_texts, require_settled, usual_columns
from tuner.dataset.lines import Draft, encode
from tuner.dataset.options import Options
from tuner.dataset.readers import Row, Table, open_table
from tuner.dataset.variables import SystemInputs

Vet = Callable[[Check], None]
"""Raises InputError for a check that no grader can run."""

_SAMPLE = 2000
"""How many rows the mapping is decided on."""
_MOST_FAULTS = 10
_MOST_COMPARED = 200
_REV = TypeAdapter(int)
"""As `Case` reads it: a spreadsheet or pandas may have made `1.0` of it."""
_WRAPPERS = ("cases", "tests", "test_cases", "examples", "samples", "data", "rows", "records", "items", "questions")
_PROMPTFOO_PARTS = ("input", "expected", "class", "id", "group", "image", "rubric", "checks", "vars", "tags")


class Reading:
    """Yields the cases of one file as drafts, each with the number of its row."""

    def __init__(
        self,
        source: Path | Table,
        options: Options,
        vet: Vet | None = None,
        system: SystemInputs | None = None,
        *,
        ask: bool = False,
        joined: list[str] | None = None,
    ) -> None:
        """Open a file and map its columns. With `ask`, an unclear one is an error. `joined` is an earlier choice."""
        self._system, self._ask, self._joined = system or SystemInputs(), ask, joined
        named = tuple(filter(None, options.columns.values()))
        self.table = source if isinstance(source, Table) else open_table(source, named, options.sheet, options.encoding)
        self.native = False
        """tuner exported it, so rows are whole cases."""
        self.revs: dict[str, int] = {}
        self.plan = ColumnPlan({})
        self._options = options
        self._suite: promptfoo.Suite | None = None
        self._vet = lru_cache(_SAMPLE)(lambda check: vet and vet(Check.model_validate_json(check)))
        self._faults: list[InputError] = []
        self._unconverted: Counter[str] = Counter()
        self._rows = self.table.rows if self.table.traces else self._recognise(self.table.rows)
        self._convert = self._whole if self.native or self.table.traces else self._converter()

    def __iter__(self) -> Iterator[tuple[int, Draft]]:
        """Yield the cases. If any row is broken, raise at the end, or at the tenth."""
        classes: Counter[str] = Counter()
        for number, row in in_batches(self._rows):
            try:
                draft = self._convert(row)
                # Taking the digest here puts a text that cannot be encoded down to its row.
                for check in draft.content.get("checks", ()) if draft.digest else ():
                    self._vet(encode(check))
            except InputError as error:
                self.fault(number, error.message, error.hint)
                continue
            if "tags" in draft.content and not self.native:
                self._unconverted.update(t for t in draft.content["tags"] if t.startswith(promptfoo.UNCONVERTED))
            classes[draft.content.get("class") or ""] += 1
            yield number, draft
        self.raise_faults()
        for typo, meant in _typos(classes):
            self.table.note(f"Only one case has the class '{typo}'. If you meant '{meant}', fix it and import again.")
        for tag, number in self._unconverted.items():
            kind = tag.removeprefix(promptfoo.UNCONVERTED)
            self.table.note(
                f"`{kind}` assertions have no equivalent here: left out of {count(number, 'case')}, tagged {tag}."
            )

    @property
    def mapping(self) -> dict[str, str]:
        columns = {part: name for part, name in self.plan.columns.items() if name}
        variables = self.plan.variables
        if self._suite:
            columns, variables = self._suite.mapping, list(self._suite.variables)
        elif columns.get("input") in ("messages", "conversation", "conversations") and self._options.expected != "":
            columns.setdefault("expected", "the last turn, if it is the assistant's")
        if len(joined := self.joined) > 1:
            columns["input"] = ", ".join(
                columns.get("input", "") if name == self.plan.columns.get("input", "") else name for name in joined
            )
            variables = [name for name in variables if plain(name) not in joined]
        columns |= benchmarks.MAPPINGS.get(self.table.format.partition(",")[0], {})
        return columns | ({"variables": ", ".join(variables)} if variables else {})

    @property
    def joined(self) -> list[str]:
        """The columns that make up the input, among those read so far."""
        there: set[str | None] = {
            self.plan.columns.get("input", ""),
            *map(plain, self._suite.variables if self._suite else self.plan.variables),
        }
        if self._suite:
            there -= {self._suite.mapping.get("input")} - {"input"}
        return [name for name in self.plan.joined if name in there]

    def fault(self, number: int, cause: str, hint: str = "") -> None:
        self._faults.append(self.table.error(number, cause, hint))
        if len(self._faults) >= _MOST_FAULTS:
            self.raise_faults()

    def raise_faults(self) -> None:
        if self._faults:
            hints = dict.fromkeys(fault.hint for fault in self._faults)
            raise InputError("\n".join(fault.message for fault in self._faults), " ".join(filter(None, hints)))

    def _recognise(self, rows: Iterator[Row]) -> Iterator[Row]:
        table, head = self.table, list(islice(rows, 20))
        if len(head) == 1 and isinstance(document := head[0][1], dict) and not table.cells and table.format != "Python":
            if promptfoo.is_config(document):
                self._suite = promptfoo.Suite(table, self._options, document)
                return self._rewritten("promptfoo", self._suite.rewrite, self._suite.rows())
            if items := _wrapped(document) or _by_column(document):
                table.unit = "line" if table.format == "YAML" else "record"
                rows = iter([(getattr(item, "line", number), item) for number, item in enumerate(items, 1)])
                head = list(islice(rows, 20))
        rows = self._objects(chain(head, rows))
        first = head[0][1] if head and isinstance(head[0][1], dict) else {}
        self.native = exporting.is_native(first) and not self._options.columns
        if self.native:
            table.format = f"tuner export, {table.format}"
        elif any(isinstance(row, dict) and promptfoo.is_test(row) for _, row in head):
            self._suite = promptfoo.Suite(table, self._options)
            return self._rewritten("promptfoo", self._suite.rewrite, rows)
        elif dialect := benchmarks.recognise(table, first, self._options.inputs):
            self._ask &= dialect[0] == "Alpaca"
            return self._rewritten(*dialect, rows)
        return rows

    def _objects(self, rows: Iterator[Row]) -> Iterator[Row]:
        for row in rows:
            if not isinstance(row[1], dict):
                cause = "it is a bare value or a list, but a case needs named fields."
                raise self.table.error(row[0], cause, 'A case looks like {"input": "…", "expected": "…"}.')
            yield row

    def _rewritten(self, name: str, rewrite: Rewrite, rows: Iterator[Row]) -> Iterator[Row]:
        self.table.format = f"{name}, {self.table.format}"
        for number, row in rows:
            try:
                made = rewrite(row)
                yield from ((number, case) for case in (made if isinstance(made, list) else [made]))
            except InputError as error:
                self.fault(number, error.message, error.hint)
            except (KeyError, IndexError, TypeError, AttributeError, RecursionError) as error:
                cause = f"it has no {error}." if isinstance(error, KeyError) else "a field has the wrong shape."
                self.fault(number, cause, f"Compare it with the other rows of this {name} file.")

    def _converter(self) -> Callable[[dict[str, Any]], Draft]:
        options = self._options
        named = [*options.columns.values(), *options.inputs, options.split_by or "", options.feedback or ""]
        sample = list(islice(self._rows, _SAMPLE))
        if any(isinstance(row.get("expectations"), dict) for _, row in sample):  # As MLflow keeps the truth.
            named.append("expectations.expected_response")
        self._rows = chain(sample, self._rows)
        if any("." in name or "[" in name for name in named) and not self._suite:
            self._rows = ((number, lift_nested(row, [name for name in named if name])) for number, row in self._rows)
            sample = list(islice(self._rows, len(sample)))
            self._rows = chain(sample, self._rows)
        if not sample:
            self.raise_faults()
            raise self.table.error(None, "it holds no cases.", "Check that it has a row of data below its header.")
        rows = [{plain(name): value for name, value in row.items()} for _, row in sample]
        kept, rating = [plain(name) for name in options.var], plain(options.feedback or "")
        try:
            if rating and not any(rating in row for row in rows):
                raise InputError(f"there is no column '{options.feedback}' for --feedback.", suggest(rating, rows[0]))
            if self._suite:
                self.plan = ColumnPlan({part: part for part in _PROMPTFOO_PARTS if any(row.get(part) for row in rows)})
                self.table.cells = self._ask = False
            else:
                self.plan = plan_columns(rows, options.columns, [*kept, rating])
            self._join(rows, {*kept, rating, *self._system.placeholders})
        except InputError as error:
            raise self.table.error(None, error.message, error.hint) from None
        # Beside labels, stars rate the thing that is labelled.
        ignored = [*kept, *(("rating", "stars", "score") if self.plan.labels else ())]
        ignored += [name for part, name in self.plan.columns.items() if part not in ("vars", "class")]
        feedback = Feedback(rows, ignored, rating, quiz=self.plan.columns.get("expected") == "answer")
        return Converter(self.table, self.plan, options, feedback, ask=self._ask)

    def _join(self, rows: list[dict[str, Any]], settled: set[str]) -> None:
        """Choose the columns that make up the input."""
        own, others = self.plan.columns.get("input", ""), [plain(name) for name in self._options.inputs[1:]]
        known = [*map(plain, self._suite.variables)] if self._suite else self.plan.variables
        for name in (name for name in others if name not in known):
            raise InputError(
                f"the column '{name}' for --input is missing, or is already used for something else.",
                suggest(name, known),
            )
        if not own and not self.plan.columns.get("image"):
            return  # The agent gets every variable of a case that has no input.
        if self._joined is not None:
            self.plan.joined = self._joined
        elif self._options.inputs or self._system.application:
            self.plan.joined = [own, *others]
        else:
            self.plan.joined = usual_columns(self.plan, rows, settled)
        if self._ask:
            require_settled(
                self.plan, rows, settled | {plain(self._options.split_by or "")}, application=self._system.application
            )

    def _whole(self, row: dict[str, Any]) -> Draft:
        data = exporting.from_cells(row) if self.table.cells else row
        draft = Draft.checked(data)
        if self._options.tags or self._options.checks:
            tags = dict.fromkeys([*draft.content.get("tags", []), *self._options.tags])
            checks = {
                encode(c): c for c in [*draft.content.get("checks", []), *map(Check.compact, self._options.checks)]
            }
            draft = Draft.checked(draft.data() | {"tags": list(tags), "checks": list(checks.values())})
        self.revs[draft.id] = _REV.validate_python(data.get("rev", 0))
        return draft


def _wrapped(document: dict[str, Any]) -> list[Any] | None:
    """Return the cases of a document such as {"name": …, "cases": […]}."""
    lists = (document.get(name) for name in _WRAPPERS if "input" not in document)
    return next((items for items in lists if isinstance(items, list) and items and isinstance(items[0], dict)), None)


def _by_column(document: dict[str, Any]) -> list[Any] | None:
    """Return the rows of a table saved a column a key, as lists or, as pandas does, by row number."""
    columns = list(document.values())
    if len(columns) < 2 or are_texts(document.get("turns")):
        return None
    if all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        places: Iterable[Any] = columns[0] if all(str(key).isdecimal() for key in columns[0]) else ()
    elif all(isinstance(column, list) and len(column) == len(columns[0]) > 1 for column in columns):
        # A list of objects is rather one case's chat, or its checks.
        places = () if any(isinstance(column[0], dict) for column in columns) else range(len(columns[0]))
    else:
        return None
    return [{name: column[place] for name, column in document.items()} for place in places]


def _typos(classes: Counter[str]) -> Iterator[tuple[str, str]]:
    """Yield each class that one case has and that is spelled almost like a common one, with that one."""
    common = [name for name, size in classes.most_common(_MOST_COMPARED) if size >= 5]
    # `tier10` is no slip for `tier1`.
    rare = (name for name, size in classes.items() if size == 1 and not any(map(str.isdigit, name)))
    for name in islice(rare, _MOST_COMPARED):
        yield from ((name, meant) for meant in get_close_matches(name, common, 1, 0.85))
