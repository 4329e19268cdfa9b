from typing import Any

import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import FOLDER, VERSION
from tuner.report.shipping import show_export


@click.command("export")
@click.argument("version", metavar="[V]", type=VERSION, required=False)
@click.option(
    "--as",
    "form",
    type=click.Choice(["prompts", "adapter", "merged"]),
    help="What to write (default: the adapter if there is one, or else the prompts).",
)
@click.option("-o", "--out", type=FOLDER, help="A new or empty folder (default: such as v03-adapter).")
@click.option("--agent", metavar="NAME", help="Whose adapter and messages (default: the agent that cases go to).")
@click.option(
    "--dtype", type=click.Choice(["float32", "bfloat16", "float16"]), help="Of a merged model (default: float32)."
)
@pass_app
def command(app: App, version: str | None, **options: Any) -> None:
    """Write a version as prompt files, an adapter or a merged model.

    Without V, the latest version. Its README.md says what it was trained on and how it scored.

    \b
    Examples:
      tuner export prod
      tuner export v03 --as merged --out ~/models/router
    """
    app.show(app.project.export(version, **options), show_export)
