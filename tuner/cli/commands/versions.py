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
@click.option("--full", is_flag=True, help="Show data files and lists of cases in full.")
@pass_app
def diff(app: App, a: str | None, b: str | None, full: bool) -> None:
    """Show what changed between two versions.

    You see the changes to files and adapters, and which cases were fixed or broken. A defaults to the latest version,
    and B to your current files.

    \b
    Examples:
      tuner diff v01 v03
    """
    app.show(app.project.diff(a, b), partial(show_diff, full=full))


@click.command("blame")
@click.argument("file", type=FILE)
@click.argument("version", metavar="[V]", type=VERSION, required=False)
@click.option("--full", is_flag=True, help="List every case.")
@pass_app
def blame(app: App, file: Path, version: str | None, full: bool) -> None:
    """Show which version and cases led to each line of a prompt.

    Without V, it looks at your current files.

    \b
    Examples:
      tuner blame agents/main.md
    """
    app.show(app.project.blame(file, version), partial(show_blame, full=full))


@click.command("snapshot")
@click.option("-m", "--message", default="", metavar="TEXT", help="What changed, for the log.")
@pass_app
def snapshot(app: App, message: str) -> None:
    """Save your current files as a new version.

    If nothing has changed, no version is made.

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
    """Roll back to a version, or undo the last change.

    Your unsaved edits are saved as a version first, so nothing is lost. Without V, each use goes back one more change.
    V can also be a candidate, even one that was rejected.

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
    """Give a version a name, such as prod.

    Without V, it tags your current files. If the tag already exists, it moves.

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
@click.option("--repair", is_flag=True, help="Rebuild what can be rebuilt, and move damaged data to .tuner/damaged/.")
@pass_app
def verify(app: App, repair: bool) -> int:
    """Check the project's stored data for damage.

    It exits with 1 if it finds damage, or if some is left after --repair.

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
@click.option("--dry-run", is_flag=True, help="Show what would be deleted, and what it may cost to get again.")
@click.option("--keep-replies", is_flag=True, help="Keep the cached replies that you paid for.")
@pass_app
def gc(app: App, dry_run: bool, keep_replies: bool) -> None:
    """Free disk space.

    This deletes rejected candidates, old workspaces and cached replies. It keeps whatever a version, an unfinished run
    or an unfinished experiment needs, and the record of spending. If a deleted reply is needed later, you pay for it
    again.

    \b
    Examples:
      tuner gc --dry-run
      tuner gc --keep-replies
    """
    app.show(app.project.gc(dry_run=dry_run, keep_replies=keep_replies), show_collection)
