"""`tuner schema`."""

import click

from tuner.cli.app import App, pass_app, print_json


@click.command("schema")
@click.argument("file", type=click.Choice(["agents", "tuner"]))
@pass_app
def command(app: App, file: str) -> None:
    """Print the JSON Schema of agents.yaml or tuner.yaml.

    \b
    For an editor with the YAML language server:
      tuner schema agents > agents.schema.json
    and begin agents.yaml with:
      # yaml-language-server: $schema=agents.schema.json
    """
    from tuner.core.config.schema import agents_schema, settings_schema
    from tuner.graders.grading import grader_types

    print_json(agents_schema() if file == "agents" else settings_schema(grader_types()))
