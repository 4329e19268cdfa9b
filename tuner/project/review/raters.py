"""Opens a project's ratings, names the person who gives them, and compares raters with each other."""

import getpass
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Any

from tuner.core.case import as_text
from tuner.core.errors import InputError
from tuner.core.git import GitError, run_git
from tuner.core.text import clip
from tuner.dataset.ratings import Edit, Rating, RatingStore
from tuner.evaluation.agreement import Agreement, agreement
from tuner.loop.workspace import Workspace
from tuner.project.overview.masking import known_keys, report_mask

_DISPUTABLE = {"expected": "answer", "rubric": "rubric"}


class PairAgreement(Agreement):
    """How often two people gave the same verdict, on the replies that both rated."""

    raters: tuple[str, str]


def open_ratings(workspace: Workspace) -> RatingStore:
    """Open the ratings, so that none of the project's keys is stored in one."""
    return RatingStore(workspace.cases, lambda: report_mask(known_keys(workspace)))


def rater_name(root: Path, given: str | None = None) -> str:
    """Return the name that was given, or else git's `user.name`, or else the login name."""
    if given is None:
        with suppress(GitError):
            given = run_git(root, "config", "user.name", allow=1).decode(errors="replace").strip()
        with suppress(OSError, KeyError):
            given = given or getpass.getuser()
    if not (name := " ".join((given or "").split())):
        raise InputError("Ratings need the name of who gives them.", "Give --rater NAME.")
    return name


def agreements(ratings: Iterable[Rating]) -> list[PairAgreement]:
    """Measure the agreement of every two raters who have rated the same reply."""
    verdicts = defaultdict(list)
    for one, other in _pairs(ratings):
        verdicts[one.rater, other.rater].append((one.passed, other.passed))
    return [PairAgreement(raters=raters, **dict(agreement(pairs))) for raters, pairs in sorted(verdicts.items())]


def disagreements(store: RatingStore) -> dict[str, str]:
    """Say of each disputed case who differs: over a reply, or in changes to one field that met in a merge."""
    found = {}
    # An audit's verdicts are averaged, and its replies stay out of the list of cases.
    for one, other in _pairs(rating for rating in store.ratings() if not rating.audit):
        if one.passed != other.passed:
            passer, failer = (one, other) if one.passed else (other, one)
            found[one.case] = f"{passer.rater} passed a reply that {failer.rater} failed."
    edits = defaultdict(list)
    for row in store.standing():
        if isinstance(row, Edit):
            for name in _DISPUTABLE.keys() & row.after.keys():
                edits[row.case, name].append(row)
    for (case, name), (*earlier, last) in sorted(edits.items()):
        for rival in earlier[-1:]:
            if rival.rater != last.rater and last.before[name] != rival.after[name] != last.after[name]:
                said = [f"{edit.rater} wrote {_quoted(edit.after[name])}" for edit in (rival, last)]
                found[case] = f"{found.get(case, '')} For the {_DISPUTABLE[name]}, {' and '.join(said)}.".strip()
    return found


def _quoted(value: Any) -> str:
    lines = value if isinstance(value, list) else [value]
    text = "; ".join(as_text(line.get("text", line) if isinstance(line, dict) else line) for line in lines)
    return f"“{clip(text, 200)}”"


def _pairs(ratings: Iterable[Rating]) -> Iterator[tuple[Rating, Rating]]:
    by_reply = defaultdict(list)
    for rating in sorted(ratings, key=lambda rating: rating.rater):
        by_reply[rating.case, rating.question, rating.reply_id].append(rating)
    for same in by_reply.values():
        yield from combinations(same, 2)
