"""Finding a command by its name, and the list of them in `tuner --help`."""

import importlib
import pkgutil

import click

from tuner.cli import commands
from tuner.core.errors import InputError, suggest

SECTIONS = {
    "Set up": ("init", "dataset", "doctor", "schema", "completion"),
    "Tune": ("start", "status", "stop", "pause", "prove", "retry", "show", "propose"),
    "Measure": ("eval", "compare", "check", "experiment", "report", "run", "judge", "spend"),
    "Versions": ("log", "diff", "blame", "snapshot", "restore", "tag", "verify", "gc"),
    "Use": ("export", "serve"),
}
ABOUT = """Improve an LLM system against your cases, and keep every change as a version.

\b
To try it on a starter:
  tuner init demo --example support
  cd demo && tuner start

\b
To tune your own system:
  tuner init router --model qwen3 --base-url http://localhost:11434/v1
  cd router && tuner dataset add ../tickets.csv
  tuner start --dry-run
"""
EPILOG = """`tuner COMMAND --help` has options and examples. V is a version: v03, 3, a tag, or a hash prefix.

Exit codes: 0 done, 1 could not finish, 2 bad usage or input, 3 locked, 4 worse (`check`), 130 interrupted."""

_ELSEWHERE = {
    "help": "--help",
    "version": "--version",
    **dict.fromkeys(("tune", "train", "optimize", "resume"), "start"),
    **dict.fromkeys(("add", "import"), "dataset add"),
    **dict.fromkeys(("undo", "revert", "rollback", "checkout"), "restore"),
    **dict.fromkeys(("history", "versions"), "log"),
    **dict.fromkeys(("commit", "save"), "snapshot"),
    **dict.fromkeys(("test", "evaluate"), "eval"),
    "cases": "dataset list",
    "new": "init",
}
"""What other tools call it."""


class Commands(click.Group):
    """A command is a module of `commands`, and is imported only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in (names := self.list_commands(ctx)):
            command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
            return command
        if ctx.resilient_parsing:
            return None
        hint = f"Did you mean `tuner {_ELSEWHERE[cmd_name]}`?" if cmd_name in _ELSEWHERE else suggest(cmd_name, names)
        raise InputError(f"There is no command '{cmd_name}'.", hint)

    def sections(self, ctx: click.Context) -> dict[str, dict[str, click.Command]]:
        found = {name: command for name in self.list_commands(ctx) if (command := self.get_command(ctx, name))}
        placed = {name for names in SECTIONS.values() for name in names}
        listed = {**SECTIONS, "More": [name for name in found if name not in placed]}
        sections = {title: {name: found[name] for name in names if name in found} for title, names in listed.items()}
        return {title: section for title, section in sections.items() if section}

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in self.sections(ctx).items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(10), each.get_short_help_str(66)) for name, each in section.items()])
