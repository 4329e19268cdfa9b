"""Commands that list, show and check cases without changing them."""

import math
import re
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tuner.cli.app import App, pass_app
from tuner.cli.commands.dataset.shared import filters, parse_pairs
from tuner.cli.kinds import FILE
from tuner.core.errors import InputError

if TYPE_CHECKING:
    from tuner.dataset.queries import Filter

_SCREENFUL = 50
_LIMIT = click.option(
    "--limit",
    type=click.IntRange(0),
    metavar="N",
    help=f"Show at most N, or all with 0 (default: {_SCREENFUL}, or all with --json).",
)
_USUAL_LOSS = 0.05


def _limit(app: App, limit: int | None) -> int | None:
    return (None if app.as_json else _SCREENFUL) if limit is None else limit or None


@click.command("list")
@filters
@_LIMIT
@pass_app
def list_cases(app: App, wanted: "Filter", limit: int | None) -> None:
    """List the cases, or those that match the filters.

    \b
    Examples:
      tuner dataset list --split train --text refund
    """
    from tuner.dataset.exporting import record
    from tuner.dataset.queries import first
    from tuner.report import dataset as views

    cases, total = first(app.project.dataset, wanted, _limit(app, limit))
    app.show([record(case) for case in cases], lambda out, _: views.listing(out, cases, total))


@click.command()
@click.argument("name", metavar="ID[@REV]")
@pass_app
def show(app: App, name: str) -> None:
    """Show a case, or an earlier revision of it.

    \b
    Examples:
      tuner dataset show refund-07
      tuner dataset show refund-07@1
    """
    from tuner.dataset.exporting import record
    from tuner.report import dataset as views

    store = app.project.dataset
    named = None if store.read(lambda index: index.find(name)) else re.fullmatch(r"(.+)@([0-9]{1,9})", name)
    case = store.get(named[1], int(named[2])) if named else store.get(name)
    notes, latest = store.notes(case.id), store.stored(case.id).rev
    result = record(case) | {"gradable": case.gradable, "notes": notes}
    app.show(result, lambda out, _: views.case(out, case, latest, notes))


@click.command()
@click.argument("id", required=False)
@_LIMIT
@pass_app
def log(app: App, id: str | None, limit: int | None) -> None:
    """Show the history of changes to one case, or to all.

    \b
    Examples:
      tuner dataset log refund-07
    """
    from tuner.dataset import editing
    from tuner.report import dataset as views

    store = app.project.dataset
    app.show(list(deque(editing.log(store, id and store.stored(id).id), _limit(app, limit))), views.log)


@click.command()
@pass_app
def stats(app: App) -> None:
    """Count the cases by class and split.

    \b
    Examples:
      tuner dataset stats
    """
    from tuner.dataset import queries
    from tuner.report import dataset as views

    app.show(queries.stats(app.project.dataset), views.stats)


@click.command()
@click.argument("size", type=click.IntRange(1), default=10)
@click.option("--seed", type=int, default=0, metavar="N", help="Change this to get a different sample.")
@click.option("--weight", "weights", metavar="CLASS=N", multiple=True, help="Take this class N times as often.")
@click.option("--proportional", is_flag=True, help="Sample the classes in proportion to their sizes.")
@filters
@pass_app
def sample(app: App, wanted: "Filter", size: int, seed: int, weights: tuple[str, ...], proportional: bool) -> None:
    """Draw a repeatable random sample of cases.

    SIZE defaults to 10. The classes take turns, so small ones show up too.

    \b
    Examples:
      tuner dataset sample 20 --split train --weight billing=3 --seed 1
    """
    from tuner.dataset import queries
    from tuner.dataset.exporting import record
    from tuner.report import dataset as views

    scales = {name: _weight(name, text) for name, text in parse_pairs("--weight", weights, last=True).items()}
    cases = queries.sample(app.project.dataset, wanted, size, seed, scales, by_size=proportional)
    app.show([record(case) for case in cases], lambda out, _: views.listing(out, cases, len(cases)))


def _weight(name: str, text: str) -> float:
    try:
        if 0 <= (weight := float(text)) < math.inf:
            return weight
    except ValueError:
        pass
    raise InputError(f"The weight of '{name}' is '{text}'.", "Give a number from 0 up.")


@click.command()
@click.option("--forget", type=FILE, help="Keep this file's cases, and stop comparing them with it.")
@pass_app
def drift(app: App, forget: Path | None) -> None:
    """Check whether the imported files have changed since.

    \b
    Examples:
      tuner dataset drift
      tuner dataset drift --forget tickets.csv
    """
    from tuner.dataset import drift as drifting
    from tuner.report import review as views

    if forget:
        name = drifting.forget(app.project.dataset, forget)
        app.show({"forgotten": name}, lambda out, _: out.line(f"{name} is no longer compared with its cases."))
    else:
        app.show(drifting.drift(app.project.dataset), views.drift)


@click.command()
@click.option(
    "--near",
    type=click.FloatRange(0.3, 1),
    default=0.8,
    show_default=True,
    help="How similar two inputs must be to count as near-duplicates (Jaccard similarity of their words).",
)
@pass_app
def check(app: App, near: float) -> None:
    """Find leaks, contradictions and splits that are too small.

    \b
    Examples:
      tuner dataset check
    """
    from tuner.dataset.audit import audit
    from tuner.evaluation.proof import smallest_gain
    from tuner.report import review as views

    found = audit(app.project.dataset, near)
    best, usual = (smallest_gain(found.provable_on, lost) for lost in (0, _USUAL_LOSS))
    result = found.model_dump(mode="json") | {"smallest_gain": best, "smallest_gain_with_losses": usual}
    app.show(result, lambda out, _: views.audit(out, found, best, usual, _USUAL_LOSS))


@click.command()
@click.option(
    "--split",
    type=click.Choice(["train", "dev", "test", "all"]),
    default="train",
    help="Which cases to check (default: train).",
)
@click.option(
    "--limit",
    type=click.IntRange(0),
    metavar="N",
    help="Show at most N, or all with 0 (default: 30, or all with --json).",
)
@pass_app
def suspects(app: App, split: str, limit: int | None) -> None:
    """List the cases whose label is probably wrong.

    \b
    Examples:
      tuner dataset suspects --limit 20
    """
    from tuner.dataset import suspects as finding
    from tuner.report import review as views

    # Held-out cases are judged beside the train cases, which are most of the evidence.
    cases = app.project.dataset.cases("train" if split == "train" else None)
    asked = {case.id for case in cases if split in ("all", case.split)}
    found = [suspect for suspect in finding.suspects(cases) if suspect.id in asked]
    limit = (None if app.as_json else 30) if limit is None else limit or None
    app.show(found[:limit], lambda out, shown: views.suspects(out, shown, len(found)))


COMMANDS = [list_cases, show, stats, sample, log]
REVIEW_COMMANDS = [drift, check, suspects]
