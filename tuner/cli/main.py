"""The `tuner` program: finds the commands, and turns errors into messages and exit codes."""

import atexit
import errno
import gc
import importlib
import os
import pkgutil
import sqlite3
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from tuner.cli import commands
from tuner.cli.app import App, print_json
from tuner.core.errors import InputError, StoppedError, TunerError, suggest
from tuner.report.terminal import printable
from tuner.storage.durable import TEMP_SUFFIX

SECTIONS = {
    "Set up": ("init", "dataset", "doctor", "schema"),
    "Tune": ("start", "status", "stop", "pause", "prove", "retry", "show", "propose"),
    "Measure": ("eval", "compare", "check", "experiment", "report", "run", "judge", "spend"),
    "Versions": ("log", "diff", "blame", "snapshot", "restore", "tag", "verify"),
    "Use": ("export", "serve"),
}
_DISK_HINTS = {
    errno.ENOSPC: "Free some space, then run the command again.",
    errno.EACCES: "Check who owns it, and its permissions.",
    errno.EROFS: "Move the project to a folder that can be written.",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in (names := self.list_commands(ctx)):
            command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
            return command
        if ctx.resilient_parsing:
            return None
        raise InputError(f"There is no command '{cmd_name}'.", suggest(cmd_name, names))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        found = {name: command for name in self.list_commands(ctx) if (command := self.get_command(ctx, name))}
        placed = {name for names in SECTIONS.values() for name in names}
        for title, names in {**SECTIONS, "More": [name for name in found if name not in placed]}.items():
            if rows := [(name.ljust(10), found[name].get_short_help_str(66)) for name in names if name in found]:
                with formatter.section(title):
                    formatter.write_dl(rows)


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="To begin:  tuner init my-project --example support",
)
@click.option("-C", "folder", metavar="DIR", type=Path, help="The project's folder (default: found upwards).")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON value.")
@click.version_option(package_name="tuner", prog_name="tuner")
@click.pass_context
def cli(ctx: click.Context, folder: Path | None, as_json: bool) -> None:
    """Improve an LLM system against your cases, and keep every change as a version."""
    ctx.ensure_object(App).adopt(folder, as_json)


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # The process is tuner's own, and its last collection would only walk every loaded module.
        atexit.register(gc.freeze)
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    # torch's threads spin while they wait, which makes them many times slower as soon as anything else runs.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    app = App()
    try:
        code = cli.main(arguments, prog_name="tuner", standalone_mode=False, obj=app)
        sys.stdout.flush()
        return code if isinstance(code, int) else 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (TunerError, click.ClickException, click.Abort, KeyboardInterrupt, OSError, sqlite3.Error) as error:
        if os.environ.get("TUNER_DEBUG"):
            raise
        return _fail(_as_tuner_error(error), "--json" in arguments and not app.shown)
    finally:
        app.close()


def _as_tuner_error(error: BaseException) -> TunerError:
    if isinstance(error, TunerError):
        return error
    if isinstance(error, click.ClickException):
        context = getattr(error, "ctx", None)
        return InputError(error.format_message(), f"See `{context.command_path if context else 'tuner'} --help`.")
    if isinstance(error, OSError):
        name = str(error.filename2 or error.filename or "")
        where = name and f"{Path(name).parent if name.endswith(TEMP_SUFFIX) else name}: "
        hint = _DISK_HINTS.get(error.errno or 0, "Mend that, then run the command again.")
        return TunerError(f"{where}{error.strerror or error}.", hint)
    if isinstance(error, sqlite3.Error):
        return TunerError(
            f"A database under .tuner/ cannot be used: {error}.",
            "Check the disk and its permissions. If the file is damaged, move .tuner/ away: versions and cases stay.",
        )
    return StoppedError("Interrupted.")


def _fail(error: TunerError, as_json: bool) -> int:
    label = "" if isinstance(error, StoppedError) else click.style("Error: ", fg="red", bold=True)
    click.echo(label + printable(f"{error.message}\n{error.hint}".strip()), err=True)
    if as_json:
        print_json({"error": error.message, "hint": error.hint})
    return error.exit_code
