import pytest

from tuner.core.config.document import Document
from tuner.core.config.edit import with_key

AT = ("agents", "main", "examples")
QUIRKY = """\
# Mine.
models:   {small: {name: "x"}}   # odd spacing

agents:
    main:
        model: small    # why this one
        tools:
        - search

    # the second agent
    other:
        model: 'small'
"""


def edit(text, value, encoding="utf-8"):
    return with_key(Document("agents.yaml", text.encode(encoding)), AT, value).raw.decode(encoding)


def test_a_new_key_adds_lines_in_the_users_indentation_and_changes_no_other():
    added = "        examples:\n            file: f\n"
    assert edit(QUIRKY, {"file": "f"}) == QUIRKY.replace("        - search\n", f"        - search\n{added}")


def test_removing_what_was_added_gives_the_same_bytes_back():
    assert edit(edit(edit(QUIRKY, {"file": "f"}), {"file": "g", "nearest": 4}), None) == QUIRKY


def test_a_comment_inside_a_replaced_block_survives():
    text = "agents:\n  main:\n    examples:\n      file: f  # chosen with care\n    model: m\n"
    assert "# chosen with care" in edit(text, {"file": "g"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encoding_and_line_ends_stay(encoding):
    text = "# café\r\nagents:\r\n  main:\r\n    model: m\r\n"
    assert edit(text, "f", encoding) == f"{text}    examples: f\r\n"


def test_flow_style_is_edited_too():
    edited = edit("agents: {main: {model: m}}  # terse\n", {"file": "f"})
    assert Document("agents.yaml", edited.encode()).data["agents"]["main"] == {"model": "m", "examples": {"file": "f"}}
    assert "# terse" in edited
