"""Commands that correct, retire, purge and generate cases."""

from contextlib import suppress
from typing import Any

import click

from tuner.cli.app import App, pass_app
from tuner.cli.commands.dataset.shared import CHECK_HELP, SPLIT, parse_checks, parse_pairs
from tuner.core.errors import InputError, TunerError

_IDS = click.argument("ids", metavar="ID...", nargs=-1, required=True)
_EMPTY: dict[str, Any] = {"expected": None, "rubric": [], "checks": [], "tags": [], "vars": {}}


@click.command()
@_IDS
@click.option("--input", metavar="TEXT", help="The new input.")
@click.option("--expected", metavar="TEXT", help="The new answer. If the class was the old answer, it changes too.")
@click.option("--class", "class_", metavar="NAME", help="The new class.")
@click.option("--split", type=SPLIT, help="The new split. A case that tuning has seen stays in train.")
@click.option("--complexity", metavar="NAME", help="The new complexity.")
@click.option("--group", metavar="NAME", help="The new group. Cases in a group share a split.")
@click.option("--rubric", metavar="LINE", multiple=True, help="A line of the new rubric. Can be repeated.")
@click.option("--check", "checks", metavar="CHECK", multiple=True, help=CHECK_HELP)
@click.option("--var", "variables", metavar="NAME=VALUE", multiple=True, help="Set a variable.")
@click.option("--tag", metavar="TAG", multiple=True, help="Add a tag.")
@click.option("--untag", metavar="TAG", multiple=True, help="Remove a tag.")
@click.option("--clear", type=click.Choice(list(_EMPTY)), multiple=True, help="Empty a field.")
@pass_app
def update(app: App, /, ids: tuple[str, ...], **options: Any) -> None:
    """Correct cases, named by id or glob.

    Each change is saved as a new revision, which `tuner dataset log` shows.

    \b
    Examples:
      tuner dataset update refund-07 --expected billing
      tuner dataset update 'refund-*' --tag pinned
    """
    from tuner.dataset import editing
    from tuner.dataset.queries import Filter
    from tuner.report import dataset as views

    tag, untag = options.pop("tag"), options.pop("untag")
    variables = parse_pairs("--var", options.pop("variables"))
    fields = {name: _EMPTY[name] for name in options.pop("clear")}
    options |= {"rubric": list(options["rubric"]), "checks": parse_checks(options["checks"])}
    fields |= {name.rstrip("_"): value for name, value in options.items() if value not in (None, [])}
    if not (fields or tag or untag or variables):
        raise InputError("There is nothing to change.", "Give a field, such as --expected TEXT.")
    wanted = Filter(ids=ids, status="all")
    edited = editing.update(app.project.dataset, wanted, fields, tag=tag, untag=untag, variables=variables)
    app.show(edited, lambda out, edited: views.edited(out, edited, "Updated"))
    _mention_outdated_examples(app)


@click.command()
@_IDS
@click.option("-m", "--message", metavar="TEXT", help="The reason, saved as a note on each case.")
@click.option("--undo", is_flag=True, help="Make retired cases active again.")
@pass_app
def retire(app: App, ids: tuple[str, ...], message: str | None, undo: bool) -> None:
    """Stop using some cases, but keep their history.

    \b
    Examples:
      tuner dataset retire 'old-*' -m 'The product was withdrawn.'
    """
    from tuner.dataset import editing
    from tuner.dataset.queries import Filter
    from tuner.report import dataset as views

    store, status = app.project.dataset, "active" if undo else "retired"
    edited = editing.update(store, Filter(ids=ids, status="all"), {"status": status}, by="retire")
    for id in edited.changed if message else ():
        store.note(id, message or "")
    app.show(edited, lambda out, edited: views.edited(out, edited, "Brought back" if undo else "Retired"))
    _mention_outdated_examples(app)


@click.command()
@click.argument("id")
@click.argument("text")
@pass_app
def note(app: App, id: str, text: str) -> None:
    """Add a note to a case.

    \b
    Examples:
      tuner dataset note refund-07 'Finance confirmed this label.'
    """
    if not text.strip():
        raise InputError("The note is empty.", "Give its text after the id.")
    app.project.dataset.note(id, text)
    app.show(app.project.dataset.notes(id)[-1], lambda out, _: out.line(f"Noted on {id}."))


@click.command()
@_IDS
@click.option("--yes", "-y", is_flag=True, help="Don't ask for confirmation.")
@pass_app
def purge(app: App, ids: tuple[str, ...], yes: bool) -> int:
    """Permanently erase cases and their text.

    Use this for data that must not be kept. It can't be undone. To simply stop using a case, retire it instead.

    \b
    Examples:
      tuner dataset purge refund-07
    """
    from tuner.project.upkeep import purge as purging
    from tuner.report.upkeep import show_purge, show_purge_plan

    def confirm(plan: purging.Purge) -> bool:
        if not yes:
            show_purge_plan(app.err, plan)
        return yes or app.confirm("Purge? This cannot be undone.")

    result = purging.purge(app.project.workspace, ids, confirm)
    if not result.cases:
        raise InputError("No case matches.", "See `tuner dataset list --status all`.")
    app.show(result, show_purge)
    return 1 if result.left_in and not result.shared_with else 0


@click.command()
@click.option(
    "--class",
    "classes",
    metavar="NAME",
    multiple=True,
    help="Which classes (default: those with few cases, and the difficult ones).",
)
@click.option("--count", type=click.IntRange(1, 1000), default=10, show_default=True, help="The most cases per class.")
@click.option("--seed", type=int, default=0, metavar="N", help="Change this to get different cases.")
@click.option("--max-calls", type=click.IntRange(0), metavar="N", help="Make at most N model calls.")
@click.option("--dry-run", is_flag=True, help="Show the cases without adding them. The real run reuses the replies.")
@pass_app
def generate(app: App, classes: tuple[str, ...], count: int, seed: int, max_calls: int | None, dry_run: bool) -> int:
    """Have the analyst model write new train cases.

    \b
    Examples:
      tuner dataset generate --class billing --count 20 --dry-run
    """
    from tuner.loop.engine import Engine
    from tuner.models.limits import Amount
    from tuner.project import generate as generating
    from tuner.report import dataset as views

    with Engine(app.project.workspace, limits=Amount.limit(max_calls)) as engine:
        result = generating.generate_cases(app.project.workspace, engine, classes, count, seed, dry_run=dry_run)
    app.show(result, views.generated)
    return 1 if result.wanted and not result.cases else 0


def _mention_outdated_examples(app: App) -> None:
    from tuner.levers.outdated import up_to_date

    workspace = app.project.workspace
    with suppress(TunerError):  # A broken system is named by the commands that run it.
        system = workspace.versions.working(workspace.roots)
        if up_to_date(system, workspace.cases, workspace.settings.examples).hash != system.hash:
            text = "The system still holds examples or notes made from cases that have changed."
            app.err.line((f"{text} The next `tuner start` brings them up to date.", "yellow"))


COMMANDS = [update, retire, note, purge, generate]
