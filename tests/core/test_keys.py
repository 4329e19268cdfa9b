from functools import partial

from tuner.core.keys import all_variables, hidden, longest_first, named_like_keys, on_strings


def test_a_key_that_begins_with_a_slash_is_found_and_the_path_of_a_key_file_is_not(tmp_path):
    variables = {"AWS_SECRET": "/9x+Qk2LmT0aZr ", "SSH_KEY": str(tmp_path), "COLOUR": "a long shade of blue"}
    assert named_like_keys(variables.items()) == {"/9x+Qk2LmT0aZr"}


def test_a_key_inside_another_leaves_no_part_of_either_anywhere_in_the_data():
    hide = partial(hidden, keys=longest_first(["abcdefgh", "abcdefgh-12345678", "abc"], 8))
    assert on_strings({"abcdefgh": [1, "abc abcdefgh-12345678"]}, hide) == {"[key]": [1, "abc [key]"]}


def test_a_value_in_dotenv_is_found_although_the_environment_has_another(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "exported")
    (tmp_path / ".env").write_text("MY_KEY=written\nBARE\n")
    assert [value for name, value in all_variables(tmp_path) if name in ("MY_KEY", "BARE")] == ["exported", "written"]
