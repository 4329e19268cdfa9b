from pathlib import Path
from typing import TYPE_CHECKING

import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import FILE
from tuner.core.text import count
from tuner.report.terminal import Terminal

if TYPE_CHECKING:
    from tuner.report.page import Written


@click.command("report")
@click.option("--out", "-o", type=FILE, help="Where to write it (default: .tuner/report.html).")
@click.option("--open", "opens", is_flag=True, help="Open it in a browser.")
@click.option("--watch", is_flag=True, help="Go on rewriting it until the run that is going on ends.")
@pass_app
def command(app: App, out: Path | None, opens: bool, watch: bool) -> None:
    """Write one HTML file with the scores, changes and cases.

    Once .tuner/report.html exists, every run keeps it up to date, and the open page follows.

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
    app.show(written, _show)


def _show(terminal: Terminal, written: "Written") -> None:
    size = f"{written['bytes'] / 1e6:.1f} MB" if written["bytes"] >= 1e6 else f"{written['bytes'] / 1e3:.0f} kB"
    terminal.line("Wrote ", (written["path"], "bold"))
    holds = f"{count(written['versions'], 'version')}, {count(written['cases'], 'case')}, {size}."
    terminal.line((holds + (" Runs keep it up to date." if written["refreshed"] else ""), "dim"))
    if written["left_out"]:
        terminal.line((f"The table leaves out {count(written['left_out'], 'more case')}; no score does.", "yellow"))
