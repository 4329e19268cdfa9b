from pathlib import Path
from typing import Any

import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import VERSION
from tuner.cli.limits import limit_options
from tuner.cli.pairing import pairing_options
from tuner.cli.watching import watching
from tuner.core.errors import InputError, TunerError
from tuner.report.checking import show_check
from tuner.storage import durable

_FILE = click.Path(dir_okay=False, writable=True, allow_dash=True, path_type=Path)
_STDOUT = (Path("-"), Path("/dev/stdout"))


@click.command("check")
@click.option(
    "--against", type=VERSION, metavar="V", required=True, help="A version, a tag, or a git ref such as origin/main."
)
@click.option("--pin", "pins", metavar="GLOB", multiple=True, help="Pin these cases, beside those tagged `pinned`.")
@click.option("--fail-on-unsure", is_flag=True, help="Exit 1 unless a drop of the margin (5%) is ruled out.")
@click.option("--markdown", type=_FILE, metavar="FILE", help="Write a summary in Markdown; - is stdout.")
@click.option("--junit", type=_FILE, metavar="FILE", help="Write the result as JUnit XML; - is stdout.")
@pairing_options
@limit_options
@pass_app
def command(app: App, against: str, markdown: Path | None, junit: Path | None, **options: Any) -> int:
    """Fail if the working files are worse, for CI.

    Exits 4 if they are worse or lose a pinned case, and 1 if a result is missing.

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
        with watching(app):
            result = app.project.check(against, **options)
    except TunerError as error:  # Or CI would show the last run's files, or none.
        _write(markdown, ci.markdown_of_error(error))
        _write(junit, ci.junit_of_error(error))
        raise
    if not printed:
        app.show(result, show_check)
    _write(markdown, ci.markdown(result))
    _write(junit, ci.junit(result))
    return result.exit_code


def _write(file: Path | None, text: str) -> None:
    if file in _STDOUT:
        click.echo(text, nl=False)
    elif file and file.exists() and not file.is_file():  # A pipe or a device must not be replaced.
        file.write_bytes(text.encode())
    elif file:
        durable.write_atomic(file.resolve(), text.encode())
