"""Defines the kinds of argument that a shell can complete. That only reads logs: it runs no code and writes nothing."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tuner.core.errors import TunerError
from tuner.core.layout import Layout

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

Offers = Iterable[tuple[str, str]]
"""Each name, with what a shell may show beside it."""


class _Name(click.ParamType):  # type: ignore[type-arg]
    """Completes a name from what `offer` lists.

    It takes any text: the command knows best what to say of a wrong one.
    """

    def __init__(self, name: str, offer: Callable[[click.Context], Offers]) -> None:
        self.name, self._offer = name, offer

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        from tuner.core.text import clip
        from tuner.report.terminal import printable

        # Outside a project, or in a damaged one, there is nothing to offer.
        with suppress(TunerError, OSError, ValueError, LookupError, TypeError, AttributeError):
            return [
                CompletionItem(name, help=printable(clip(about, 60)) or None)
                for name, about in self._offer(ctx)
                if name.startswith(incomplete) and _is_one_word(name)
            ]
        return []


class _UncheckedPath(click.ParamType):  # type: ignore[type-arg]
    """Completes a path without looking at it, so that the command can say what is wrong with it."""

    def __init__(self, name: str, completes_as: str) -> None:
        self.name, self._completes_as = name, completes_as

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        return Path(value)

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        return [CompletionItem(incomplete, type=self._completes_as)]


def _is_one_word(name: str) -> bool:
    """Say whether a name is safe to offer. A cloned project chooses it, and a shell inserts it unquoted."""
    return all(character.isalnum() or character in "._-/+@" for character in name)


def _layout(ctx: click.Context) -> Layout:
    return Layout.find(ctx.params.get("project_folder") or ctx.find_root().params.get("folder") or Path())


def _tags(ctx: click.Context) -> Offers:
    """List the tags, without `Evidence`, whose schemas take longer to load than a key press may."""
    from tuner.storage.logs import read_rows

    rows = read_rows(_layout(ctx).systems / "evidence.jsonl")
    latest = {row["name"]: row["version"] for row in rows if row.get("kind") == "tag"}
    return [(name, "a tag") for name, version in latest.items() if version]


def _versions(ctx: click.Context) -> Offers:
    from tuner.storage.logs import read_rows

    path = _layout(ctx).systems / "systems.jsonl"
    rows = list(read_rows(path))
    labels = {row["version"]: row.get("message") or row["from"] for row in rows}
    if len(labels) < len(rows):  # A merge has left two rows with one label.
        from tuner.systems.history import History

        labels = {version.version: version.message or version.origin for version in History(path).versions}
    return [*labels.items(), *_tags(ctx)]


def _starters(ctx: click.Context) -> Offers:
    from tuner.core.layout import starters

    return [(name, "") for name in starters()]


def _levers(ctx: click.Context) -> Offers:
    from tuner.levers import LEVERS

    return [(name, "") for name in LEVERS]


def _providers(ctx: click.Context) -> Offers:
    from tuner.models.presets import PRESETS

    return [(name, "") for name in (*PRESETS, "litellm", "local")]


VERSION = _Name("V", _versions)
TAG = _Name("NAME", _tags)
STARTER = _Name("NAME", _starters)
LEVER = _Name("NAME", _levers)
PROVIDER = _Name("TYPE", _providers)
FILE = _UncheckedPath("FILE", "file")
FOLDER = _UncheckedPath("DIR", "dir")
