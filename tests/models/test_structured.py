from typing import Literal

import pytest
from pydantic import Field

from tuner.core.errors import OutsideError
from tuner.core.messages import Message, Reply, Request
from tuner.core.record import Record
from tuner.models.structured import UnreadableError, ask, read


class Answer(Record):
    why: str = Field(description="one sentence")
    pick: Literal["a", "b"]


GOOD = '{"why": "x", "pick": "a"}'
REQUEST = Request(model="m", messages=[Message(role="user", content="Pick.")])


class Scripted:
    def __init__(self, *texts):
        self.texts, self.requests = list(texts), []

    def complete(self, request, usable=None):
        while self.texts:
            self.requests.append(request)
            reply = Reply(text=self.texts.pop(0))
            if usable is None or usable(reply):
                return reply
        raise OutsideError("unusable")


@pytest.mark.parametrize(
    "text",
    [
        GOOD,
        f"```json\n{GOOD}\n```",
        f"Sure {{here}} it is:\n{GOOD}\nHope that helps!",
        f'<think>maybe {{"why": "y", "pick": "b"}}</think>{GOOD}',
        '{"why": "x", "pick": "a", "confidence": 1}',
        f"{GOOD}\nAgain: {GOOD}",
        f'{{"answer": {GOOD}}}',
    ],
)
def test_an_object_is_read_whatever_stands_around_it(text):
    assert read(Reply(text=text), Answer) == Answer(why="x", pick="a")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a",
        '```json\n{"why": "x", "pick": "a"\n```',
        '{"why": "x", "pick": "a/b"}',
        f'{GOOD} or {{"why": "x", "pick": "b"}}',
        '{"why": "x", "pick": "a", "pick": "b"}',
        f'{{"why": "it says "look" {GOOD} there", "pick": "b"}}',
        '{"why": ' * 5000,
    ],
    ids=lambda text: text[:40],
)
def test_a_broken_or_ambiguous_reply_is_refused(text):
    with pytest.raises(UnreadableError):
        read(Reply(text=text), Answer)


class Answers(Record):
    answers: list[Answer]


@pytest.mark.parametrize(
    ("text", "size"), [("[]", 0), (f"[{GOOD}, {GOOD}]", 2), (f"Here:\n```json\n[{GOOD}]\n```\nThat is all.", 1)]
)
def test_a_bare_list_stands_for_an_object_that_holds_only_a_list(text, size):
    assert read(Reply(text=text), Answers).answers == [Answer(why="x", pick="a")] * size


def test_a_cut_off_reply_is_refused_even_if_it_parses():
    with pytest.raises(UnreadableError, match="cut off"):
        read(Reply(text=GOOD, finish="length"), Answer)


def test_the_shape_is_in_the_prompt_and_in_the_request():
    model = Scripted(GOOD)
    ask(model, REQUEST, Answer)
    (sent,) = model.requests
    assert '{"why": string (one sentence), "pick": "a" | "b"}' in sent.messages[0].text
    assert sent.shape["required"] == ["why", "pick"]


def test_the_model_is_told_what_validate_found():
    model = Scripted(GOOD, '{"why": "x", "pick": "b"}')
    assert ask(model, REQUEST, Answer, lambda answer: "a is taken." if answer.pick == "a" else None).pick == "b"
    assert "a is taken." in model.requests[1].messages[-1].text


def test_only_unusable_replies_are_an_outside_error():
    with pytest.raises(OutsideError):
        ask(Scripted("no", "no", "no"), REQUEST, Answer)


@pytest.mark.parametrize(
    "closing",
    [
        '{"why": "it says "no"", "pick": "b"}',
        '{"why": "y", "pick": "neither"}',
        '{"c": t\n{"why": "y", "pick": "b"}',
        '{"c": 1}' * 200 + '{"why": "y", "pick": "b"}',
        '{"why": ' + "9" * 5000 + "}",
    ],
    ids=lambda text: text[:24],
)
def test_an_earlier_object_does_not_stand_in_for_a_last_answer_that_cannot_be_read(closing):
    with pytest.raises(UnreadableError):
        read(Reply(text=f"The work claims {GOOD}. I say: {closing}"), Answer)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (f'You want {{"why": string, "pick": "a" | "b"}}, so: {GOOD} {{"mood": fine}}', "x"),
        ('Mine: {"why": "a </think> tag", "pick": "a"}', "a </think> tag"),
        ('<think>{"why</think>{"why": "a </think> tag", "pick": "a"}', "a </think> tag"),
        ('{"why": "\\ud83d \\ud83d\\ude00 \\\\ud83d", "pick": "a"}', "\ufffd 😀 \\ud83d"),
        ('{"why": "x", "pick": "a", "confidence": NaN}', "x"),
    ],
)
def test_odd_text_in_or_beside_an_answer_does_not_spoil_it(text, why):
    assert read(Reply(text=text), Answer) == Answer(why=why, pick="a")
