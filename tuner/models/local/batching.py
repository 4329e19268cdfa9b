"""Which rows run together, and which prefix they share. Both depend on the rows alone, never on what is cached."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tuner.models.local.row import Row


def form_batches(rows: Sequence[Row], size: int, room: int) -> Iterator[list[Row]]:
    """Cut from the front of one fixed order, so that dropping the first batches leaves the others as they were.

    `room` is for the tokens that the rows do not share, with their replies at the longest.
    """
    batch: list[Row] = []
    shared = 0
    for row in sorted(rows, key=lambda row: (_adapter(row), len(row.prompt), row.prompt, row.request.seed)):
        if batch:
            shared = min(shared, common_length(batch[0].prompt, row.prompt))
            too_long = (len(batch) + 1) * (len(row.prompt) - shared + max(r.limit for r in (*batch, row))) > room
            if len(batch) == size or too_long or _adapter(row) != _adapter(batch[0]):
                yield batch
                batch = []
        if not batch:
            shared = len(row.prompt)
        batch.append(row)
    if batch:
        yield batch


def choose_prefix(prompts: Sequence[Sequence[int]], block: int) -> list[int]:
    """The path that most prompts follow. One that leaves it early, for want of an example, still uses its start.

    Past the point where most have left, it goes on only in whole blocks, which later batches can use again.
    """
    prefix: list[int] = []
    popular = 0
    following = list(prompts)
    while True:
        at = len(prefix)
        # A prompt's last token is never shared: it has to run, to give the logits for the first new one.
        counts = Counter(prompt[at] for prompt in following if at < len(prompt) - 1)
        token, count = counts.most_common(1)[0] if counts else (0, 0)
        if count < min(2, len(prompts)):
            return prefix[: max(popular, at - at % block)]
        prefix.append(token)
        if count > max(1, len(prompts) / 2):
            popular = len(prefix)
        following = [prompt for prompt in following if at < len(prompt) and prompt[at] == token]


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(first), len(second)))


def _adapter(row: Row) -> str:
    return row.request.adapter.hash if row.request.adapter else ""
