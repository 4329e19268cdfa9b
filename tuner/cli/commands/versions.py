"""The commands that record, inspect and restore versions, and keep their stores sound."""

from functools import partial
from pathlib import Path

import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import FILE, TAG, VERSION
from tuner.report.upkeep import show_collection, show_repair, show_verification
from tuner.report.versions import show_blame, show_diff, show_log


@click.command("log")
@pass_app
def log(app: App) -> None:
    """List the versions with their scores.

    \b
    Examples:
      tuner log
    """
    app.show(app.project.log(), show_log)


@click.command("diff")
@click.argument("a", type=VERSION, required=False)
@click.argument("b", type=VERSION, required=False)
@click.option("--full", is_flag=True, help="Leave nothing out of data files and lists of cases.")
@pass_app
def diff(app: App, a: str | None, b: str | None, full: bool) -> None:
    """Show what changed: files, adapters, and cases gained and lost.

    A defaults to the latest version, and B to the working files.

    \b
    Examples:
      tuner diff v01 v03
    """
    app.show(app.project.diff(a, b), partial(show_diff, full=full))


@click.command("blame")
@click.argument("file", type=FILE)
@click.argument("version", metavar="[V]", type=VERSION, required=False)
@click.option("--full", is_flag=True, help="Name every case.")
@pass_app
def blame(app: App, file: Path, version: str | None, full: bool) -> None:
    """Show the version and the cases behind each line of a prompt.

    V defaults to the working files.

    \b
    Examples:
      tuner blame agents/main.md
    """
    app.show(app.project.blame(file, version), partial(show_blame, full=full))


@click.command("snapshot")
@click.option("-m", "--message", default="", metavar="TEXT", help="What changed, for the log.")
@pass_app
def snapshot(app: App, message: str) -> None:
    """Record the working files as a version, if they moved.

    \b
    Examples:
      tuner snapshot -m "Ask for one word"
    """
    result = app.project.snapshot(message)
    said = "Recorded" if result.changed else "Nothing has changed since"
    app.show(result, lambda terminal, _: terminal.line(f"{said} {result.version} ({result.hash[:8]})."))


@click.command("restore")
@click.argument("version", metavar="[V]", type=VERSION, required=False)
@pass_app
def restore(app: App, version: str | None) -> None:
    """Put a version back exactly, or undo the last change.

    Unsaved edits are recorded first. Without V, each use goes one change further back.
    V may be a candidate, whether or not it was kept.

    \b
    Examples:
      tuner restore
      tuner restore v01
      tuner restore c12
    """
    result = app.project.restore(version)
    text = f"Restored {result.restored} as {result.version}. `tuner restore {result.previous}` takes that back."
    text = text if result.changed else f"The working files are {result.restored} already."
    app.show(result, lambda terminal, _: terminal.line(text))


@click.command("tag")
@click.argument("name", type=TAG)
@click.argument("version", metavar="[V]", type=VERSION, required=False)
@click.option("-d", "--delete", is_flag=True, help="Remove the tag.")
@pass_app
def tag(app: App, name: str, version: str | None, delete: bool) -> None:
    """Give a version a name, by default the working files.

    A tag that exists moves.

    \b
    Examples:
      tuner tag prod v03
      tuner tag --delete prod
    """
    from tuner.project.versions import looks_like_version

    if version is not None and looks_like_version(name) and not looks_like_version(version):
        name, version = version, name  # No tag looks like a version, so either order is clear.
    tagged = app.project.untag(name) if delete else app.project.tag(name, version)
    text = f"{name} {'no longer names' if delete else 'names'} {tagged.version}."
    app.show({"tag": name, "version": tagged.version, "hash": tagged.hash}, lambda terminal, _: terminal.line(text))


@click.command("verify")
@click.option("--repair", is_flag=True, help="Mend what can be derived. Damaged bytes move to .tuner/damaged/.")
@pass_app
def verify(app: App, repair: bool) -> int:
    """Check every store against its hashes.

    The exit code is 1 if there is damage, or with --repair, if some is left.

    \b
    Examples:
      tuner verify
      tuner verify --repair
    """
    tell = app.listener
    app.listener = lambda event: None if event.data.get("damage") else tell(event)  # The result names it.
    if repair:
        app.show(mended := app.project.repair(), show_repair)
        return int(not mended.ok)
    app.show(result := app.project.verify(), show_verification)
    return int(not result.ok)


@click.command("gc")
@click.option("--dry-run", is_flag=True, help="Say what would be freed, and what that may cost.")
@click.option("--keep-replies", is_flag=True, help="Free only files, and nothing that was paid for.")
@pass_app
def gc(app: App, dry_run: bool, keep_replies: bool) -> None:
    """Free rejected candidates, old workspaces and stored replies.

    What a version, an unfinished run or an unfinished experiment needs stays, and so does the record of spending.
    A freed reply is paid for again if it is asked for again.

    \b
    Examples:
      tuner gc --dry-run
      tuner gc --keep-replies
    """
    app.show(app.project.gc(dry_run=dry_run, keep_replies=keep_replies), show_collection)


COMMANDS = (log, diff, blame, snapshot, restore, tag, verify, gc)
