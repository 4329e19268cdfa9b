"""`tuner schema`."""

import click

from tuner.cli.app import App, pass_app, print_json


@click.command("schema")
@click.argument("file", type=click.Choice(["agents", "tuner", "experiment"]))
@pass_app
def command(app: App, file: str) -> None:
    """Print the JSON Schema of a config file, for an editor.

    \b
    With the YAML language server, save it and begin agents.yaml with:
      # yaml-language-server: $schema=agents.schema.json

    \b
    Examples:
      tuner schema agents > agents.schema.json
    """
    from tuner.core.config.schema import agents_schema, settings_schema
    from tuner.experiments.spec import experiment_schema
    from tuner.graders.grading import grader_types

    schemas = {"agents": agents_schema, "experiment": experiment_schema}
    print_json(settings_schema(grader_types()) if file == "tuner" else schemas[file]())
