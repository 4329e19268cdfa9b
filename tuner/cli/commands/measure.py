"""The commands that score, compare and report."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import FILE, VERSION
from tuner.cli.options import (
    limit_options,
    pairing_options,
    placing_options,
    split_option,
)
from tuner.core.errors import InputError, TunerError
from tuner.core.text import count, decode_strictly
from tuner.report.checking import show_check
from tuner.report.comparing import show_comparison
from tuner.report.experiment import show_experiment, show_preview
from tuner.report.models import show_steps
from tuner.report.money import show_spending
from tuner.report.runs import show_evaluation
from tuner.report.terminal import Terminal
from tuner.storage import durable

if TYPE_CHECKING:
    from tuner.report.page import Written

_FILE = click.Path(dir_okay=False, writable=True, allow_dash=True, path_type=Path)
_STDOUT = (Path("-"), Path("/dev/stdout"))


@click.command("eval")
@click.argument("version", type=VERSION, metavar="[V]", required=False)
@split_option
@placing_options
@click.option("--fresh", is_flag=True, help="Ask the model again instead of using cached replies.")
@limit_options
@pass_app
def evaluate(app: App, version: str | None, **options: Any) -> int:
    """Score the system on your cases.

    V is a version or a candidate. Without it, your current files are scored.

    \b
    Examples:
      tuner eval
      tuner eval v01 --split train -N 16
    """
    with app.watching():
        result = app.project.eval(version, **options)
    app.show(result, show_evaluation)
    return int(result.errors > 0)


@click.command("compare")
@click.argument("a", type=VERSION)
@click.argument("b", type=VERSION, required=False)
@pairing_options
@click.option("--full", is_flag=True, help="List every class, field, confusion and case.")
@limit_options
@pass_app
def compare(app: App, a: str, b: str | None, full: bool, **options: Any) -> int:
    """Compare two versions, case by case.

    Without B, version A is compared with your current files. On cases that tuning hasn't used, the result counts as a
    proof. Each further proof on the same cases needs stronger evidence.

    \b
    Examples:
      tuner compare v01 v04
      tuner compare api small --split test --margin 1%
    """
    with app.watching():
        result = app.project.compare(a, b, **options)
    app.show(result, partial(show_comparison, full=full))
    return int(bool(result.unresolved))


@click.command("check")
@click.option(
    "--against",
    type=VERSION,
    metavar="V",
    required=True,
    help="The baseline: a version, a tag, or a git ref such as origin/main.",
)
@click.option(
    "--pin",
    "pins",
    metavar="GLOB",
    multiple=True,
    help="Cases that must not break, in addition to those tagged `pinned`.",
)
@click.option(
    "--fail-on-unsure",
    is_flag=True,
    help="Exit with 1 unless the cases rule out a drop as big as the margin (default: 5%).",
)
@click.option("--markdown", type=_FILE, metavar="FILE", help="Write a summary in Markdown. Use - for stdout.")
@click.option("--junit", type=_FILE, metavar="FILE", help="Write the result as JUnit XML. Use - for stdout.")
@pairing_options
@limit_options
@pass_app
def check(app: App, against: str, markdown: Path | None, junit: Path | None, **options: Any) -> int:
    """Fail a CI job if the system got worse.

    This compares your current files with a baseline. It exits with 4 if they are worse or break a pinned case, and with
    1 if a result is missing.

    \b
    Examples:
      tuner check --against prod
      tuner check --against origin/main --markdown summary.md --junit tuner.xml
    """
    from tuner.report import ci

    printed = sum(file in _STDOUT for file in (markdown, junit))
    if printed + app.as_json > 1:
        raise InputError("Only one of --json, --markdown and --junit can go to stdout.", "Give the other a file.")
    try:
        with app.watching():
            result = app.project.check(against, **options)
    except TunerError as error:  # Or CI would show the last run's files, or none.
        _write_output(markdown, ci.markdown_of_error(error))
        _write_output(junit, ci.junit_of_error(error))
        raise
    if not printed:
        app.show(result, show_check)
    _write_output(markdown, ci.markdown(result))
    _write_output(junit, ci.junit(result))
    return result.exit_code


def _write_output(file: Path | None, text: str) -> None:
    if file in _STDOUT:
        click.echo(text, nl=False)
    elif file and file.exists() and not file.is_file():  # A pipe or a device must not be replaced.
        file.write_bytes(text.encode())
    elif file:
        durable.write_atomic(file.resolve(), text.encode())


@click.command("experiment")
@click.argument("file", type=FILE)
@click.option("--dry-run", is_flag=True, help="Show the plan and its progress without calling a model.")
@click.option("--replan", is_flag=True, help="Make a new plan from the file and the project as they are now.")
@placing_options
@limit_options
@pass_app
def experiment(app: App, file: Path, dry_run: bool, replan: bool, **options: Any) -> None:
    """Compare ways of tuning over several seeds.

    FILE describes the experiment, and `tuner schema experiment` lists its keys. The plan and results go to
    experiments/, and your current files aren't changed. Run the command again to resume. `tuner init --example
    personas` comes with a sample file.

    \b
    Examples:
      tuner experiment spread.yaml --dry-run
      tuner experiment spread.yaml --cluster tcp://127.0.0.1:8786
    """
    if dry_run:
        app.show(app.project.preview_experiment(file, replan=replan), show_preview)
        return
    with app.watching():
        report = app.project.experiment(file, replan=replan, **options)
    app.show(report, show_experiment)


@click.command("report")
@click.option("--out", "-o", type=FILE, help="Where to write it (default: .tuner/report.html).")
@click.option("--open", "opens", is_flag=True, help="Open it in a browser.")
@click.option("--watch", is_flag=True, help="Keep updating it until the current run ends.")
@pass_app
def report(app: App, out: Path | None, opens: bool, watch: bool) -> None:
    """Write an HTML report of the scores, changes and cases.

    The report is a single file. Once .tuner/report.html exists, every run keeps it up to date, and an open page
    refreshes itself.

    \b
    Examples:
      tuner report --open
      tuner report --out for-the-team.html
    """
    from tuner.report.page import write_report
    from tuner.report.page.refresh import follow

    written = write_report(app.project, out, followed=watch)
    if opens:
        import webbrowser

        if not webbrowser.open(Path(written["path"]).as_uri()):
            app.err.line(("No browser was found to open it.", "yellow"))
    if watch:
        going_on = f"Refreshing {written['path']} until the run ends. Ctrl-C leaves the run alone."
        app.err.line(going_on if app.project.workspace.running else "No run is going on.")
        written = follow(app.project, out)
    app.show(written, _show_written)


def _show_written(terminal: Terminal, written: "Written") -> None:
    size = f"{written['bytes'] / 1e6:.1f} MB" if written["bytes"] >= 1e6 else f"{written['bytes'] / 1e3:.0f} kB"
    terminal.line("Wrote ", (written["path"], "bold"))
    holds = f"{count(written['versions'], 'version')}, {count(written['cases'], 'case')}, {size}."
    terminal.line((holds + (" Runs keep it up to date." if written["refreshed"] else ""), "dim"))
    if written["left_out"]:
        terminal.line((f"The table leaves out {count(written['left_out'], 'more case')}; no score does.", "yellow"))


@click.command("run")
@click.argument("text")
@click.option("--version", "-v", type=VERSION, help="A version or a candidate (default: your current files).")
@click.option("--var", "values", metavar="NAME=VALUE", multiple=True, help="Fill a {{placeholder}} in the prompt.")
@click.option("--fresh", is_flag=True, help="Ask the model again instead of using a cached reply.")
@pass_app
def run(app: App, text: str, version: str | None, values: tuple[str, ...], fresh: bool) -> None:
    """Send the system one input, and print its reply.

    Only the reply goes to stdout. Give - as TEXT to read the input from stdin.

    \b
    Examples:
      tuner run "Where is my parcel?"
      tuner run --version v01 - < message.txt
    """
    if bare := [value for value in values if "=" not in value]:
        raise InputError(f"--var {bare[0]} has no value.", "Write it as NAME=VALUE.")
    question = decode_strictly("stdin", sys.stdin.buffer.read()).strip() if text == "-" else text
    answer = app.project.run(question, version, vars=dict(value.split("=", 1) for value in values), fresh=fresh)
    show_steps(app.err, answer)
    app.show(answer, lambda terminal, _: terminal.line(answer.text) if sys.stdout.isatty() else print(answer.text))


@click.command("spend")
@click.option(
    "--by",
    type=click.Choice(["step", "stage", "model", "case"]),
    multiple=True,
    help="Break the total down by this (default: stage and model). Can be repeated.",
)
@click.option("--case", metavar="ID", help="Show only what this case cost.")
@pass_app
def spend(app: App, by: tuple[str, ...], case: str | None) -> None:
    """Show where your calls, tokens and money went.

    \b
    Examples:
      tuner spend
      tuner spend --by step --by stage
      tuner spend --case msg-017
    """
    app.show(app.project.spend(by or ("stage", "model"), case=case), show_spending)
