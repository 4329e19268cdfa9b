"""The closed set of replies that an agent is held to."""

from collections.abc import Sequence

from tuner.core.config.agents import Agent
from tuner.core.config.edit import with_key
from tuner.core.errors import InputError
from tuner.core.system import System

MOST_LABELS = 10_000


def labels_of(system: System, agent: Agent) -> list[str]:
    """List the replies that an agent is held to: none if it may say anything."""
    if agent.labels is None:
        return []
    given = system.text(agent.labels).splitlines() if isinstance(agent.labels, str) else agent.labels
    labels = list(dict.fromkeys(filter(None, map(str.strip, given))))
    if not 0 < len(labels) <= MOST_LABELS:
        where = agent.labels if isinstance(agent.labels, str) else "`labels`"
        raise InputError(f"{where} holds {len(labels):,} labels.", f"List between 1 and {MOST_LABELS:,}.")
    return labels


def with_labels(system: System, more: Sequence[str]) -> System:
    """Add labels to those of the agent that cases go to, wherever it keeps them. Its first go into a file."""
    name = system.config.entry
    kept = system.config.agents[name].labels
    if kept is None and (file := f"agents/{name}.labels.txt") not in system.files:
        listed = system.changed({file: "".join(f"{label}\n" for label in more).encode()})
        return listed.with_key(("agents", name, "labels"), file)
    if isinstance(kept, str):
        raw = system.read(kept)
        end = "\r\n" if b"\r\n" in raw else "\n"
        return system.changed({kept: end.join([*system.text(kept).splitlines(), *more, ""]).encode()})
    document = with_key(system.document, ("agents", name, "labels"), [*(kept or ()), *more])
    return system.changed({document.name: document.raw})
