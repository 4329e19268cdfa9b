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
    help="Your reason. The analyst reads it, with any quotes from dev or test cases removed.",
)
_by_option = click.option(
    "--by", metavar="NAME", help="Who is deciding (default: git's user.name, or your login name)."
)


@click.command("approve")
@click.argument("name", metavar="[CANDIDATE]", required=False)
@_reason_option
@_by_option
@click.option("--full", is_flag=True, help="Show the whole diff and every case that changed.")
@pass_app
def approve(app: App, name: str | None, reason: str, by: str | None, full: bool) -> None:
    """View or approve the change that is waiting for you.

    After `tuner start --approve`, each change waits for your decision. Without CANDIDATE, this shows its diff and the
    cases that it fixes or breaks, and asks what to do.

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
    """Reject the change that is waiting for you.

    The run goes on without it, and the analyst takes your reason into account.

    \b
    Examples:
      tuner reject c3 -m "Never promise a refund"
    """
    app.show(app.project.reject(name, reason=reason, by=by), show_decision)
