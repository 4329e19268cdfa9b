import inspect
import shlex
from itertools import takewhile

import click
import pytest

from tuner.cli.main import ABOUT, cli
from tuner.cli.reference.commands import beneath, root_context
from tuner.core.layout import starters

ROOT = root_context()
CONTEXTS = {context.command_path: context for name in cli.list_commands(ROOT) for context in beneath(ROOT, name)}


def calls(line):
    """The arguments of each `tuner` in a line of shell, without redirections."""
    for part in line.replace(" | ", " && ").split(" && "):
        words = list(takewhile(lambda word: word not in ("<", ">", ">>"), shlex.split(part, comments=True)))
        if words[:1] == ["tuner"]:
            yield words[1:]


def parse(arguments):
    """As the program does, short of running the command. Gives the command's path."""
    context = root_context()
    name, command, arguments = cli.resolve_command(context, arguments)
    while isinstance(command, click.Group) and (arguments or not command.invoke_without_command):
        context = click.Context(command, context, name)
        name, command, arguments = command.resolve_command(context, arguments)
    return command.make_context(name, arguments, context).command_path


@pytest.mark.parametrize("path", CONTEXTS)
def test_help_ends_with_examples_of_the_command_and_each_parses(path):
    _, heading, examples = inspect.cleandoc(CONTEXTS[path].command.help).partition("\b\nExamples:\n")
    assert heading, "The docstring must end with \\b, `Examples:` and indented lines."
    assert all(line.startswith("  ") and len(line) <= 98 for line in examples.splitlines())
    reached = [parse(arguments) for line in examples.splitlines() for arguments in calls(line)]
    assert any(f"{each} ".startswith(f"{path} ") for each in reached)


def test_an_example_with_a_wrong_flag_or_value_would_not_parse():
    for arguments in (["eval", "--splat", "dev"], ["dataset", "list", "--split", "all"], ["blame"]):
        with pytest.raises(click.UsageError):
            parse(arguments)


def test_every_option_says_what_it_does():
    options = ((path, param) for path, context in CONTEXTS.items() for param in context.command.params)
    assert [f"{path} {o.opts[0]}" for path, o in options if isinstance(o, click.Option) and not o.help] == []


def test_the_top_level_help_shows_a_way_in_and_every_command_uncut_under_a_heading(tuner):
    assert [parse(call) for line in ABOUT.splitlines() if line.startswith("  ") for call in calls(line)][:4] == [
        "tuner samples",
        "tuner init",
        "tuner dataset add",
        "tuner start",
    ]
    shown = tuner("--help").out
    assert "To try it on a starter" in shown and "More:" not in shown
    listed = {words[0]: words[-1] for line in shown.partition("Set up:")[2].splitlines() if (words := line.split())}
    assert [name for name in cli.list_commands(ROOT) if listed[name].endswith("...")] == []


def test_the_help_of_init_names_every_starter(tuner):
    shown = "".join(tuner("init", "--help").out.split())
    assert [name for name in starters() if name not in shown.partition("--exampleNAME")[2]] == []


@pytest.mark.parametrize(("typed", "meant"), [("undo", "restore"), ("add", "dataset add"), ("help", "--help")])
def test_another_tools_word_for_a_command_leads_to_it(tuner, typed, meant):
    assert f"`tuner {meant}`" in tuner(typed, code=2).err
