import random

import numpy as np
import pytest
from scipy import stats

from tuner.core.errors import InputError
from tuner.evaluation import margin as module
from tuner.evaluation.margin import fewest_cases, margin_test, parse_margin


def units(gained, lost, cases):
    return [[1.0]] * gained + [[-1.0]] * lost + [[0.0]] * (cases - gained - lost)


@pytest.mark.parametrize("text", ["1%", "1", "0.01", ".01", "1pt", "1 point", "1PP", " 1.0 % ", "0,01"])
def test_one_point_can_be_typed_in_many_ways(text):
    assert parse_margin(text) == 0.01


@pytest.mark.parametrize("text", ["0.5", "0", "-1", "100%", "nan", "one", "", "1e-2", "1" * 500])
def test_a_margin_that_is_ambiguous_or_impossible_is_refused(text):
    with pytest.raises(InputError):
        parse_margin(text)


@pytest.mark.parametrize(("gained", "lost", "cases", "margin"), [(0, 0, 30, 0.1), (5, 2, 40, 0.05), (1, 6, 25, 0.2)])
def test_the_exact_test_agrees_with_summing_scipys_multinomial(gained, lost, cases, margin):
    seen = module._score(gained, lost, cases, margin) - 1e-9
    every = [(g, x, cases - g - x) for g in range(cases + 1) for x in range(cases + 1 - g)]
    extreme = [table for table in every if module._score(*table[:2], cases, margin) >= seen]
    rates = np.linspace(1e-9, (1 - margin) / 2 - 1e-9, 150)
    p = max(stats.multinomial.pmf(extreme, cases, [q, q + margin, 1 - 2 * q - margin]).sum() for q in rates)
    assert margin_test(units(gained, lost, cases), margin) == pytest.approx(p, rel=0.01)


def test_the_score_test_of_graded_scores_is_tangos_on_passes_and_misses():
    for gained, lost in [(0, 0), (4, 0), (9, 5)]:
        above = {1.05: gained, -0.95: lost, 0.05: 100 - gained - lost}
        variance = module._null_variance({value: n for value, n in above.items() if n}, -0.95)
        assert (gained - lost + 5) / (100 * variance) ** 0.5 == pytest.approx(module._score(gained, lost, 100, 0.05))


def test_agreeing_on_a_few_cases_does_not_show_a_small_margin():
    assert fewest_cases(0.01, 0.025) == 368
    assert margin_test(units(0, 0, 367), 0.01) > 0.025 > margin_test(units(0, 0, 450), 0.01)
    assert margin_test([[0.001]] * 100, 0.01) > 0.025
    assert margin_test([[0.0] * 50] * 20, 0.01) > 0.025


@pytest.mark.parametrize("cases", [15, 60])
def test_graded_scores_that_are_the_margin_lower_are_seldom_called_within_it_in_simulation(cases):
    rng = random.Random(0)
    values, weights = (-1, -0.25, 0, 0.25), (0.1, 0.2, 0.5, 0.2)
    shown = sum(margin_test([[d] for d in rng.choices(values, weights, k=cases)], 0.1) <= 0.025 for _ in range(1000))
    assert shown <= 25
