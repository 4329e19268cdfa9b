import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import VERSION
from tuner.core.errors import StoppedError
from tuner.core.text import count
from tuner.report.shipping import show_serving


@click.command("serve")
@click.argument("version", metavar="[V]", type=VERSION, required=False)
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", default=8000, help="Default: 8000. 0 is any.")
@click.option("--api-key-env", metavar="NAME", help="Answer only requests whose API key is that variable's value.")
@pass_app
def command(app: App, version: str | None, port: int, api_key_env: str | None) -> None:
    """Offer a version as an OpenAI-compatible endpoint on loopback.

    Without V, the latest version. Requests are not stored, and the project's budget does not limit them.

    \b
    Examples:
      tuner serve prod --port 8080
    """
    # What a user's tool prints must not land in the JSON.
    with redirect_stdout(sys.stderr):
        server = app.project.serve(version, port=port, api_key_env=api_key_env)
    with _signals() as received:
        app.show({"version": server.tuned.version, "hash": server.tuned.hash, "url": server.url}, show_serving)
        sys.stdout.flush()
        with redirect_stdout(sys.stderr), server:
            while not received:
                time.sleep(0.1)
            app.err.line("Answering the requests under way. Ctrl-C again ends them.")
    usage = server.tuned.usage
    app.err.line(f"Stopped after {count(usage.calls, 'model call')} and {count(usage.tokens, 'token')}.")


@contextmanager
def _signals() -> Iterator[list[int]]:
    received: list[int] = []

    def receive(number: int, frame: object) -> None:
        if received:
            os._exit(StoppedError.exit_code)
        received.append(number)

    before = {number: signal.signal(number, receive) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
