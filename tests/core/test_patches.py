import difflib
import random

import pytest

from tuner.core.errors import InputError
from tuner.core.patches import parse_patch


@pytest.mark.parametrize("context", [0, 3])
def test_any_diff_turns_its_first_text_into_its_second(context):
    rng = random.Random(0)
    for _ in range(200):
        old, new = (rng.choices(["a\n", "b\n", "\n", "-- c\n", "++ d\n"], k=rng.randrange(12)) for _ in range(2))
        for patch in parse_patch("".join(difflib.unified_diff(old, new, "a/x", "b/x", n=context))):
            assert patch.apply("".join(old)) == "".join(new)


def test_a_section_that_has_moved_and_a_missing_line_end_are_followed():
    (patch,) = parse_patch(
        '--- "a/\\303\\251"\n+++ "b/\\303\\251"\n@@ -1 +1 @@\n-a\n+b\n\\ No newline at end of file\n'
    )
    assert (patch.path, patch.apply("new\na\n")) == ("b/é", "new\nb")


def test_a_section_with_more_lines_than_it_says_is_refused_and_not_cut_short():
    with pytest.raises(InputError):
        parse_patch("--- a/x\n+++ b/x\n@@ -1 +1,2 @@\n a\n+b\n+c\n")


@pytest.mark.parametrize(
    ("section", "before", "after"),
    [
        ("@@ -1 +1 @@\n-\ufeffa\n+\ufeffb\n", "a\n", "b\n"),
        ("@@ -1 +1 @@\n-\ufeff\n\\ No newline at end of file\n+\ufeffb\n", "", "b\n"),
        ("@@ -2 +2 @@\n-\ufeffb\n+\ufeffc\n", "a\n\ufeffb\n", "a\n\ufeffc\n"),
    ],
)
def test_only_the_start_of_a_file_is_a_byte_order_mark(section, before, after):
    assert parse_patch(f"--- a/x\n+++ b/x\n{section}")[0].apply(before) == after


@pytest.mark.parametrize(("name", "path"), [('"a\\"b\\""', 'a"b"'), ('"3\\"', "3/"), ('"\\x\\777"', "/x/777")])
def test_a_quoted_name_is_read_whatever_its_escapes(name, path):
    assert parse_patch(f"--- a\n+++ {name}\n")[0].path == path


@pytest.mark.parametrize("counts", [f"-{'9' * 5000} +1", "-1,x +1"], ids=["vast", "broken"])
def test_a_section_whose_counts_cannot_be_read_is_refused_and_not_skipped(counts):
    with pytest.raises(InputError, match="broken `@@` line"):
        parse_patch(f"--- a/x\n+++ b/x\n@@ {counts} @@\n-a\n+b\n")
