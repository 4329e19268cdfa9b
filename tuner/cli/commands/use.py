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
    help="What to write (default: the adapter if there is one, or else the prompts; a trained encoder is merged).",
)
@click.option("-o", "--out", type=FOLDER, help="A new or empty folder (default: such as v03-adapter).")
@click.option("--agent", metavar="NAME", help="Whose adapter and messages (default: the agent that cases go to).")
@click.option(
    "--dtype", type=click.Choice(["float32", "bfloat16", "float16"]), help="Of a merged model (default: float32)."
)
@pass_app
def export(app: App, version: str | None, **options: Any) -> None:
    """Write a version as prompt files, an adapter or a merged model.

    Without V, the latest version. Its README.md says what it was trained on and how it scored.

    \b
    Examples:
      tuner export prod
      tuner export v03 --as merged --out ~/models/router
    """
    app.show(app.project.export(version, **options), show_export)


@click.command("serve")
@click.argument("version", metavar="[V]", type=VERSION, required=False)
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", default=8000, help="Default: 8000. 0 is any.")
@click.option("--api-key-env", metavar="NAME", help="Answer only requests whose API key is that variable's value.")
@pass_app
def serve(app: App, version: str | None, port: int, api_key_env: str | None) -> None:
    """Offer a version as an OpenAI-compatible endpoint on loopback.

    Without V, the latest version. Requests are not stored, and the project's budget does not limit them.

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


COMMANDS = (export, serve)
