"""Options that several `dataset` commands take."""

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import click

from tuner.core.errors import InputError

if TYPE_CHECKING:
    from tuner.core.case import Check

SPLIT = click.Choice(["train", "dev", "test"], case_sensitive=False)
CHECK_HELP = 'A grader\'s name, or JSON such as \'{"type": "number", "tolerance": 0.5}\'. Can be repeated.'

_SPLIT = click.option("--split", type=SPLIT, help="Only this split.")
_FILTERS = (
    click.option("--id", "ids", metavar="GLOB", multiple=True, help="Only these ids."),
    click.option("--class", "classes", metavar="NAME", multiple=True, help="Only this class."),
    _SPLIT,
    click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only cases with this tag."),
    click.option("--complexity", metavar="NAME", help="Only this complexity."),
    click.option("--text", metavar="TEXT", help="Only cases whose input or answer contains this text."),
    click.option(
        "--status",
        type=click.Choice(["active", "retired", "all"]),
        default="active",
        help="Only cases with this status (default: active).",
    ),
    click.option("--ungradable", is_flag=True, help="Only cases with no answer, rubric or check."),
)


def filters(function: Callable[..., Any], split: Callable[..., Any] = _SPLIT) -> Callable[..., Any]:
    """Give a command the filter options, as its argument `wanted`."""

    @functools.wraps(function)
    def run(*arguments: Any, **options: Any) -> Any:
        from tuner.dataset.queries import Filter

        wanted = Filter(**{name: options.pop(name) for name in Filter.__dataclass_fields__})
        return function(*arguments, wanted=wanted, **options)

    options = [split if option is _SPLIT else option for option in _FILTERS]
    return functools.reduce(lambda command, option: option(command), reversed(options), run)


def vet(check: "Check") -> None:
    from tuner.graders.grading import problems

    for problem in problems(check):
        raise InputError(f"in the check '{check.type}', {problem.cause}", problem.hint)


def parse_checks(texts: Iterable[str]) -> list[dict[str, Any]]:
    from tuner.core.case import Check
    from tuner.dataset.readers.json_text import parse_cell

    checks = []
    for text in texts:
        try:
            data = parse_cell(text) if text.lstrip().startswith("{") else {"type": text}
            if not isinstance(data.get("type"), str):
                raise InputError("it has no `type`.")
            vet(Check.model_validate(data))
        except InputError as error:
            raise InputError(f"--check: {error.message}", error.hint) from None
        checks.append(data)
    return checks


def parse_pairs(flag: str, texts: Iterable[str], *, last: bool = False) -> dict[str, str]:
    """Parse `NAME=VALUE` texts, cutting each at its first `=`, or at its last."""
    pairs = {}
    for text in texts:
        name, sign, value = text.rpartition("=") if last else text.partition("=")
        if not (name and sign):
            raise InputError(f"{flag} takes NAME=VALUE, not '{text}'.")
        pairs[name] = value
    return pairs
