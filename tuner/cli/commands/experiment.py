from pathlib import Path
from typing import Any

import click

from tuner.cli.app import App, pass_app
from tuner.cli.kinds import FILE
from tuner.cli.limits import limit_options
from tuner.cli.placing import placing_options
from tuner.cli.watching import watching
from tuner.report.experiment import show_experiment, show_preview


@click.command("experiment")
@click.argument("file", type=FILE)
@click.option("--dry-run", is_flag=True, help="Show the plan and how far it is, and call no model.")
@click.option("--replan", is_flag=True, help="Freeze a new plan from the file and the project as they are now.")
@placing_options
@limit_options
@pass_app
def command(app: App, file: Path, dry_run: bool, replan: bool, **options: Any) -> None:
    """Run or resume a study of conditions by seeds by frames.

    The working system is left alone. The plan and the results go to experiments/, and `tuner schema experiment`
    describes the file. `tuner init --example personas` brings one.

    \b
    Examples:
      tuner experiment spread.yaml --dry-run
      tuner experiment spread.yaml --cluster tcp://127.0.0.1:8786
    """
    if dry_run:
        app.show(app.project.preview_experiment(file, replan=replan), show_preview)
        return
    with watching(app):
        report = app.project.experiment(file, replan=replan, **options)
    app.show(report, show_experiment)
