"""The commands that run, watch and steer the loop."""

from __future__ import annotations

import re
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import LEVER, VERSION
from tuner.cli.options import (
    limit_options,
    margin_option,
    placing_options,
    workers_option,
)
from tuner.core.errors import InputError, StoppedError
from tuner.report.comparing import show_proof
from tuner.report.money import show_estimate
from tuner.report.runs import show_retry_plan, show_summary
from tuner.report.status import follow, show_status
from tuner.report.story import show_candidate, show_case
from tuner.report.terminal import Terminal

if TYPE_CHECKING:
    from tuner.project.retry import RetryPlan


_wait_option = click.option(
    "--wait",
    type=click.FloatRange(0),
    default=60,
    metavar="SECONDS",
    help="How long to wait for the run (default: 60).",
)


@click.command("start")
@click.option(
    "--lever",
    "levers",
    type=LEVER,
    metavar="NAME",
    multiple=True,
    help="Make only this kind of change: prose, examples, memory, weights or your own file.py:Class. Can be repeated.",
)
@placing_options
@click.option(
    "--class", "classes", metavar="C", multiple=True, help="Run only this class's train cases. Can be repeated."
)
@click.option("--id", "ids", metavar="GLOB", multiple=True, help="Run only these train cases. Can be repeated.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Use only a sample of N train cases.")
@click.option("--seed", type=int, metavar="N", help="The random seed. A resumed run keeps its own.")
@click.option(
    "--continuous/--finish",
    default=None,
    help="Keep learning as new cases are added, or end such a run with its proof.",
)
@click.option(
    "--baseline", type=VERSION, metavar="V", help="Compare the result with this version instead of the run's first."
)
@click.option(
    "--goal",
    type=click.Choice(["score", "cost", "latency"]),
    help="With cost or latency, look for the cheapest or fastest system that scores within the margin (default: 2%).",
)
@click.option(
    "--models",
    metavar="A,B",
    multiple=True,
    help="The models to try for that goal, such as openai/gpt-4.1-mini (default: the others in agents.yaml).",
)
@margin_option
@click.option("--commit/--no-commit", default=None, help="Make a git commit for each kept version.")
@click.option(
    "--approve/--no-approve",
    default=None,
    help="Wait for a person to approve each change. This also applies to later runs, until --no-approve.",
)
@click.option("--dry-run", is_flag=True, help="Estimate the calls, tokens and cost without calling a model.")
@limit_options
@click.option("--tries", type=click.IntRange(1), metavar="N", help="The most steps that a lever may spend on one case.")
@click.option(
    "--apply-at", type=click.IntRange(1), metavar="N", help="How many misses to collect before rewriting the prompt."
)
@click.option(
    "--recheck", type=click.IntRange(0), metavar="N", help="How many passing cases to recheck for each new prompt."
)
@click.option(
    "--mem-tries",
    type=click.IntRange(1),
    metavar="N",
    help="How many attempts the memory lever makes at each missed case.",
)
@click.option(
    "--merge-every",
    type=click.IntRange(1),
    metavar="N",
    help="How many cases the memory lever runs between merges of notes.",
)
@click.option("--force", is_flag=True, help="Start even if the imported files have changed since.")
@click.option("--unblock", is_flag=True, help="Resume a run that crashed three times at the same point.")
@click.option("--webhook", metavar="URL", help="Send the run's progress and heartbeats to this URL.")
@click.option(
    "--events",
    type=click.Path(allow_dash=True),
    metavar="FILE",
    help="Append the run's events to this file as JSON lines. Use - for stdout.",
)
@pass_app
def start(app: App, dry_run: bool, **options: Any) -> int:
    """Tune the system, or resume an interrupted run.

    tuner runs your train cases and proposes changes that could fix the misses. It keeps a change as a new version only
    if it does better on the validation (dev) cases. At the end, it compares the first and last versions on the test
    cases. That comparison is called the proof.

    You can press Ctrl-C at any time, and `tuner start` picks up where it left off. The --max limits include the proof,
    and tuner holds back enough to pay for it.

    \b
    Examples:
      tuner start --dry-run
      tuner start --lever examples -N 16 --max-cost 5 --max-time 20m
      tuner start --baseline v01 --margin 1%
      tuner start --goal cost --models openai/gpt-4.1-mini,openai/gpt-4.1-nano --margin 2%
      tuner start --cluster tcp://127.0.0.1:8786
    """
    from tuner.cli.asking import asking

    if dry_run:
        app.show(app.project.estimate(**options), show_estimate)
        return 0
    if options["events"] == "-":
        if app.as_json:
            raise InputError("--json and `--events -` would both write to stdout.", "Give --events a file.")
        options["events"], app.out = sys.stdout, app.err
    with app.watching(), app.refreshing(), asking(app):
        summary = app.project.start(**options)
    if summary.message:
        app.err.line((summary.message, "yellow"))
    app.show(summary, show_summary)
    if summary.ending == "stopped":
        return StoppedError.exit_code
    return int(summary.ending in ("unfinished", "blocked") or bool(summary.failed))


