"""Chat templates that each have one habit of a real family's, written for the tiny tokenizer."""

from tests.tiny_model import TEMPLATE

_TURNS = "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
_ASSISTANT = "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
_LAST_THINKS = (
    "{% for m in messages %}<|start|>{{ m.role }}\n"
    "{% if m.role == 'assistant' and loop.last %}<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}"
    "{{ m.content }}<|end|>\n{% endfor %}"
) + _ASSISTANT
_OFF = "{% if add_generation_prompt and enable_thinking is false %}<think>\n\n</think>\n\n"

MAY_THINK = _LAST_THINKS + _OFF + "{% endif %}"
"""The model opens its thinking, and a switch closes it in the prompt, as with Qwen3."""
OPENS = _LAST_THINKS + _OFF + "{% elif add_generation_prompt %}<think>\n{% endif %}"
"""The prompt opens the thinking, as with Qwen3.5."""
OPENS_AND_STRIPS = (
    _TURNS.replace("m.content", "m.content.split('</think>')[-1]")
    + "{% if add_generation_prompt %}<|start|>assistant\n<think>\n{% endif %}"
)
"""It has no switch, and never writes a turn's thinking, as with DeepSeek-R1."""
ASKS_IN_THE_SYSTEM_TURN = (
    "{% if enable_thinking %}<|start|>system\nthink<|end|>\n{% endif %}"
    + _TURNS.replace("m.content", "m.content.split('</think>')[-1]")
    + _ASSISTANT
)
"""Thinking is off unless it is asked for, and no prompt or turn ever shows its marks, as with Gemma 4."""
CHANNELS = (
    "<|start|>system<|message|>{{ strftime_now('%Y-%m-%d') }} {{ reasoning_effort or 'medium' }}<|end|>"
    "{% for m in messages %}{% if m.role != 'assistant' %}<|start|>{{ m.role }}<|message|>{{ m.content }}<|end|>"
    "{% else %}{% if '<|channel|>' in m.content %}{{ raise_exception('Give thinking apart') }}{% endif %}"
    "{% if m.thinking and loop.last %}<|start|>assistant<|channel|>analysis<|message|>{{ m.thinking }}<|end|>"
    "{% endif %}<|start|>assistant<|channel|>final<|message|>{{ m.content }}"
    "{{ '<|return|>' if loop.last else '<|end|>' }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)
"""Thinking and answer are channels, and the date is in the prompt, as with gpt-oss."""
DATED = (
    "{% if date_string is not defined %}{% set date_string = strftime_now('%d %b %Y') %}{% endif %}"
    "Today is {{ date_string }}.\n" + TEMPLATE
)
NO_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}" + TEMPLATE
DROPS_SYSTEM = _TURNS.replace("in messages", "in messages if m.role != 'system'") + _ASSISTANT

THINK_MARKS = ("<think>", "</think>")
CHANNEL_MARKS = ("<|channel|>", "<|message|>", "<|return|>")


def marks_of(template):
    return CHANNEL_MARKS if template == CHANNELS else THINK_MARKS if "<think>" in template else ()
