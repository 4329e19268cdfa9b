"""Fixes a chat template's arguments and date, so that the same messages always give the same prompt.

The result is itself a template. tuner renders it, and an export carries it, so plain transformers gets the same text.
"""

import re
from collections.abc import Mapping
from datetime import date
from typing import Any

from tuner.core.errors import InputError

TODAY = date(2025, 1, 1)
"""What a template is told when it asks for the date, unless its arguments give `today`."""

_SYSTEM_AS_USER = r"""{%- if messages[0].role == 'system' -%}
{%- if messages[1] is defined and messages[1].role == 'user' -%}
{%- set messages = [dict(messages[1], content=messages[0].content ~ '\n\n' ~ messages[1].content)] + messages[2:] -%}
{%- else -%}
{%- set messages = [dict(messages[0], role='user')] + messages[1:] -%}
{%- endif -%}
{%- endif -%}
"""
_DIRECTIVE = re.compile(r"%-?[aAbBcdeDFHIjmMpSTxXyY]")


def with_arguments(template: str, arguments: Mapping[str, Any]) -> str:
    """Return the template with these variables set, and with its clock stopped."""
    given = dict(arguments)
    clock = _stopped_clock(template, given.pop("today", TODAY)) if "strftime_now" in template else ""
    if odd := [name for name in given if not re.fullmatch(r"[A-Za-z_]\w*", str(name))]:
        raise InputError(f"'{odd[0]}' cannot be the name of a template's argument.", "Correct `chat_template_kwargs`.")
    return clock + "".join(f"{{% set {name} = {_literal(value)} %}}" for name, value in given.items()) + template


def with_system_as_user(template: str) -> str:
    """Return a template that puts the system prompt at the start of the first user message."""
    return _SYSTEM_AS_USER + template


def with_reply_begun(template: str, text: str, unless: str) -> str:
    """Return a template whose prompts go on with `text`, unless they already end with `unless`."""
    wanted = f"add_generation_prompt and not rendered.rstrip().endswith({unless!r})"
    body = template.removesuffix("\n")  # Jinja drops a template's last line break.
    return f"{{% set rendered %}}{body}{{% endset %}}{{{{ rendered }}}}{{{{ {text!r} if {wanted} else '' }}}}"


def _stopped_clock(template: str, today: object) -> str:
    try:
        day = date.fromisoformat(str(today))
    except ValueError:
        raise InputError(f"`today` is '{today}', which is not a date.", "Write it as 2025-12-31.") from None
    spelt = {code: day.strftime(code) for code in sorted(set(_DIRECTIVE.findall(template)))}
    filters = "".join(f" | replace({code!r}, {text!r})" for code, text in spelt.items())
    return f"{{% macro strftime_now(format) %}}{{{{ format{filters} }}}}{{% endmacro %}}"


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(key)}: {_literal(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return repr(value if isinstance(value, bool | int | float | None) else str(value))
