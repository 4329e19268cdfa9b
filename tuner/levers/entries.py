"""Adding entries to the sections of `agents.yaml`, without disturbing those that are there."""

from collections.abc import Callable
from itertools import chain, count

from tuner.core.config.models import Provider, with_built_in
from tuner.core.system import System


def free_name(wanted: str, is_free: Callable[[str], bool]) -> str:
    """Return the first of `wanted`, `wanted-2`, `wanted-3` and so on that is free."""
    return next(filter(is_free, chain([wanted], (f"{wanted}-{number}" for number in count(2)))))


def with_entry(system: System, section: str, name: str, value: object) -> System:
    if system.document.data.get(section):
        return system.with_key((section, name), value)
    return system.with_key((section,), {name: value})


def with_provider(system: System, wanted: str, provider: Provider) -> tuple[System, str]:
    """Return the system with this provider, and its name there: `wanted`, unless another provider has that."""
    known = with_built_in(system.config.providers)
    name = free_name(wanted, lambda name: known.get(name, provider) == provider)
    entry = {"type": provider.type} | provider.compact()
    return system if name in known else with_entry(system, "providers", name, entry), name
