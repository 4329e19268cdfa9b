"""`tuner dataset`: the cases."""

import click

from tuner.cli.commands.dataset import browse, edit, transfer
from tuner.core.errors import InputError, suggest


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands and not ctx.resilient_parsing:
            raise InputError(f"There is no command 'dataset {cmd_name}'.", suggest(cmd_name, self.commands))
        return self.commands.get(cmd_name)


@click.group(
    "dataset", cls=_Group, commands=[*transfer.COMMANDS, *browse.COMMANDS, *edit.COMMANDS, *browse.REVIEW_COMMANDS]
)
def command() -> None:
    """Import, inspect and correct your cases.

    A case is an input with a way to grade the reply. tuner splits the cases into train, dev (validation) and test.

    \b
    Examples:
      tuner dataset add tickets.csv
      tuner dataset list --split train
    """
