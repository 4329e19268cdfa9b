"""The commands that set up a project and its tools."""

import shlex
from pathlib import Path
from typing import Any

import click

from tuner.cli.app import App, pass_app, print_json
from tuner.cli.kinds import FILE, FOLDER, PROVIDER, STARTER
from tuner.core.text import count
from tuner.report.attach import show_attachment
from tuner.report.models import show_checkup
from tuner.report.terminal import Terminal


@click.command("init")
@click.argument("folder", metavar="[DIR]", type=FOLDER, default=".")
@click.option("--app", "program", metavar="APP", help="Your application: FILE.py:FUNCTION, or a command in quotes.")
@click.option("--input", metavar="TEXT", multiple=True, help="A sample input for the application. Can be repeated.")
@click.option(
    "--example",
    type=STARTER,
    help="A starter project: support, support-lora, tools, code, coding, flaky, own-app or personas.",
)
@click.option(
    "--model",
    metavar="NAME",
    help="The model, such as openai/NAME, a name at --base-url, or a Hugging Face name or folder to run locally.",
)
@click.option("--base-url", metavar="URL", help="The address of an OpenAI-compatible API that serves the model.")
@click.option(
    "--provider", type=PROVIDER, help="A known provider to use instead of a URL, such as openai, openrouter or ollama."
)
@click.option(
    "--analyst",
    metavar="NAME",
    help="A strong model that reads the failures and rewrites the prompt. Name it like --model.",
)
@click.option("--prompt", type=FILE, help="A file with the system prompt to start from.")
@pass_app
def init(app: App, folder: Path, program: str | None, **source: Any) -> None:
    """Create a project from an application, a prompt or a starter.

    With --app, tuner runs your application once on --input, watches its model calls, and finds its prompts in your
    files. The application keeps calling its current provider unless you give --model.

    With --model and --prompt, tuner calls the model itself. With --example, you get a starter project that comes with
    cases.

    The starting point is saved as version v01. No file is overwritten, so you can run this in your application's own
    folder.

    \b
    Examples:
      tuner init --app main.py:answer --input "Where is my parcel?"
      tuner init demo --example support
      tuner init --model qwen3 --base-url http://localhost:11434/v1 --prompt prompt.txt
    """
    from tuner.models.providers import traits
    from tuner.project import Project

    app.folder = app.folder / folder
    with Project.init(app.folder, app=program, on_event=app.emit, **source) as project:
        status = project.status()
        routes = project.workspace.versions.working(project.workspace.roots).config.routes.values()
    guessed = source["model"] and not source["provider"]
    runs_here = guessed and any(traits(route.provider, project.root).trainable for route in routes)
    cases = sum(status.splits.values())
    result: dict[str, object] = {
        "path": str(project.root),
        "version": status.version,
        "hash": status.hash,
        "cases": cases,
    }
    result |= {"app": project.attachment.model_dump()} if project.attachment else {}

    def view(terminal: Terminal, _: object) -> None:
        if project.attachment:
            show_attachment(terminal, project.attachment)
        with_cases = f" with {count(cases, 'case')}" if cases else ""
        terminal.line(f"Created a project{with_cases} in {project.root}. Its first version is {status.version}.")
        if source["prompt"]:
            terminal.field("Prompt", "It is now in agents/main.md. That is the copy that tuner reads and edits.")
        if runs_here:
            terminal.field(
                "Model", f"{source['model']} will run on this machine, from a folder or the Hugging Face hub."
            )
            terminal.field("", ("If a server has it, name that under `providers:` in agents.yaml.", "dim"))
        if not (source["analyst"] or source["example"]):
            terminal.field("Analyst", "There is none yet. To have the prompt rewritten, set `analyst:` in tuner.yaml.")
        steps = [] if project.root == Path.cwd() else [f"cd {shlex.quote(str(app.folder))}"]
        last = "tuner experiment spread.yaml" if source["example"] == "personas" else "tuner start"
        for number, step in enumerate([*steps, *([] if cases else ["tuner dataset add FILE"]), last]):
            terminal.field("" if number else "Next", step)

    app.show(result, view)


@click.command("samples")
@click.argument("folder", metavar="[DIR]", type=FOLDER, default=".")
@pass_app
def samples(app: App, folder: Path) -> None:
    """Write the tutorial's sample tickets, prompt and application.

    The files are tickets.csv, prompt.txt and app.py. No file is overwritten.

    \b
    Examples:
      tuner samples helpdesk
    """
    from tuner.project.samples import SAMPLES, write_samples

    write_samples(folder := app.folder / folder)

    def view(terminal: Terminal, _: object) -> None:
        terminal.line(f"Wrote the samples to {folder.resolve()}:")
        for name, about in SAMPLES.items():
            terminal.line((f"  {name:<13}", "bold"), about)

    app.show({"path": str(folder.resolve()), "files": list(SAMPLES)}, view)


@click.command("doctor")
@pass_app
def doctor(app: App) -> int:
    """Check that every configured model answers.

    It makes one or two short calls to each model, and tells you what is wrong, such as a missing API key.

    \b
    Examples:
      tuner doctor
    """
    checkup = app.project.doctor()
    app.show(checkup, show_checkup)
    return int(not checkup.ok)


@click.command("schema")
@click.argument("file", type=click.Choice(["agents", "tuner", "experiment"]))
@pass_app
def schema(app: App, file: str) -> None:
    """Print a config file's JSON Schema, for your editor.

    \b
    To get completion from the YAML language server, save it and begin agents.yaml with:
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


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@pass_app
def completion(app: App, shell: str) -> None:
    """Print a script that adds Tab completion to your shell.

    Save the script as shown below, and open a new shell. In ~/.zshrc, it must come after `compinit`. Tab then completes
    commands, options, versions and tags. It never runs a project's code.

    \b
    Examples:
      tuner completion bash >> ~/.bashrc
      tuner completion zsh >> ~/.zshrc
      tuner completion fish > ~/.config/fish/completions/tuner.fish
    """
    from click.shell_completion import BashComplete, FishComplete, ZshComplete

    writer = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}[shell]
    script = writer(click.get_current_context().find_root().command, {}, "tuner", "_TUNER_COMPLETE").source()
    app.show({"shell": shell, "script": script}, lambda terminal, _: click.echo(script, nl=False))
