"""Cases as people pass them in Python."""

from dataclasses import dataclass

import numpy as np
import pytest

from tuner import Case, InputError, Project


@pytest.fixture
def dataset(tmp_path):
    with Project.init(tmp_path, model="m", base_url="http://127.0.0.1:9/v1") as project:
        yield project.dataset


def stored(dataset):
    return [(case.input, case.expected) for case in dataset.cases()]


@dataclass
class Pair:
    question: str
    answer: int


@pytest.mark.parametrize(
    "given",
    [
        [{"input": "a", "expected": 1}, Case(input="b", expected=2)],
        ({"Question": text, "Ground Truth": np.int64(n)} for n, text in enumerate("ab", 1)),
        {"question": ["a", "b"], "answer": [1, 2]},
        [("a", 1), ("b", 2)],
        [Pair("a", 1), Pair("b", 2)],
    ],
)
def test_the_usual_shapes_are_cases(dataset, given):
    assert dataset.add(given).added == 2
    assert stored(dataset) == [("a", 1), ("b", 2)]


def test_a_case_without_an_id_is_corrected_by_its_input_and_replaces_no_other_question(dataset):
    dataset.add(Case(input="a", expected="x", vars={"tier": "gold"}))
    assert dataset.add(Case(input="a", expected="y", vars={"tier": "gold"})).changed == 1
    others = [Case(input="a", expected="z"), Case(input="b", expected="1"), Case(input="b", expected="2")]
    assert (dataset.add(others).added, dataset.add(others).unchanged) == (3, 3)
    assert stored(dataset) == [("a", "y"), ("a", "z"), ("b", "1"), ("b", "2")]


def test_splits_can_be_given_by_key(dataset):
    dataset.add({"train": [("a", "x")], "validation": [Case(input="b", expected="y")], "test": [("c", "z")]})
    assert [case.split for case in dataset.cases()] == ["train", "dev", "test"]


def test_errors_name_keywords_and_add_nothing(dataset):
    rows = [{"frage": "a", "antwort": "x"}]
    with pytest.raises(InputError, match="Name it with input='COLUMN'"):
        dataset.add(rows)
    with pytest.raises(InputError, match="row 2: its input"):
        dataset.add([{"input": "a"}, {"input": float("nan")}])
    with pytest.raises(InputError, match="The cases are a str"):
        dataset.add("cases.csv")
    assert dataset.add(rows, input="frage", expected="antwort").added == 1
    assert stored(dataset) == [("a", "x")]
