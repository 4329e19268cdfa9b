import pytest

from tuner.core.hunks import FORMAT, Hunk, HunkError, apply_hunks, parse_hunks


@pytest.mark.parametrize(
    "above", ["a/b.py", "`a/b.py`", "**a/b.py**:", "File: ./a/b.py", "### a\\b.py", "a/b.py\n```python", "```\na/b.py"]
)
def test_a_path_is_read_as_models_write_it(above):
    reply = f"Here is the fix.\n{above}\n<<<<<<< SEARCH\nx\n=======\ny\n>>>>>>> REPLACE\n```"
    assert parse_hunks(reply.replace("\n", "\r\n")) == [Hunk("a/b.py", "x", "y")]


def test_a_hunk_without_a_path_follows_the_one_before_or_the_default():
    bare = Hunk("", "x", "y")
    hunks = parse_hunks(f"Like so:\n{bare}\n{Hunk('b.md', 'p', '')}\nAnd then:\n{bare}", "a.md")
    assert [hunk.path for hunk in hunks] == ["a.md", "b.md", "b.md"]


def test_the_format_that_models_are_shown_is_a_hunk():
    assert [hunk.path for hunk in parse_hunks(FORMAT)] == ["path/of/the/file"]


def test_an_underlined_heading_is_not_the_divider():
    hunk = Hunk("a.rst", "Title\n=====", "Heading!\n========")
    assert parse_hunks(str(hunk)) == [hunk]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("a.py\n<<<<<<< SEARCH\nx\n=======\ny", "no >>>>>>> REPLACE"),
        ("a.py\nx\n=======\ny\n>>>>>>> REPLACE", "no <<<<<<< SEARCH"),
        ("a.py\n<<<<<<< SEARCH\nx\n>>>>>>> REPLACE", "exactly one"),
        (str(Hunk("", "x", "y")), "names no file"),
        (str(Hunk("a/../../b.py", "x", "y")), "outside"),
        (str(Hunk("/b.py", "x", "y")), "outside"),
        (str(Hunk("C:b.py", "x", "y")), "outside"),
        (str(Hunk("./", "x", "y")), "outside"),
    ],
)
def test_a_broken_hunk_is_refused_with_its_cause(reply, cause):
    with pytest.raises(HunkError, match=cause):
        parse_hunks(reply)


@pytest.mark.parametrize(
    ("before", "search", "replace", "after"),
    [
        ("x = 10\nx = 1\n", "x = 1", "x = 2", "x = 10\nx = 2\n"),
        ("Be brief. Be kind.\n", "Be kind.", "Be exact.", "Be brief. Be exact.\n"),
        ("a  \r\nb\r\nc\r\n", "a\nb", "d\ne", "d\r\ne\r\nc\r\n"),
        ("a\nb\nc\n", "b", "", "a\nc\n"),
        ("a", "", "b", "a\nb\n"),
    ],
)
def test_a_hunk_changes_only_what_it_names(before, search, replace, after):
    assert apply_hunks({"f": before, "g": "same"}, [Hunk("f", search, replace)]) == {"f": after}


def test_hunks_build_on_one_another_and_can_make_a_file():
    assert apply_hunks({}, [Hunk("f", "", "a"), Hunk("f", "a", "b")]) == {"f": "b\n"}


@pytest.mark.parametrize(
    ("hunk", "cause"),
    [(Hunk("f", "z", ""), "does not hold"), (Hunk("f", "b", ""), "more than once"), (Hunk("g", "a", ""), "no file g")],
)
def test_one_hunk_that_does_not_apply_stops_them_all(hunk, cause):
    files = {"f": "a\nb\nb\n"}
    with pytest.raises(HunkError, match=f"Hunk 2: .*{cause}"):
        apply_hunks(files, [Hunk("f", "a", "c"), hunk])
    assert files == {"f": "a\nb\nb\n"}