@click.command("status")
@click.option("--watch", is_flag=True, help="Follow the run until it ends. With --json, print a line for each change.")
@pass_app
def status(app: App, watch: bool) -> int:
    """Show the current version, the cases and the state of the run.

    With --watch, it exits with 1 if the run has died or is blocked.

    \b
    Examples:
      tuner status --json
      tuner status --watch
    """
    if not watch:
        app.show(app.project.status(), show_status)
        return 0
    last = None
    if app.as_json:
        for last in app.project.watch():
            app.shown = True
            click.echo(last.model_dump_json())
    else:
        last = follow(app.out, app.project.watch())
    return int(last is not None and last.state in ("dead", "blocked"))


@click.command("stop")
@_wait_option
@pass_app
def stop(app: App, wait: float) -> None:
    """Stop the run, from another terminal.

    Calls that are under way are finished and saved first. `tuner start` resumes the run.

    \b
    Examples:
      tuner stop
    """
    asked = app.project.stop(wait=wait)
    running = app.project.workspace.running
    text = "Stopped. To resume, run the same command again." if asked else "No run is going on."
    if running:
        text = "Asked the run to stop; it is finishing its calls in flight. `tuner stop` again ends it if it stalls."
    app.show({"asked": asked, "running": running}, lambda terminal, _: terminal.line(text))


@click.command("pause")
@_wait_option
@pass_app
def pause(app: App, wait: float) -> None:
    """Pause the run at its next checkpoint.

    `tuner start` resumes it.

    \b
    Examples:
      tuner pause
    """
    asked, running = app.project.pause(wait=wait), app.project.workspace.running
    text = "Paused. To resume, run the same command again." if asked else "No run is going on."
    text = "Asked the run to pause; it will at its next checkpoint." if running else text
    app.show({"asked": asked, "running": running}, lambda terminal, _: terminal.line(text))


@click.command("prove")
@workers_option
@limit_options
@pass_app
def prove(app: App, **options: Any) -> None:
    """Measure a continuous run's gain so far on the test cases.

    If the run is active, it does this when its current step ends, within its own limits. Each further proof on the same
    test cases needs stronger evidence.

    \b
    Examples:
      tuner prove
    """
    with app.watching(), app.refreshing():
        proof = app.project.prove(**options)
    app.show(proof, lambda terminal, shown: show_proof(terminal, shown.model_dump()))


@click.command("retry")
@click.argument("ids", metavar="[ID or GLOB]...", nargs=-1)
@click.option("--difficult", is_flag=True, help="Retry every difficult case.")
@click.option("--class", "classes", metavar="C", multiple=True, help="Retry only this class. Can be repeated.")
@click.option("--yes", "-y", is_flag=True, help="Don't ask for confirmation.")
@pass_app
def retry(app: App, ids: tuple[str, ...], difficult: bool, classes: tuple[str, ...], yes: bool) -> None:
    """Give the cases that still miss another round of tuning.

    A case is marked difficult when tuning couldn't fix it. This reopens such cases, and the next `tuner start` works on
    them again with fresh replies and new seeds.

    \b
    Examples:
      tuner retry --difficult
      tuner retry 'refund-*' --class billing --yes
    """

    def confirm(plan: RetryPlan) -> bool:
        if not yes:
            show_retry_plan(app.err, plan)
        return yes or app.confirm("Open another round?")

    def view(terminal: Terminal, plan: RetryPlan) -> None:
        if yes or not plan.take:
            show_retry_plan(terminal, plan)
        if plan.take:
            opened = f"The next round starts on {plan.version}; `tuner start` runs it."
            terminal.line(opened if plan.version else "Nothing was changed.")

    app.show(app.project.retry(*ids, difficult=difficult, classes=classes, confirm=confirm), view)


@click.command("show")
@click.argument("name", metavar="CASE|CANDIDATE")
@click.option("--full", is_flag=True, help="Show whole messages, including the prompt and examples.")
@pass_app
def show(app: App, name: str, full: bool) -> None:
    """Explain what happened to a case or a candidate.

    For a case, you see the replies, their scores, the analyst's notes and the edits that followed. For a candidate (a
    proposed change, such as c12), you see the edit and why it was kept or rejected.

    \b
    Examples:
      tuner show msg-017 --full
      tuner show c12
    """
    from tuner.project.show import CandidateStory

    try:
        told = app.project.show(name)
    except InputError as error:
        if not re.fullmatch(r"v\d+", name, re.IGNORECASE):
            raise
        hint = f"For a version, `tuner log` says what made it, and `tuner diff A {name}` what changed since A."
        raise InputError(error.message, hint) from None
    if isinstance(told, CandidateStory):
        app.show(told, partial(show_candidate, full=full))
    else:
        app.show(told, partial(show_case, full=full))


@click.command("propose")
@click.argument("edit", type=click.Path(allow_dash=True, path_type=Path))
@click.option("-m", "--message", default="", metavar="TEXT", help="What the edit does, for the log.")
@click.option("--id", "ids", metavar="GLOB", multiple=True, help="Train cases that it must fix. Can be repeated.")
@workers_option
@limit_options
@pass_app
def propose(app: App, edit: Path, **options: Any) -> None:
    """Test an edit of your own, and keep it only if it helps.

    EDIT is a patch file, - for a patch on standard input, or a folder laid out like the project. It is checked like any
    change that tuner proposes. The exit code is 0 whether or not it is kept.

    \b
    Examples:
      tuner propose refunds.patch -m "Refunds go to billing"
      tuner propose ../draft --id "refund-*" --max-calls 500
    """
    with app.watching(), app.refreshing():
        story = app.project.propose(edit, **options)
    app.show(story, show_candidate)
