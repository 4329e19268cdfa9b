from collections import Counter

from tests.dataset.samples import made
from tuner.core.case import RubricLine
from tuner.dataset.sampler import order, order_ids


def test_classes_take_turns_and_only_the_seed_decides():
    cases = made(30, classes=3)
    taken = order(cases, 1)
    assert all(len({case.class_ for case in taken[n : n + 3]}) == 3 for n in range(0, 30, 3))
    assert taken == order(cases[::-1], 1) != order(cases, 2)


def test_rubric_cases_come_first_in_their_class():
    cases = [*made(20), *made(4, prefix="r", rubric=[RubricLine(id="r1", text="Is kind")])]
    assert {case.id for case in order(cases, 0)[:4]} == {"r0", "r1", "r2", "r3"}


def test_weights_scale_a_class_and_zero_leaves_it_out():
    taken = order_ids([(f"{name}{n}", name, False) for name in "abc" for n in range(40)], 0, {"a": 3, "c": 0})
    assert Counter(id[0] for id in taken[:20]) == {"a": 15, "b": 5} and len(taken) == 80
