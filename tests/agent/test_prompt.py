import pytest

from tests.agent.harness import case, system_of
from tuner.agent.examples import Example, dump_examples, read_examples
from tuner.agent.prompt import opening, render
from tuner.agent.retrieval import TextIndex
from tuner.core.case import Case
from tuner.core.errors import InputError
from tuner.core.messages import Message

FILE = "agents/examples.jsonl"
EXAMPLES = [
    Example(case="a", input="Where is my parcel?", reply="shipping"),
    Example(case="b", input="I was charged twice", reply="billing"),
    Example(input="The parcel is damaged", reply="returns"),
]


def said(root, asked, prompt="Sort.", examples=(), nearest=None):
    settings = f", examples: {{file: {FILE}, nearest: {nearest or 'null'}}}" if examples else ""
    config = f"agents: {{main: {{model: small, prompt: agents/main.md{settings}}}}}"
    system = system_of(root, config, {"agents/main.md": prompt}).changed({FILE: dump_examples(examples)})
    preamble, turns = opening(system, system.config.agents["main"], asked)
    return [message.text for message in preamble], [message.text for message in turns]


def test_braces_in_a_case_are_data_and_unknown_placeholders_stay():
    asked = Case(id="k", input="{{name}}", vars={"name": "Ann", "n": [1]})

    assert render("{{ input }} {{name}} {{n}} {{other}}", asked) == "{{name}} Ann [1] {{other}}"


def test_a_system_message_of_the_case_joins_the_prompt(tmp_path):
    asked = Case(id="k", input=[Message(role="system", content="Be kind."), Message(role="user", content="hi")])

    assert said(tmp_path, asked) == (["Sort.\n\nBe kind."], ["hi"])


def test_a_case_of_only_variables_asks_the_filled_prompt_and_so_do_its_examples(tmp_path):
    asked, example = Case(id="k", vars={"w": "cat"}), Example(vars={"w": "dog"}, reply="chien")

    assert said(tmp_path, asked, "Say {{w}}", [example]) == (["Say dog", "chien"], ["Say cat"])
    assert said(tmp_path, asked, "Translate.") == ([], ["Translate.\nw: cat"])


@pytest.mark.parametrize("asked", [case("reworded since", id="a"), case("where is my  PARCEL", id="z")])
def test_a_case_is_not_shown_its_own_example_or_its_duplicate(tmp_path, asked):
    for nearest in (None, 3):
        preamble, _ = said(tmp_path, asked, examples=EXAMPLES, nearest=nearest)
        assert "shipping" not in preamble and "billing" in preamble


def test_the_nearest_example_stands_next_to_the_question(tmp_path):
    preamble, _ = said(tmp_path, case("my parcel came damaged"), examples=EXAMPLES, nearest=2)

    assert preamble[2::2] == ["shipping", "returns"]


def test_the_steps_of_an_example_come_between_its_input_and_its_reply(tmp_path):
    steps = [Message(role="assistant", content="Which?"), Message(role="user", content="Blue.")]

    preamble, _ = said(tmp_path, case(), examples=[Example(input="A hat", steps=steps, reply="Done.")])

    assert preamble == ["Sort.", "A hat", "Which?", "Blue.", "Done."]


def test_examples_read_back_and_a_bad_line_is_named(tmp_path):
    odd = [*EXAMPLES, Example(input="one\u2028two\nthree", reply="é")]
    system = system_of(tmp_path, "").changed({FILE: dump_examples(odd), "bad": b'{"reply": "a"}\n\n{"input": "b"}'})

    assert read_examples(system, FILE) == odd
    with pytest.raises(InputError, match="bad, line 3, is not an example"):
        read_examples(system, "bad")


@pytest.mark.parametrize(("query", "nearest"), [("refunded", 1), ("PASWORD reset", 2), ("荷物はどこ", 3)])
def test_retrieval_finds_other_forms_typos_and_scripts_without_spaces(query, nearest):
    index = TextIndex(["track my parcel", "I want a refund", "forgot my password", "荷物が届きません", ""])

    assert index.nearest(query, 1) == [nearest]
    assert nearest not in index.nearest(query, 5, without={nearest})
