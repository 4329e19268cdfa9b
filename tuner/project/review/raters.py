"""Opens a project's ratings, names the person who gives them, and compares raters with each other."""

import getpass
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from tuner.core.errors import InputError
from tuner.core.git import GitError, run_git
from tuner.dataset.ratings import Rating, RatingStore
from tuner.evaluation.agreement import Agreement, agreement
from tuner.loop.workspace import Workspace
from tuner.project.overview.masking import known_keys, report_mask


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


def disagreements(ratings: Iterable[Rating]) -> dict[str, str]:
    """Say for each case with a disputed reply who passed it and who failed it."""
    disputes = (sorted(pair, key=lambda r: r.passed) for pair in _pairs(ratings) if pair[0].passed != pair[1].passed)
    return {fail.case: f"{passed.rater} passed a reply that {fail.rater} failed." for fail, passed in disputes}


def _pairs(ratings: Iterable[Rating]) -> Iterator[tuple[Rating, Rating]]:
    by_reply = defaultdict(list)
    for rating in sorted(ratings, key=lambda rating: rating.rater):
        by_reply[rating.case, rating.question, rating.reply_id].append(rating)
    for same in by_reply.values():
        yield from combinations(same, 2)
