from functools import partial

import click

from tuner.cli.app import App, pass_app
from tuner.report.story import show_story


@click.command("show")
@click.argument("case")
@click.option("--full", is_flag=True, help="Show whole messages, the prompt and examples included.")
@pass_app
def command(app: App, case: str, full: bool) -> None:
    """Show a case's rounds and tries.

    \b
    tuner show msg-017 --full
    """
    app.show(app.project.show(case), partial(show_story, full=full))
