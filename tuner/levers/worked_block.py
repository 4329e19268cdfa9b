"""Putting worked examples into an application's own prompt file."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from tuner.agent.app.blocks import respelt, syntax_of, with_block
from tuner.agent.app.reach import sent_texts
from tuner.agent.app.target import prompt_files
from tuner.agent.examples import Example, dump_examples, read_examples
from tuner.core.config.edit import with_key
from tuner.core.config.examples import ExamplesSettings
from tuner.core.config.programs import AppExamples
from tuner.core.system import System
from tuner.core.tries import Try

_RECORD = "agents/app.examples.jsonl"
_PROSE = {".txt", ".md", ".prompt", ".j2", ".jinja", ".jinja2", ".tmpl", ".tpl", ".template", ".mustache", ".hbs"}


def block_examples(system: System) -> list[Example]:
    settings = system.config.app and system.config.app.examples
    return read_examples(system, settings.file) if settings else []


def places(system: System, settings: ExamplesSettings) -> list[str]:
    """The files that could hold the block. Free text only: it would break code, JSON or YAML."""
    if system.config.app and system.config.app.examples:
        return [system.config.app.examples.into]
    if settings.into:
        return [path for path in prompt_files(system) if path == settings.into]
    return [
        path
        for path in prompt_files(system)
        if (suffixes := {suffix.lower() for suffix in PurePosixPath(path).suffixes}) <= _PROSE
        if suffixes or "\0" not in system.text(path)
    ]


def with_block_examples(
    system: System, examples: Sequence[Example], settings: ExamplesSettings, tries: Sequence[Try]
) -> System:
    """In the file that most of what the model was sent in `tries` came from."""
    sent = "\n".join(text for attempt in tries[:20] for text in sent_texts(attempt))
    path = max(places(system, settings), key=lambda path: _share(system.text(path), sent))
    text = system.text(path)
    text = with_block(text, examples, settings.syntax or syntax_of(path, text))
    record = (system.config.app and system.config.app.examples) or AppExamples(file=_RECORD, into=path)
    document = with_key(system.document, ("app", "examples"), record.compact())
    files = {path: respelt(system.read(path), text), record.file: dump_examples(examples)}
    return system.changed({document.name: document.raw, **files})


def _share(template: str, sent: str) -> int:
    words = template.split()
    return sum(" ".join(words[n : n + 3]) in sent for n in range(len(words)))
