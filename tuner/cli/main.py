"""The `tuner` program: runs a command, and turns errors into messages and exit codes."""

import atexit
import gc
import os
import select
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import click

from tuner.cli.app import App, print_json, silence_closed_pipe
from tuner.cli.commands import approve, audit, cascade, dataset, measure, modes, review, setup, tune, use, versions
from tuner.cli.kinds import FOLDER
from tuner.core.errors import InputError, StoppedError, TunerError, suggest
from tuner.report.terminal import printable

SECTIONS: dict[str, Sequence[click.Command]] = {
    "Set up": (setup.init, dataset.command, setup.doctor, setup.samples),
    "Tune": (tune.start, tune.status, tune.stop, tune.pause, tune.retry, tune.propose, tune.prove, cascade.cascade),
    "See what happened": (measure.report, tune.show, modes.modes, measure.spend),
    "Measure": (measure.evaluate, measure.compare, measure.check, measure.experiment),
    "Add human judgment": (review.review, approve.approve, approve.reject, audit.audit, audit.judge),
    "Manage versions": (versions.log, versions.diff, versions.blame, versions.snapshot, versions.restore, versions.tag),
    "Use the result": (measure.run, use.export, use.serve),
    "Maintain": (versions.verify, versions.gc, setup.schema, setup.completion),
}
ABOUT = """Improve an LLM system against your own cases, and keep every change as a version.

\b
New here? Start with a prompt and a CSV file of inputs and answers:
  tuner samples            # writes a sample of each
  tuner init --model gpt-4.1-mini --analyst gpt-5 --prompt prompt.txt
  tuner dataset add tickets.csv --input message --expected team
  tuner start --dry-run    # estimate the cost
  tuner start

\b
To tune an existing application, begin with this instead:
  tuner init --app main.py:answer --input "Where is my parcel?"

\b
To try it on a starter, with a small local model:
  tuner init demo --example support
  cd demo && tuner start
"""
EPILOG = """Run `tuner COMMAND --help` for options and examples. There, V stands for a version: v03, 3, a tag, or the
start of a hash.

Exit codes: 0 done, 1 could not finish, 2 bad usage or input, 3 locked, 4 worse (`check`), 130 interrupted."""

_ELSEWHERE = {
    "help": "--help",
    "version": "--version",
    **dict.fromkeys(("tune", "train", "optimize", "resume"), "start"),
    **dict.fromkeys(("add", "import"), "dataset add"),
    **dict.fromkeys(("undo", "revert", "rollback", "checkout"), "restore"),
    **dict.fromkeys(("history", "versions"), "log"),
    **dict.fromkeys(("commit", "save"), "snapshot"),
    **dict.fromkeys(("test", "evaluate"), "eval"),
    "cases": "dataset list",
    "new": "init",
}
"""What other tools call it."""


class _Commands(click.Group):
    """Lists the commands under headings, and suggests one for a name that is wrong."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands or ctx.resilient_parsing:
            return self.commands.get(cmd_name)
        meant = _ELSEWHERE.get(cmd_name)
        hint = f"Did you mean `tuner {meant}`?" if meant else suggest(cmd_name, self.list_commands(ctx))
        raise InputError(f"There is no command '{cmd_name}'.", hint)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{each.name:10}", each.get_short_help_str(66)) for each in commands])


@click.group(
    cls=_Commands,
    commands=[command for commands in SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    help=ABOUT,
    epilog=EPILOG,
)
@click.option("-C", "folder", type=FOLDER, help="The project's folder (default: this folder or one above).")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON value.")
@click.version_option(package_name="tuner", prog_name="tuner")
@click.pass_context
def cli(ctx: click.Context, folder: Path | None, as_json: bool) -> None:
    ctx.ensure_object(App).adopt(folder, as_json)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that the arguments name, by default the process's own, and return its exit code."""
    if arguments is None:  # The process is tuner's own.
        atexit.register(gc.freeze)  # Its last collection would only walk every loaded module.
        gc.set_threshold(20_000)
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    app, code = App(), None
    try:
        code = cli.main(arguments, prog_name="tuner", standalone_mode=False, obj=app)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except (BrokenPipeError, SystemExit) as error:
        if not silence_closed_pipe(error):
            raise
        code = 1 if _reader_left(sys.stderr) and not app.shown else code  # The work itself was cut short.
    except (Exception, KeyboardInterrupt) as error:
        from tuner.cli.failures import explain

        if os.environ.get("TUNER_DEBUG") or (known := explain(error, app)) is None:
            raise
        return _fail(known, "--json" in arguments and not app.shown)
    finally:
        app.close()
    return code if isinstance(code, int) else 0


def _reader_left(stream: TextIO) -> bool:
    if not hasattr(select, "poll"):
        return False
    (watch := select.poll()).register(stream, select.POLLERR)
    return bool(watch.poll(0))


def _fail(error: TunerError, as_json: bool) -> int:
    label = "" if isinstance(error, StoppedError) else click.style("Error: ", fg="red", bold=True)
    click.echo(label + printable(f"{error.message}\n{error.hint}".strip()), err=True)
    if as_json:
        print_json({"error": error.message, "hint": error.hint})
    return error.exit_code
