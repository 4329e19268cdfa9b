import json

import pytest

from tuner.core.answers import closed_answers
from tuner.core.errors import InputError


@pytest.mark.parametrize(
    "answers",
    [
        ["billing", "returns"],
        ["1", "2", "10"],
        ["true", "false"],
        ['{"z": "high", "a": {"x": true, "y": null}}', '{"z": "low", "a": {"x": false, "y": 2}}'],
        ['{"team":"caf\\u00e9","tags":["b","a"]}', '{"team":"bar","tags":[]}', '{"team":"bar","tags":["a"]}'],
        ['{"team": "a", "extra": {"why": "late"}, "tags": ["x"]}', '{"team": "b"}'],
        ['["urgent", "billing"]', '["billing"]', "[]", '["urgent", "bug"]'],
        [json.dumps({"a": 1}, indent=2), json.dumps({"a": {"b": 2}}, indent=2)],
    ],
)
def test_every_train_answer_can_be_given_as_it_was_spelt(answers):
    found = closed_answers(answers * 2)
    assert [found.spell(found.picks(answer)) for answer in answers] == answers


def test_fields_and_items_combine_in_ways_that_no_case_had():
    found = closed_answers(['{"a": "x", "tags": ["p"]}', '{"a": "y", "tags": ["q"]}'] * 2)
    assert found.sizes == [2, 2, 2]
    assert found.spell(found.picks('{"tags": ["q", "p"], "a": "X"}')) == '{"a": "x", "tags": ["p", "q"]}'
    assert [found.picks(other) for other in ('{"a": "z", "tags": []}', '{"tags": []}', "x", "[]")] == [None] * 4


def test_a_label_takes_its_commonest_spelling():
    assert closed_answers(["Bug", "bug", " bug ", "sales"]).labels == ["bug", "sales"]


@pytest.mark.parametrize(
    ("answers", "named"),
    [
        ([f"The parcel number {n} is on its way." for n in range(20)] + ["Hello."] * 20, "The train answers"),
        ([str(n) for n in range(20)] + ["1"] * 20, "The train answers"),
        ([f"city{n}" for n in range(20)], "The train answers"),
        ([json.dumps({"team": "a", "gist": f"wants a refund of order {n}"}) for n in range(9)], "`gist`"),
        ([json.dumps({f"name{n}": "person"}) for n in range(9)], "The keys"),
    ],
)
def test_open_ended_answers_are_refused(answers, named):
    with pytest.raises(InputError, match=f"{named}.* open-ended"):
        closed_answers(answers)


def test_rare_labels_are_closed_and_listed_ones_always_are():
    assert len(closed_answers(["common"] * 12 + [f"rare_{n}" for n in range(12)]).labels) == 13
    assert closed_answers(["c", "B", "d", "e"], ["b", "a"]).labels == ["b", "a", "c", "d", "e"]


def test_an_accent_written_in_two_ways_is_one_label_as_it_is_to_the_grader():
    assert closed_answers(["caf\u00e9", "caf\u00e9", "Cafe\u0301", "tea"]).labels == ["caf\u00e9", "tea"]
