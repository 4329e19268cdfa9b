"""Takes the worked examples that tuner made out of a system, so that prose can be judged with and without them."""

import re
from collections.abc import Callable

from tuner.agent.app.blocks import EXAMPLES, respelt, syntax_of, with_block
from tuner.core.system import System
from tuner.levers.example_files import current_examples, with_examples

_BLOCK = re.compile(rf"({EXAMPLES.pattern})\n*", EXAMPLES.flags)


def apart_from_examples(system: System) -> tuple[System, Callable[[System], System]]:
    """Return the system without those examples, and a function that puts them into it or into an edit of it."""
    if system.config.app:
        return _apart_from_block(system)
    settings, examples = current_examples(system)
    if not (settings and (made := [example for example in examples if example.case])):
        return system, lambda other: other
    return with_examples(system, []), lambda other: with_examples(other, made, settings.nearest, settings.embeddings)


def _apart_from_block(system: System) -> tuple[System, Callable[[System], System]]:
    record = system.config.app.examples if system.config.app else None
    if not (record and (block := _BLOCK.search(text := system.text(record.into)))):
        return system, lambda other: other
    head, tail, raw = text[: block.start()], text[block.end() :], system.read(record.into)

    def put_back(other: System) -> System:
        with_empty_block = with_block(other.text(record.into), [], syntax_of(record.into, text))
        whole = _BLOCK.sub(lambda empty: empty[0].replace(empty[1], block[1]), with_empty_block, 1)
        files = {record.into: respelt(raw, whole), record.file: system.read(record.file)}
        return other.with_key(("app", "examples"), record.compact()).changed(files)

    files = {record.into: respelt(raw, head + tail if tail else head.rstrip() + "\n"), record.file: None}
    return system.with_key(("app", "examples"), None).changed(files), put_back
