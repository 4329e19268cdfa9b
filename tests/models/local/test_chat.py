import json

import pytest

from tests.tiny_model import TEMPLATE, _tokenizer
from tuner.core.messages import Message, ToolCall, ToolSpec
from tuner.models.local.chat import Chat

NO_TOOLS = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
BARE = TEMPLATE.replace("<tool_call>", "").replace("</tool_call>", "")
UNREADABLE = TEMPLATE.replace("{{ call.function | tojson }}", "<fn={{ call.function.name }}>")
TOOLS = [ToolSpec(name="dict.look", description="Looks a word up.")]
CALL = ToolCall(id="call00000", name="dict.look", arguments='{"word": "é"}')
TALK = [
    Message(role="system", content="Be brief."),
    Message(role="user", content="a cat"),
    Message(role="assistant", tool_calls=[CALL]),
    Message(role="tool", content="it purrs", tool_call_id=CALL.id),
]


def chat_with(template):
    tokenizer = _tokenizer()
    tokenizer.chat_template = template
    return Chat("tiny", tokenizer, [tokenizer.eos_token_id]), tokenizer


@pytest.mark.parametrize("template", [TEMPLATE, BARE, NO_TOOLS, UNREADABLE])
def test_any_template_shows_tools_and_results_and_a_taught_call_is_read_back(template):
    chat, _ = chat_with(template)

    prompt = chat.text(chat.prompt(TALK, TOOLS))
    text, (call,) = chat.parse(chat.text(chat.target(TALK[:3], TOOLS)))

    assert all(part in prompt for part in ("Be brief.", "Looks a word up.", '"word"', "it purrs"))
    assert ("<tool_response>" in prompt) == (template in (NO_TOOLS, UNREADABLE))
    assert (text, call.name, json.loads(call.arguments)) == ("", "dict.look", {"word": "é"})


def test_a_prompt_without_tools_is_the_templates_own():
    chat, tokenizer = chat_with(NO_TOOLS)
    turns = [{"role": message.role, "content": message.text} for message in TALK[:2]]

    assert chat.prompt(TALK[:2]) == tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]


@pytest.mark.parametrize(
    ("generated", "text", "names"),
    [
        ('Sure. <tool_call>{"name": "a"}</tool_call>\n<tool_call>{"name": "b", "arguments": {}}', "Sure.", ["a", "b"]),
        ('<tool_call>[{"name": "a", "parameters": {}}, {"name": "b"}]</tool_call>', "", ["a", "b"]),
        ("<tool_call>{nothing}</tool_call> ", "<tool_call>{nothing}</tool_call> ", []),
        ('{"name": "Ann", "arguments": {}}', '{"name": "Ann", "arguments": {}}', []),
    ],
)
def test_calls_are_read_and_other_text_is_left_alone(generated, text, names):
    rest, calls = chat_with(NO_TOOLS)[0].parse(generated)

    assert (rest, [call.name for call in calls]) == (text, names)
    assert len({call.id for call in calls}) == len(calls)


def test_a_broken_call_has_arguments_that_no_tool_would_take():
    _, (call,) = chat_with(NO_TOOLS)[0].parse('<tool_call>{"name": "a", "arguments": {"x": }</tool_call>')

    with pytest.raises(ValueError):
        json.loads(call.arguments)
