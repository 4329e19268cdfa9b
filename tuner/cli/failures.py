"""Turns errors that tuner did not raise itself into messages that name the cause and the next step."""

import sqlite3
import zlib
from contextlib import suppress
from pathlib import Path

import click

from tuner.cli.app import App
from tuner.core.errors import DamageError, InputError, StoppedError, TunerError
from tuner.core.layout import Layout
from tuner.storage import disk
from tuner.storage.durable import TEMP_SUFFIX

_TRIPPED = (sqlite3.Error, zlib.error, ValueError, LookupError, TypeError, AttributeError)


def explain(error: BaseException, app: App) -> TunerError | None:
    """Return the error as one for the user, or None for what can only be a bug, which keeps its traceback."""
    if isinstance(error, TunerError):
        return error
    if isinstance(error, click.Abort | KeyboardInterrupt):
        return StoppedError("Interrupted.")
    if isinstance(error, click.ClickException):
        context = getattr(error, "ctx", None)
        return InputError(error.format_message(), f"See `{context.command_path if context else 'tuner'} --help`.")
    if isinstance(error, OSError):
        name = str(error.filename2 or error.filename or "")
        where = name and f"{Path(name).parent if name.endswith(TEMP_SUFFIX) else name}: "
        hint = disk.HINTS.get(error.errno or 0, "Fix that, then run the command again.")
        return TunerError(f"{where}{error.strerror or error}.", hint)
    if isinstance(error, sqlite3.Error):
        return _of_database(error, app)
    return _damage(app) if isinstance(error, _TRIPPED) else None


def _of_database(error: sqlite3.Error, app: App) -> TunerError:
    from tuner.storage.database import is_unavailable

    said = f"A database under .tuner/ cannot be used: {str(error).partition(' with text ')[0]}."
    if not is_unavailable(error):
        return _damage(app) or DamageError(said)
    with suppress(TunerError, OSError):
        layout = Layout.find(app.folder)
        if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
            return disk.full(layout.root)
        if cause := disk.obstacle(layout.local, layout.state, layout.indexes):
            return cause
    return TunerError(said, "Check the disk and other programs that have it open, then run the command again.")


def _damage(app: App) -> TunerError | None:
    """Look for damage that would explain an error. Code that trips over a damaged row raises whatever it happens to."""
    if "project" in vars(app):
        from tuner.project.upkeep.verify import find_damage

        with suppress(TunerError, OSError, sqlite3.Error):
            if problems := find_damage(app.project.workspace):
                return DamageError(" ".join(problems))
    return None
