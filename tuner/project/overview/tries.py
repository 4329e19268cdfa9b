"""Chooses the stored tries that go into a report, and holds their texts."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from hashlib import blake2b
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from pydantic_core import to_json

from tuner.core.keys import Mask
from tuner.core.messages import Message
from tuner.core.tries import Try
from tuner.evaluation.tries import Heading, StoredTry, TryStore
from tuner.project.overview.conversation import Node, markdown_tree, pictures_in
from tuner.project.overview.names import unnamed

TextIndex = int
"""A place in `TextPool.all`. 0 is the empty text."""
NameParts = Callable[[Try], list[tuple[str, float]]]
_LARGEST_PICTURE = 400_000
_ROOM_FOR_PICTURES = 8_000_000
_ROOM_FOR_MARKDOWN = 2_000_000
"""Characters. Parsing is slow, so the replies past it are shown as they were written."""
MOST_TRIES = 30_000
ROOM = 20_000_000
"""Characters, for the texts of all tries."""
_MOST_OF_A_CASE = 8
_WIDTH = 20_000


class MessageRow(NamedTuple):
    """One message of a try, with its texts as places in the pool."""

    role: str
    text: TextIndex
    calls: list[tuple[TextIndex, TextIndex]]
    """Each tool's name, and its arguments."""
    pictures: list[TextIndex]
    """A data URL, or words in its place."""
    markdown: list[Node] | None


class TextPool:
    """Holds each text and message once, masked and cut, since a prompt or an example recurs in thousands of tries."""

    def __init__(self, mask: Mask) -> None:
        self.all = [""]
        self.turns: list[MessageRow] = []
        self.size = 0
        """In characters."""
        self.mask = mask
        self._places = {"": 0}
        self._turn_places: dict[bytes, int] = {}
        self._pictures = 0
        self._formatted = 0

    def add(self, text: str, most: int) -> TextIndex:
        """Return the place of a text, cut to `most` characters, adding it if it is new."""
        # Only a whole text can be looked up as it is: the same long one may be cut in two places.
        if len(text) <= most and (place := self._places.get(text)) is not None:
            return place
        return self._keep(self.mask.cut(text, most))

    def add_turn(self, message: dict[str, Any], most: int) -> int:
        """Return the place in `turns` of a `Message` that is given as JSON data, adding it if it is new."""
        # A hash and not the text, which may be far longer than what is kept of it.
        key = blake2b(to_json(message), digest_size=16).digest()
        if key not in self._turn_places:
            self._turn_places[key] = len(self.turns)
            self.turns.append(self._turn(Message.model_validate(message), most))
        return self._turn_places[key]

    def _turn(self, message: Message, most: int) -> MessageRow:
        text, tree = self.add(message.text, most), None
        if message.role == "assistant" and self._formatted < _ROOM_FOR_MARKDOWN:
            tree = markdown_tree(self.all[text])
            self._formatted += len(self.all[text]) if tree else 0
        return MessageRow(
            message.role,
            text,
            [(self.add(call.name, most), self.add(call.arguments, most)) for call in message.tool_calls],
            [self._add_picture(url) for url in pictures_in(message)],
            tree,
        )

    def _add_picture(self, url: str) -> TextIndex:
        if not url.startswith("data:"):
            return self.add(url, 300)
        if url not in self._places:
            if len(url) > min(_LARGEST_PICTURE, _ROOM_FOR_PICTURES - self._pictures):
                return self._keep("An image, left out of the report")
            self._pictures += len(url)
        return self._keep(url)

    def _keep(self, text: str) -> TextIndex:
        place = self._places.setdefault(text, len(self.all))
        if place == len(self.all):
            self.all.append(text)
            self.size += len(text)
        return place


class TryRow(NamedTuple):
    """One try as the report shows it, with its texts and messages as places in the pool."""

    on: str
    """A version or a candidate, or else words for what it was."""
    stage: str
    score: float | None
    passed: bool
    feedback: TextIndex
    turns: list[int]
    start: int
    """Where the case's own turns begin, after the prompt and the worked examples."""
    finish: TextIndex
    tokens: int
    seconds: float
    parts: list[tuple[TextIndex, float]]
    sureness: dict[str, float | bool]
    """Those of the trajectory's `confidence`, `first_confidence` and `handed_on` that it has."""


def choose(
    headings: Iterable[Heading],
    keys: Mapping[str, str],
    versions: Sequence[str],
    decisive: Collection[tuple[str, str]] = (),
) -> list[Heading]:
    """Pick the latest try of each case on each system, the most telling first.

    Every case gets one before any gets a second, in the order of `keys`: on the latest version that it ran on, then on
    the first, then on the versions between, then on candidates. A try of a case that has since changed is left out.
    `decisive` holds the cases and systems of tries that decided a candidate, for which a case has as much room again.
    """
    latest: defaultdict[str, dict[str, Heading]] = defaultdict(dict)
    for heading in headings:
        if keys.get(heading.case) == heading.key:
            latest[heading.case][heading.system] = heading
    age = {system: position for position, system in enumerate(versions)}

    def ranked(tries: Collection[Heading]) -> list[Heading]:
        kept = sorted((t for t in tries if t.system in age), key=lambda t: -age[t.system])
        others = sorted((t for t in tries if t.system not in age), reverse=True)
        order = [*kept[:1], *kept[1:][-1:], *kept[1:-1], *others]
        linked = [t for t in order[_MOST_OF_A_CASE:] if (t.case, t.system) in decisive]
        return [*order[:_MOST_OF_A_CASE], *linked[:_MOST_OF_A_CASE]]

    ranks = zip_longest(*(ranked(latest[id].values()) for id in keys if id in latest))
    return [heading for heading in chain.from_iterable(ranks) if heading][:MOST_TRIES]


class TryCache:
    """Keeps the tries that were unpacked, from one refresh to the next."""

    def __init__(self, mask: Mask) -> None:
        self.texts = TextPool(mask)
        self._tries: dict[int, TryRow] = {}
        self._size = 0

    @property
    def full(self) -> bool:
        return self._size >= ROOM

    def load(
        self, store: TryStore, chosen: Sequence[Heading], labels: Mapping[str, str], name_parts: NameParts
    ) -> dict[str, list[TryRow]]:
        """Unpack the chosen tries, in order until the room is used up, and return them by case."""
        found = defaultdict(list)
        for heading in chosen:
            if heading.number not in self._tries and not self.full and (parts := store.apart(heading.number)):
                before = self.texts.size
                self._tries[heading.number] = _try_row(*parts, self.texts, name_parts)
                self._size += self.texts.size - before
            if result := self._tries.get(heading.number):
                # A candidate's tries take its new name when it is kept.
                found[heading.case].append(result._replace(on=labels.get(heading.system, unnamed(result.stage))))
        return found


def _try_row(stored: StoredTry, messages: Sequence[dict[str, Any]], texts: TextPool, name_parts: NameParts) -> TryRow:
    result, trajectory = stored.result, stored.result.trajectory
    return TryRow(
        on="",
        stage=stored.stage,
        score=None if result.failed else round(result.value, 4),
        passed=result.passed,
        feedback=texts.add(result.feedback, _WIDTH),
        turns=[texts.add_turn(message, _WIDTH) for message in messages],
        start=trajectory.start,
        finish=texts.add(trajectory.finish, _WIDTH),
        tokens=result.usage.tokens,
        seconds=round(result.seconds, 2),
        parts=[(texts.add(name, _WIDTH), round(value, 4)) for name, value in name_parts(result)],
        sureness=trajectory.model_dump(include={"confidence", "first_confidence", "handed_on"}, exclude_none=True),
    )
