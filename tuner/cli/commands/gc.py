import click

from tuner.cli.app import App, pass_app
from tuner.report.upkeep import show_collection


@click.command("gc")
@click.option("--dry-run", is_flag=True, help="Say what would be freed, and what that may cost.")
@click.option("--keep-replies", is_flag=True, help="Free only files, and nothing that was paid for.")
@pass_app
def command(app: App, dry_run: bool, keep_replies: bool) -> None:
    """Free rejected candidates, old workspaces and stored replies.

    What a version, an unfinished run or an unfinished experiment needs stays, and so does the record of spending.
    A freed reply is paid for again if it is asked for again.

    \b
    Examples:
      tuner gc --dry-run
      tuner gc --keep-replies
    """
    app.show(app.project.gc(dry_run=dry_run, keep_replies=keep_replies), show_collection)
