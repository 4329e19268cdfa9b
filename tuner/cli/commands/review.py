"""`tuner review`."""

import sys
import threading
import time

import click

from tuner.cli.app import App, on_signals, pass_app


@click.command("review")
@click.option("--rater", metavar="NAME", help="Who is rating (default: git's user.name).")
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="The port (default: 8642 if free). 0 picks any."
)
@click.option("--no-open", is_flag=True, help="Print the address without opening a browser.")
@pass_app
def review(app: App, rater: str | None, port: int | None, no_open: bool) -> None:
    """Rate replies and correct cases in your browser.

    The page is served from your own machine. Each action is saved in dataset/ right away, and you can undo it. You can
    review while a run is active. Press ? in the page to see the keyboard shortcuts.

    \b
    Examples:
      tuner review
      tuner review --rater support-lead --no-open
    """
    import webbrowser

    from tuner.report.app import ReviewApp

    received: list[int] = []
    with on_signals(lambda number, _: received.append(number)), ReviewApp(app.project, port=port, rater=rater) as page:
        sentence = f"Rating as {page.rater}, until Ctrl-C. Open this address:"
        app.show({"url": page.url, "rater": page.rater}, lambda out, _: out.line(f"{sentence}\n", (page.url, "bold")))
        sys.stdout.flush()
        if not (no_open or app.as_json):  # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[page.url], daemon=True).start()
        while not received:
            time.sleep(0.1)
