"""The commands that decide on a candidate which `start --approve` holds."""

from functools import partial

import click

from tuner.cli.app import App, pass_app
from tuner.report.approval import show_decision, show_held

_reason_option = click.option(
    "-m",
    "--reason",
    default="",
    metavar="TEXT",
    help="Why. The analyst reads it, less any held-out case that it quotes.",
)
_by_option = click.option("--by", metavar="NAME", help="Who decides (default: git's user.name, or your login name).")


@click.command("approve")
@click.argument("name", metavar="[CANDIDATE]", required=False)
@_reason_option
@_by_option
@click.option("--full", is_flag=True, help="Show the whole diff and every flipped case.")
@pass_app
def approve(app: App, name: str | None, reason: str, by: str | None, full: bool) -> None:
    """Show the candidate that waits for approval, or approve it.

    Without a name, this shows its diff and the cases that it flips, and on a terminal asks for your decision.

    \b
    Examples:
      tuner approve
      tuner approve c3
    """
    from tuner.cli.asking import can_ask, question, take_answer

    if name:
        app.show(app.project.approve(name, reason=reason, by=by), show_decision)
    elif (held := app.project.held()) is None:
        app.show(None, lambda terminal, _: terminal.line("No candidate waits for approval."))
    else:
        app.show(held, partial(show_held, full=full))
        if app.as_json:
            return
        if not can_ask():
            app.out.line(f"Decide with `tuner approve {held.ref}` or `tuner reject {held.ref} -m REASON`.")
            return
        while not (decision := take_answer(app, held, click.prompt(question(held), err=True), reason, by)):
            pass
        show_decision(app.out, decision)


@click.command("reject")
@click.argument("name", metavar="CANDIDATE")
@_reason_option
@_by_option
@pass_app
def reject(app: App, name: str, reason: str, by: str | None) -> None:
    """Reject the candidate that waits for approval.

    \b
    Examples:
      tuner reject c3 -m "Never promise a refund"
    """
    app.show(app.project.reject(name, reason=reason, by=by), show_decision)
