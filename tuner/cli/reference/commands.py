"""Generates docs/commands.md from the commands' own help."""

from collections.abc import Iterator

import click

from tuner.cli.main import SECTIONS, cli
from tuner.dataset.names import USUAL

EXIT_CODES = {
    0: "The command finished.",
    1: "It couldn't finish, or some cases ended `failed`.",
    2: "The command line, a config file or an input file is wrong.",
    3: "Another tuner process is writing to the project.",
    4: "`tuner check` found that the system got worse, or lost a pinned case.",
    130: "You stopped it.",
}
_WIDTH = 78
_SHARED = {"-C", "--json", "--help"}
_OPENING = """\
# Commands

This page is generated from each command's `--help`.

- Every command takes `-C DIR` to name the project's folder. Without it, tuner looks in this folder and those above.
- Every command takes `--json` to print its [result](api.md#results) as one JSON value. Progress goes to stderr, and an
  error is printed as `{"error": …, "hint": …}`. Scripts can also rely on the [exit codes](api.md#exit-codes).
- `V` stands for a version: `v03`, `3`, a tag, or the start of a hash.
- Set `TUNER_DEBUG=1` to see an error's traceback.
"""


def root_context() -> click.Context:
    return click.Context(cli, info_name="tuner", **cli.context_settings)


def beneath(parent: click.Context, name: str) -> Iterator[click.Context]:
    """Yield a command's context, and then those of its subcommands."""
    assert isinstance(parent.command, click.Group)
    command = parent.command.get_command(parent, name)
    assert command
    yield (context := click.Context(command, parent, name))
    for inner in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from beneath(context, inner)


def commands_page() -> str:
    """Return the text of docs/commands.md."""
    root = root_context()
    rows, pages = ["| Task | Commands |", "| --- | --- |"], []
    for title, commands in SECTIONS.items():
        section = [str(command.name) for command in commands]
        rows.append(f"| {title} | {', '.join(f'[{name}](#tuner-{name})' for name in section)} |")
        pages.append(f"## {title}\n")
        pages += [_page(context) for name in section for context in beneath(root, name)]
    return "\n".join([_OPENING, *rows, "", *pages, _column_names()])


def _column_names() -> str:
    names = {part: ", ".join(f"`{name}`" for name in " ".join(ranks).split()) for part, ranks in USUAL.items()}
    opening = "`tuner dataset add` recognizes these columns without a flag, for each part of a case."
    return f"## Column names\n\n{opening}\n\n" + "".join(f"- **{part}**: {each}\n" for part, each in names.items())


def _page(context: click.Context) -> str:
    command, formatter = context.command, click.HelpFormatter(width=_WIDTH)
    command.format_usage(context, formatter)
    command.format_help_text(context, formatter)
    own = (param for param in command.get_params(context) if isinstance(param, click.Option))
    if options := [row for param in own if _SHARED.isdisjoint(param.opts) and (row := param.get_help_record(context))]:
        with formatter.section("Options"):
            formatter.write_dl(options)
    if isinstance(command, click.Group):
        command.format_commands(context, formatter)
    level = "#" * (2 + context.command_path.count(" "))
    return f"{level} {context.command_path}\n\n```text\n{formatter.getvalue().rstrip()}\n```\n"
