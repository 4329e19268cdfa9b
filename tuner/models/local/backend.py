"""The local back end: requests in, batches of replies out."""

import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.core.config.models import Route
from tuner.core.errors import LimitError, TunerError, install_extra
from tuner.core.messages import Adapter, Request
from tuner.models.backend import Batch
from tuner.models.local.chat import Chat
from tuner.models.local.hardware import DeviceFullError, Placement, choose_placement
from tuner.models.local.row import DEFAULT_MAX_TOKENS, THINKING_MAX_TOKENS, Row, form_batches
from tuner.models.local.source import Source, holds_encoder, locate, template_text
from tuner.models.local.thinking import has_marks

if TYPE_CHECKING:
    from tuner.models.encoder.classifier import Classifiers
    from tuner.models.encoder.model import Encoder
    from tuner.models.local.base import Base


def _require_extra(*names: str) -> None:
    if missing := [name for name in (*names, "torch", "transformers", "peft", "safetensors") if not find_spec(name)]:
        raise TunerError(
            f"Local models need packages that are not installed: {', '.join(missing)}.",
            install_extra("local"),
        )


class LocalBackend:
    """A `Backend` that runs a model's weights in this process."""

    batches = trainable = free = True

    def __init__(self, route: Route, secrets: Sequence[str] = (), root: Path | None = None) -> None:
        _require_extra()
        _prepare_process()
        if root and (folder := root / route.model.name).is_dir():
            route = route.named(str(folder.resolve()))
        self.route = route
        self._batch_size = route.provider.batch_size

    @cached_property
    def source(self) -> Source:
        return locate(self.route.model.name, self.route.model.revision)

    @cached_property
    def placement(self) -> Placement:
        return choose_placement(self.route.provider)

    @cached_property
    def is_encoder(self) -> bool:
        """Whether the model picks its answers with a head, and writes none."""
        return holds_encoder(self.source)

    @property
    def identity(self) -> dict[str, str]:
        """`chat format` sets aside the stored replies of releases that misread thinking, or let the date move."""
        return {
            "model": self.source.name,
            "revision": self.source.revision,
            "dtype": "float32" if self.is_encoder else self.placement.dtype,
            "device": self.placement.device,
        } | ({"chat format": "2"} if has_marks(self._template) or "strftime_now" in self._template else {})

    @property
    def longest(self) -> int:
        """The most tokens that a reply without `max_tokens` may have, or 0 for an encoder."""
        if self.is_encoder:
            return 0
        return THINKING_MAX_TOKENS if has_marks(self._template) else DEFAULT_MAX_TOKENS

    @cached_property
    def _template(self) -> str:
        return template_text(self.source)

    @cached_property
    def base(self) -> "Base":
        from tuner.models.local.base import load_base

        return load_base(self.source, self.placement)

    @cached_property
    def encoder(self) -> "Encoder":
        """The model as a text encoder."""
        _require_extra("sentence_transformers")
        from tuner.models.encoder.model import load_encoder

        return load_encoder(self.source, self.placement.device)

    @cached_property
    def classifiers(self) -> "Classifiers":
        encoder = self.encoder
        from tuner.models.encoder.classifier import Classifiers

        return Classifiers(encoder)

    def load(self, adapter: Adapter | None) -> None:
        """Bring the model and an adapter into memory now, and raise if they do not fit each other."""
        if not self.is_encoder:
            self.base.adapter(adapter)
        elif (classifiers := self.classifiers) and adapter:
            classifiers.trained(adapter)

    @property
    def chat(self) -> Chat:
        return self.base.chat(self.route.model.params)

    def generate(self, requests: Sequence[Request]) -> Iterator[Batch]:
        if not requests:
            return
        if self.is_encoder:
            yield from self.classifiers.answer(requests)
            return
        base = self.base
        rows: list[Row] = []
        refused: Batch = []
        for index, request in enumerate(requests):
            try:
                rows.append(Row(index, request, base.chat(request.params), base.context))
            except LimitError as error:
                refused.append((index, error))
        if refused:
            yield refused
        yield from self._answer(rows)

    def _answer(self, rows: Sequence[Row]) -> Iterator[Batch]:
        """Decode the rows in batches. One that does not fit on the device is halved, and so are all after it."""
        from tuner.models.local.decoding import decode

        base = self.base
        batches = deque(form_batches(rows, self._batch_size if base.packs else 1, base.room))
        while batches:
            batch, began = batches.popleft(), time.perf_counter()
            try:
                decode(base, batch, base.adapter(batch[0].request.adapter))
            except DeviceFullError:
                if len(batch) == 1 or any(row.request.on_text and row.tokens for row in batch):  # Sent is sent.
                    raise
                self._batch_size = len(batch) // 2
                afresh = [Row(row.index, row.request, base.chat(row.request.params), base.context) for row in batch]
                batches = deque(form_batches([*afresh, *chain(*batches)], self._batch_size, base.room))
                continue
            seconds = (time.perf_counter() - began) / len(batch)
            yield [(row.index, row.reply(f"{base.source.name}@{base.source.revision[:12]}", seconds)) for row in batch]


def _prepare_process() -> None:
    """Make the process-wide settings that torch is slow without, unless the user has.

    torch reads them as it is imported.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        # Threads that spin for long are many times slower once anything else runs, and those that sleep at once have
        # to be woken for each product.
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
