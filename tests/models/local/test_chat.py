import json

import pytest

from tests.models.local import templates
from tests.tiny_model import TEMPLATE, _tokenizer
from tuner.core.errors import InputError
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


def chat_with(template, **settings):
    tokenizer = _tokenizer(template, templates.marks_of(template))
    return Chat("tiny", tokenizer, [tokenizer.eos_token_id], **settings), tokenizer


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


ASKED = [Message(role="system", content="Be brief."), Message(role="user", content="a cat")]
ANSWERED = [*ASKED, Message(role="assistant", content="animal")]
FINAL = "<|channel|>final<|message|>animal<|return|>"


@pytest.mark.parametrize(
    ("template", "without", "with_thought"),
    [
        (templates.MAY_THINK, "<think>\n\n</think>\n\nanimal<|end|>", "<think>\nit purrs\n</think>\n\nanimal<|end|>"),
        (templates.OPENS, "\n</think>\n\nanimal<|end|>", "it purrs\n</think>\n\nanimal<|end|>"),
        (templates.OPENS_AND_STRIPS, "\n</think>\n\nanimal<|end|>", "it purrs\n</think>\n\nanimal<|end|>"),
        (templates.CHANNELS, FINAL, f"<|channel|>analysis<|message|>it purrs<|end|><|start|>assistant{FINAL}"),
    ],
    ids=["may think", "opens", "opens and strips", "channels"],
)
def test_an_answer_is_taught_after_its_thinking_as_the_template_writes_it(template, without, with_thought):
    chat, tokenizer = chat_with(template)
    assert chat.thinks
    assert tokenizer.decode(chat.target(ANSWERED)) == without
    assert tokenizer.decode(chat.target(ANSWERED, thought="it purrs")) == with_thought
    inline = Message(role="assistant", content="<think>it purrs</think>animal")
    assert tokenizer.decode(chat.target([*ASKED, inline])) == with_thought
    assert "it purrs" not in tokenizer.decode(chat.prompt([*ASKED, inline, ASKED[1]]))

    quiet, _ = chat_with(template, thinking=False)
    taught = quiet.target(ANSWERED, thought="it purrs")
    assert not quiet.thinks and tokenizer.decode(taught) == f"animal{tokenizer.eos_token}"
    assert tokenizer.decode(quiet.prompt(ASKED) + taught) == tokenizer.decode(chat.prompt(ASKED)) + without


def test_a_template_that_never_shows_its_marks_thinks_only_when_it_is_asked_to():
    (on, tokenizer), (off, _) = (chat_with(templates.ASKS_IN_THE_SYSTEM_TURN, thinking=each) for each in (True, False))
    assert tokenizer.decode(on.target(ANSWERED, thought="it purrs")) == "<think>\nit purrs\n</think>\n\nanimal<|end|>"
    assert not off.thinks and tokenizer.decode(off.prompt(ASKED)).endswith("assistant\n")


def test_a_template_that_would_lose_the_question_is_refused():
    with pytest.raises(InputError, match="leaves out a message"):
        chat_with(NO_TOOLS.replace("m.content", "m.content[0].text"))


@pytest.mark.parametrize(
    ("template", "arguments", "shown"),
    [
        (templates.DATED, {}, "Today is 01 Jan 2025."),
        (templates.DATED, {"date_string": "the {{ 'first' }}\n"}, "Today is the {{ 'first' }}\n."),
        (templates.CHANNELS, {"today": "2031-05-06", "reasoning_effort": "low"}, "2031-05-06 low"),
        (templates.NO_SYSTEM, {}, "<|start|>user\nBe brief.\n\na cat<|end|>"),
        (templates.DROPS_SYSTEM, {}, "<|start|>user\nBe brief.\n\na cat<|end|>"),
    ],
    ids=["date", "own date", "arguments", "no system role", "drops the system prompt"],
)
def test_a_prompt_has_a_fixed_date_the_given_arguments_and_the_system_prompt(template, arguments, shown):
    chat, tokenizer = chat_with(template, arguments=arguments)
    assert shown in tokenizer.decode(chat.prompt(ASKED))


@pytest.mark.parametrize("arguments", [{"today": "soon"}, {"a b": 1}])
def test_an_argument_that_no_template_can_take_is_refused(arguments):
    with pytest.raises(InputError, match=r"not a date|cannot be the name"):
        chat_with(templates.DATED, arguments=arguments)
