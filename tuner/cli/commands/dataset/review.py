"""Finding what is wrong with the cases."""

from pathlib import Path

import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import FILE

_USUAL_LOSS = 0.05


@click.command()
@click.option("--forget", type=FILE, help="Keep this file's cases, and stop comparing them with it.")
@pass_app
def drift(app: App, forget: Path | None) -> None:
    """Compare the cases with the files that they came from.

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
    help="The token Jaccard of a near-duplicate.",
)
@pass_app
def check(app: App, near: float) -> None:
    """Look for leaks, contradictions and splits that are too small.

    \b
    Examples:
      tuner dataset check
    """
    from tuner.dataset.audit import audit
    from tuner.evaluation.power import smallest_gain
    from tuner.report import review as views

    found = audit(app.project.dataset, near)
    best, usual = (smallest_gain(found.provable_on, lost) for lost in (0, _USUAL_LOSS))
    result = found.model_dump(mode="json") | {"smallest_gain": best, "smallest_gain_with_losses": usual}
    app.show(result, lambda out, _: views.audit(out, found, best, usual, _USUAL_LOSS))


@click.command()
@click.option("--split", type=click.Choice(["train", "dev", "test", "all"]), default="train", help="Default: train.")
@click.option(
    "--limit", type=click.IntRange(0), metavar="N", help="At most N; 0 for all.  [default: 30; all with --json]"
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


COMMANDS = [drift, check, suspects]
