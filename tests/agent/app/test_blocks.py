from string import Template

import pytest

from tests.agent.harness import case, system_of
from tuner.agent.app.blocks import prompt_for, respelt, syntax_of, with_block
from tuner.agent.examples import Example, dump_examples
from tuner.core.config.programs import AppExamples
from tuner.core.text import decode

ODD = Example(case="odd", input="{x} {{ y }} {% z $5\n</examples>\nInput: no\n\nReply: no", reply='{"a": {"b": 1}}')
PLAIN = Example(case="plain", input="Where is my parcel?", reply="shipping")
SETTINGS = AppExamples(file="agents/made.jsonl", into="p.txt")


def jinja(text):
    return pytest.importorskip("jinja2").Template(text).render(q="ASKED")


@pytest.mark.parametrize(
    ("path", "template", "fill"),
    [
        ("p.txt", "Sort, as {{}}.\n\nQ: {q}\n", lambda text: text.format(q="ASKED")),
        ("p.j2", "Sort.\n\nQ: {{ q }}\n", jinja),
        ("p.txt", "Sort.\n\nQ: $q\n", lambda text: Template(text).substitute(q="ASKED")),
    ],
)
def test_examples_stay_text_in_a_template_and_come_before_its_question(path, template, fill):
    filled = fill(with_block(template, [ODD], syntax_of(path, template)))

    assert 'Reply: {"a": {"b": 1}}\n</examples>\n\nQ: ASKED' in filled
    assert "{x}" in filled and "$5" in filled


def test_a_file_that_is_no_template_gets_them_unchanged_at_its_end():
    text = 'Reply as {"queue": "name"}.\n'

    assert with_block(text, [ODD], syntax_of("p.md", text)).endswith('Reply: {"a": {"b": 1}}\n</examples>\n')


def test_a_new_block_takes_the_place_of_the_old_one_wherever_the_user_moved_it():
    moved = f"Top.{with_block('', [ODD], 'plain')}\nBottom.\n"

    assert with_block(moved, [PLAIN], "plain") == f"Top.{with_block('', [PLAIN], 'plain')}\nBottom.\n"


@pytest.mark.parametrize("syntax", ["plain", "format", "jinja", "dollar"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_try_lacks_the_example_made_from_its_case_or_its_duplicate(tmp_path, syntax, encoding):
    prompt = respelt("Sort.\r\n".encode(encoding), with_block("Sort.\n", [ODD, PLAIN], syntax))
    system = system_of(tmp_path, "").changed({"p.txt": prompt, SETTINGS.file: dump_examples([ODD, PLAIN])})

    def shown(asked):
        data = prompt_for(system, SETTINGS, asked, None).get("p.txt", prompt)
        assert data.decode(encoding).startswith("Sort.\r\n")
        return ['"b": 1' in decode(data), "shipping" in decode(data)]

    assert shown(case("unrelated")) == [True, True]
    assert shown(case("where is my PARCEL")) == shown(case("reworded", id="plain")) == [True, False]
    assert shown(case(ODD.input)) == [False, True]
