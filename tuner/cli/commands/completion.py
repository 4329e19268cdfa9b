import click

from tuner.cli.app import App, pass_app


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@pass_app
def command(app: App, shell: str) -> None:
    """Print the script that lets a shell complete tuner's commands.

    Tab then completes commands, options, versions, tags, starters, levers and splits. That runs none of a project's
    code and writes nothing. Save the script as below, and open a new shell. In ~/.zshrc it must follow `compinit`.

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
