"""Putting worked examples into a system, and taking them out."""

from collections.abc import Sequence

from tuner.agent.examples import Example, dump_examples, read_examples
from tuner.core.case import Case
from tuner.core.config.agents import Examples
from tuner.core.config.edit import with_key
from tuner.core.episodes import is_episode
from tuner.core.system import System


def stands_alone(case: Case) -> bool:
    """Whether `expected` is the whole reply to the input, and not the end of an episode."""
    return bool(case.answer) and not case.setup.keys() & {"turns", "state"} and not is_episode(case)


def current_examples(system: System) -> tuple[Examples | None, list[Example]]:
    settings = system.config.agents[system.config.entry].examples
    return settings, read_examples(system, settings.file) if settings else []


def with_examples(system: System, made: Sequence[Example], nearest: int | None = None) -> System:
    """With `made` in place of the examples that came from cases. Those that the user wrote stay."""
    settings, current = current_examples(system)
    examples = [*(example for example in current if not example.case), *made]
    name = system.config.entry
    file = settings.file if settings else f"agents/{name}.examples.jsonl"
    wanted = Examples(file=file, nearest=nearest).compact() if examples else None
    document = with_key(system.document, ("agents", name, "examples"), wanted)
    return system.changed({document.name: document.raw, file: dump_examples(examples) if examples else None})


def without_made_examples(system: System) -> System:
    _, current = current_examples(system)
    return with_examples(system, []) if any(example.case for example in current) else system
