"""The commands that take a version out of the project."""

import os
import sys
import time
from contextlib import redirect_stdout
from typing import Any

import click

from tuner.cli.app import App, on_signals, pass_app
from tuner.cli.kinds import FOLDER, VERSION
from tuner.core.errors import StoppedError
from tuner.core.text import count
from tuner.report.versions import show_export, show_serving


@click.command("export")
@click.argument("version", metavar="[V]", type=VERSION, required=False)
@click.option(
    "--as",
    "form",
    type=click.Choice(["prompts", "adapter", "merged"]),
    help="What to write. The default is the adapter if there is one, or else the prompts. A trained encoder is merged.",
)
@click.option("-o", "--out", type=FOLDER, help="A new or empty folder (default: a name like v03-adapter).")
@click.option("--agent", metavar="NAME", help="Which agent to export (default: the one that cases go to).")
@click.option(
    "--dtype",
    type=click.Choice(["float32", "bfloat16", "float16"]),
    help="A merged model's data type (default: float32).",
)
@pass_app
def export(app: App, version: str | None, **options: Any) -> None:
    """Export a version as prompt files, an adapter or a merged model.

    Without V, it exports the latest version. The folder includes a README.md that says what the version was trained on
    and how it scored.

    \b
    Examples:
      tuner export prod
      tuner export v03 --as merged --out ~/models/router
    """
    app.show(app.project.export(version, **options), show_export)


@click.command("serve")
@click.argument("version", metavar="[V]", type=VERSION, required=False)
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", default=8000, help="The port (default: 8000). 0 picks any."
)
@click.option("--api-key-env", metavar="NAME", help="Require the API key that this environment variable holds.")
@pass_app
def serve(app: App, version: str | None, port: int, api_key_env: str | None) -> None:
    """Serve a version as a local OpenAI-compatible API.

    Without V, it serves the latest version. It listens only on this machine. Requests aren't stored, and the project's
    budget doesn't apply to them.

    \b
    Examples:
      tuner serve prod --port 8080
    """
    # What a user's tool prints must not land in the JSON.
    with redirect_stdout(sys.stderr):
        server = app.project.serve(version, port=port, api_key_env=api_key_env)
    received: list[int] = []

    def receive(number: int, frame: object) -> None:
        if received:
            os._exit(StoppedError.exit_code)
        received.append(number)

    with on_signals(receive):
        app.show({"version": server.tuned.version, "hash": server.tuned.hash, "url": server.url}, show_serving)
        sys.stdout.flush()
        with redirect_stdout(sys.stderr), server:
            while not received:
                time.sleep(0.1)
            app.err.line("Answering the requests under way. Ctrl-C again ends them.")
    usage = server.tuned.usage
    app.err.line(f"Stopped after {count(usage.calls, 'model call')} and {count(usage.tokens, 'token')}.")
