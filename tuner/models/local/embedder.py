"""The back end that embeds texts with an encoder in this process."""

import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from tuner.core.config.models import Route
from tuner.core.messages import Reply, Request, Usage
from tuner.models.backend import Batch
from tuner.models.local.backend import LocalBackend
from tuner.models.wire.embeddings import packed


class LocalEmbedder:
    """A `Backend` that answers `Request.embed`, for all of a round's requests at once."""

    def __init__(self, route: Route, root: Path) -> None:
        self._local = LocalBackend(route, root=root)
        source, device = self._local.source, self._local.placement.device
        self.identity = {"model": source.name, "revision": source.revision, "device": device, "embeds": "float32"}

    def generate(self, requests: Sequence[Request]) -> Iterator[Batch]:
        encoder, source = self._local.encoder, self._local.source
        texts, began = [text for request in requests for text in request.embed], time.perf_counter()
        vectors, lengths = map(packed, encoder.embed(texts, afresh=True).tolist()), iter(encoder.lengths(texts))
        each = (time.perf_counter() - began) / len(texts)
        replies = (
            Reply(
                vectors=list(islice(vectors, len(request.embed))),
                usage=Usage(calls=1, input_tokens=sum(islice(lengths, len(request.embed)))),
                served_by=f"{source.name}@{source.revision[:12]}",
                seconds=each * len(request.embed),
            )
            for request in requests
        )
        yield list(enumerate(replies))
