"""`tuner modes`: the kinds of failure."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from tuner.cli.app import App, pass_app
from tuner.cli.options import limit_options
from tuner.report.modes import show_kind, show_modes

if TYPE_CHECKING:
    from tuner.project.modes.editing import Changed


@click.group("modes", invoke_without_command=True, subcommand_metavar="[COMMAND] ...")
@pass_app
def modes(app: App) -> None:
    """See what kinds of failure the system has.

    This counts each kind of failure by version, and calls no model. Failures are the misses on train and dev cases, and
    the replies that people rated as failing. In the commands below, KIND is a kind's id or part of its name.

    \b
    Examples:
      tuner modes
      tuner modes group
      tuner modes show refund
    """
    if click.get_current_context().invoked_subcommand is None:
        app.show(app.project.modes(), show_modes)


@modes.command("show")
@click.argument("kind")
@click.option("--limit", type=click.IntRange(1), default=5, metavar="N", help="How many examples (default: 5).")
@pass_app
def show(app: App, kind: str, limit: int) -> None:
    """Show examples of one kind of failure.

    \b
    Examples:
      tuner modes show refund --limit 20
    """
    from tuner.project.modes.editing import find

    found = app.project.modes(examples=limit)
    app.show(find(found.kinds, kind), lambda terminal, shown: show_kind(terminal, shown, found.versions))


@modes.command("group")
@limit_options
@pass_app
def group(app: App, **limits: Any) -> None:
    """Sort new failures into kinds.

    If you have an analyst model, it names the kinds and sorts up to 1,000 train failures, 40 per call. The rest are
    grouped by the embedding model, or else by their words. The kinds are saved in dataset/.

    \b
    Examples:
      tuner modes group --max-cost 1
    """
    with app.watching():
        found = app.project.group_modes(**limits)
    app.show(found, show_modes)


@modes.command("rename")
@click.argument("kind")
@click.argument("name")
@pass_app
def rename(app: App, kind: str, name: str) -> None:
    """Rename a kind of failure.

    \b
    Examples:
      tuner modes rename 3fa1 "Promises a refund"
    """
    _tell(app, app.project.rename_mode(kind, name))


@modes.command("merge")
@click.argument("kind")
@click.argument("into")
@pass_app
def merge(app: App, kind: str, into: str) -> None:
    """Merge one kind of failure into another.

    \b
    Examples:
      tuner modes merge 9c2e 3fa1
    """
    _tell(app, app.project.merge_modes(kind, into))


@modes.command("rubric")
@click.argument("kind")
@click.argument("line", required=False)
@click.option("--all", "all_cases", is_flag=True, help="Add the line to every case in the project.")
@pass_app
def rubric(app: App, kind: str, line: str | None, all_cases: bool) -> None:
    """Add a rubric line against a kind of failure.

    The LLM judge then checks this line on the kind's cases, in addition to their other graders. Without LINE, tuner
    uses the line that `tuner modes show` suggests.

    \b
    Examples:
      tuner modes rubric refund "The reply promises no refund." --all
    """
    _tell(app, app.project.mode_to_rubric(kind, line, all_cases=all_cases))


@modes.command("undo")
@click.argument("kind")
@pass_app
def undo(app: App, kind: str) -> None:
    """Undo a kind's latest rename, merge or rubric line.

    \b
    Examples:
      tuner modes undo refund
    """
    _tell(app, app.project.undo_mode(kind))


def _tell(app: App, changed: Changed) -> None:
    app.show(changed, lambda terminal, _: terminal.line(changed.message))
