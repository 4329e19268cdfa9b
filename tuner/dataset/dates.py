"""Holds out the newest cases, by a column of dates."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime

from tuner.core.case import Split, as_text
from tuner.core.errors import InputError, suggest
from tuner.core.text import plain
from tuner.dataset.lines import Draft
from tuner.dataset.reading import Reading

_NUMERIC = re.compile(r"(\d{1,4})([/.-])(\d{1,2})\2(\d{1,4})(?:[ T,]+(.+))?")
_NUMBER = re.compile(r"\d+(\.\d+)?")
_WORDED = ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y", "%d-%b-%y", "%Y-%m")
_TIMES = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
_ISO = "Write dates as 2024-01-31."


def split_by_date(readings: Iterable[Reading], column: str) -> Callable[[Draft], Split]:
    """Return a rule that makes the newest fifth test and the fifth before it dev, keeping dates and groups whole."""
    places: dict[str, tuple[Reading, int]] = {}
    rows = []
    for reading in readings:
        for number, draft in reading:
            if not (text := _date_of(draft, column)):
                names = draft.content.get("vars", {})
                raise reading.table.error(
                    number, f"it has no date in '{column}'.", suggest(column, set(names) - {plain(column)})
                )
            places.setdefault(text, (reading, number))
            rows.append((text, draft.content.get("group", "")))
    moments = _moments(places)
    newest: dict[str, float] = {}
    for text, group in rows:
        if group:
            newest[group] = max(moments[text], newest.get(group, moments[text]))
    ordered = sorted(newest.get(group, moments[text]) for text, group in rows)
    dev, test = (ordered[len(ordered) * tenths // 10] for tenths in (6, 8))
    if dev == ordered[0]:
        dev = next((moment for moment in ordered if moment > dev), dev)
        test = max(test, dev)
    if test == ordered[0]:
        raise InputError(f"Every case has the same date in '{column}'.", "Leave out --split-by.")

    def split(draft: Draft) -> Split:
        moment = newest.get(draft.content.get("group", ""), moments[_date_of(draft, column)])
        return "test" if moment >= test else "dev" if moment >= dev else "train"

    return split


def _date_of(draft: Draft, column: str) -> str:
    variables = draft.content.get("vars", {})
    logged = draft.content.get("logged", {}).get("at", "")
    return as_text(variables.get(column) or variables.get(plain(column)) or logged).strip()


def _moments(places: dict[str, tuple[Reading, int]]) -> dict[str, float]:
    if all(_NUMBER.fullmatch(text) for text in places):
        return {text: float(text) for text in places}
    short = {text: found for text in places if (found := _NUMERIC.fullmatch(text)) and len(found[1]) < 4}
    day_first = any(int(found[1]) > 12 or found[2] == "." for found in short.values())
    if not day_first and not any(int(found[3]) > 12 for found in short.values()):
        for text in (text for text, found in short.items() if int(found[1]) != int(found[3])):
            reading, number = places[text]
            raise reading.table.error(number, f"'{text}' could have the day or the month first.", _ISO)
    moments = {}
    for text, (reading, number) in places.items():
        if (moment := _parse(text, day_first)) is None:
            raise reading.table.error(number, f"'{text}' is not a date.", _ISO)
        moments[text] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return moments


def _parse(text: str, day_first: bool) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    forms: Iterable[str] = _WORDED
    if found := _NUMERIC.fullmatch(text):
        year = "%Y" if len(found[4]) == 4 else "%y"
        order = "%Y %m %d" if len(found[1]) == 4 else f"%d %m {year}" if day_first else f"%m %d {year}"
        text = " ".join(filter(None, found.group(1, 3, 4, 5)))
        forms = [order]
    for form in (f"{form} {time}".strip() for form in forms for time in ("", *_TIMES)):
        with suppress(ValueError):
            return datetime.strptime(text, form)
    return None
