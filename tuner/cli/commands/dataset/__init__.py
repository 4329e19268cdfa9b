"""`tuner dataset`: the cases."""

import click

from tuner.cli.commands.dataset import browse, edit, review, transfer
from tuner.core.errors import InputError, suggest


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands and not ctx.resilient_parsing:
            raise InputError(f"There is no command 'dataset {cmd_name}'.", suggest(cmd_name, self.commands))
        return self.commands.get(cmd_name)


command = _Group(
    "dataset",
    commands=[*transfer.COMMANDS, *browse.COMMANDS, *edit.COMMANDS, *review.COMMANDS],
    help="Import, inspect and correct the cases.",
    epilog="Example:  tuner dataset add tickets.csv",
)
