"""Generates docs/settings.md from the schemas of both config files."""

from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from tuner.core.case import Check
from tuner.core.config.agents import AgentsConfig
from tuner.core.config.schema import attribute_docstrings
from tuner.core.config.settings import Settings

_OPENING = """\
# Settings

This page lists every key, with its default in parentheses. [`tuner schema`](commands.md#tuner-schema) gives your editor
longer descriptions. Graders have [their own options](api.md#built-in-graders).
"""


def settings_page() -> str:
    """Return the text of docs/settings.md. It shows the first paragraph of each key's docstring."""
    shown: dict[type[BaseModel], str] = {}
    agents = list(key_lists(AgentsConfig, "", shown))
    return "\n".join([_OPENING, "## agents.yaml\n", *agents, "## tuner.yaml\n", *key_lists(Settings, "", shown)])


def key_lists(model: type[BaseModel], path: str, shown: dict[type[BaseModel], str]) -> Iterator[str]:
    """Yield a model's keys as a list, and then a section for each key that holds keys of its own."""
    docs, items, inner = attribute_docstrings(model), [], []
    inherited = {name for base in model.__mro__ if base in shown for name in base.model_fields}
    shown[model] = path
    for name, field in model.model_fields.items():
        if name in inherited:
            continue
        meaning = docs[name].partition("\n")[0]
        nested = next((kind for kind in records_in(field.annotation) if kind is not Check), None)
        same = next((shown[b] for b in shown if nested and b.model_fields.keys() == nested.model_fields.keys()), "")
        if nested and not same:
            at = f"{path}.{name}".lstrip(".") + (".NAME" if get_origin(field.annotation) is dict else "")
            inner += [f"### {at}\n\n{meaning}\n", *key_lists(nested, at, shown)]
            continue
        key = f"[`{name}`](#{same.replace('.', '').lower()})" if same else f"`{name}`"
        default = "" if name == "provider" else default_note(field)  # A model's name can stand in for its provider.
        items.append(f"- {key}{default}: {meaning}\n")
    yield from ["".join(items)] if items else []
    yield from inner


def records_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """Yield each pydantic model that a type annotation mentions."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from records_in(argument)


def default_note(field: FieldInfo) -> str:
    """Return a key's default in parentheses, or "" if the default is empty."""
    default = "required" if field.is_required() else _spelled(field.get_default(call_default_factory=True))
    return f" ({default})" if default else ""


def _spelled(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_spelled, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None or value == {} else str(value)
