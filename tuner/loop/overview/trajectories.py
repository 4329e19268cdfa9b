"""Which stored tries go into a report, and in what form."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from tuner.evaluation.tries import Heading, StoredTry, TryStore
from tuner.loop.overview.texts import Text, Texts

MOST_TRIES = 30_000
ROOM = 20_000_000
"""Characters, for the texts of all tries."""
_A_CASE = 8
_WIDTH = 20_000


class ShownTry(NamedTuple):
    on: str
    """A version or a candidate."""
    stage: str
    score: float | None
    passed: bool
    feedback: Text
    turns: list[int]
    start: int
    """Where the case's own turns begin, after the prompt and the worked examples."""
    finish: Text
    tokens: int
    seconds: float
    parts: list[tuple[Text, float]]


def choose(headings: Iterable[Heading], keys: Mapping[str, str], versions: Sequence[str]) -> list[Heading]:
    """The latest try of each case on each system, the most telling first.

    Every case gets one before any gets a second, in the order of `keys`: on the latest version that it ran on, then on
    the first, then on the versions between, then on candidates. A try of a case that has since changed is left out.
    """
    latest: defaultdict[str, dict[str, Heading]] = defaultdict(dict)
    for heading in headings:
        if keys.get(heading.case) == heading.key:
            latest[heading.case][heading.system] = heading
    age = {system: position for position, system in enumerate(versions)}

    def ranked(tries: Collection[Heading]) -> list[Heading]:
        kept = sorted((t for t in tries if t.system in age), key=lambda t: -age[t.system])
        others = sorted((t for t in tries if t.system not in age), reverse=True)
        return [*kept[:1], *kept[1:][-1:], *kept[1:-1], *others][:_A_CASE]

    ranks = zip_longest(*(ranked(latest[id].values()) for id in keys if id in latest))
    return [heading for heading in chain.from_iterable(ranks) if heading][:MOST_TRIES]


def load(
    store: TryStore, chosen: Sequence[Heading], labels: Mapping[str, str], texts: Texts
) -> dict[str, list[ShownTry]]:
    """By case, in the order chosen, until the room is used up."""
    found, full = defaultdict(list), texts.size + ROOM
    for heading in chosen:
        if texts.size >= full:
            break
        if stored := store.numbered(heading.number):
            found[heading.case].append(_shown(stored, labels.get(heading.system, heading.system[:8]), texts))
    return found


def _shown(stored: StoredTry, label: str, texts: Texts) -> ShownTry:
    result, trajectory = stored.result, stored.result.trajectory
    parts = {**trajectory.rewards, **(result.score.parts if result.score else {})}
    return ShownTry(
        on=label,
        stage=stored.stage,
        score=None if result.failed else round(result.value, 4),
        passed=result.passed,
        feedback=texts.add(result.feedback, _WIDTH),
        turns=[texts.add_turn(message, _WIDTH) for message in trajectory.messages],
        start=trajectory.start,
        finish=texts.add(trajectory.finish, _WIDTH),
        tokens=result.usage.tokens,
        seconds=round(result.seconds, 2),
        parts=[(texts.add(name, _WIDTH), round(value, 4)) for name, value in parts.items()],
    )
