"""Imports cases from files."""

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path

from tuner.core.case import Case, Split
from tuner.core.text import decode
from tuner.dataset.lines import Draft
from tuner.dataset.store import Added, CaseStore


def import_files(
    store: CaseStore,
    paths: Sequence[Path],
    *,
    input: str | None = None,
    expected: str | None = None,
    class_: str | None = None,
    id: str | None = None,
    split: Split | None = None,
) -> Added:
    cases = {}
    for path in paths:
        text = decode(path.read_bytes())
        is_csv = path.suffix == ".csv"
        for row in csv.DictReader(io.StringIO(text)) if is_csv else map(json.loads, text.strip().split("\n")):
            for name, column in {"input": input, "expected": expected, "class": class_, "id": id}.items():
                if column:
                    row[name] = row[column]
            data = {name: row[name] for name in row if name in Case.model_fields or name == "class"}
            draft = Draft.checked({**data, "split": split} if split else data)
            cases[draft.id] = Case.model_validate(draft.data())
    return store.add(cases.values(), by="import")
