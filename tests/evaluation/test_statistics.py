import random
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from scipy import stats

from tuner.evaluation import statistics
from tuner.evaluation.statistics import fisher_test, is_significant, paired_interval, paired_test, sign_test


@pytest.mark.parametrize(("gained", "lost"), [(1, 0), (2, 0), (4, 2), (0, 3), (40, 25), (900, 850)])
def test_the_sign_test_agrees_with_scipy(gained, lost):
    assert sign_test(gained, lost) == pytest.approx(
        stats.binomtest(gained, gained + lost, alternative="greater").pvalue
    )
    assert paired_test([1] * gained + [0] * 5 + [-1] * lost) == sign_test(gained, lost)


@pytest.mark.parametrize("seed", range(20))
def test_the_permutation_test_agrees_with_counting_every_flip_in_exact_fractions(seed):
    rng = random.Random(seed)
    exact = [Fraction(rng.randint(-4, 6), 6) for _ in range(9)]
    flips = [sum(s * d for s, d in zip(signs, exact, strict=True)) for signs in product((1, -1), repeat=9)]
    p = sum(total >= sum(exact) for total in flips) / len(flips)
    assert paired_test([float(d) for d in exact]) == p
    assert [is_significant([float(d) for d in exact], level) for level in (0.05, 0.35)] == [p <= 0.05, p <= 0.35]


def test_the_sampled_test_is_close_to_the_exact_one(monkeypatch):
    rng = random.Random(1)
    differences = [rng.randint(-8, 10) / 10 for _ in range(45)]
    exact = paired_test(differences)
    monkeypatch.setattr(statistics, "_EXACT_WORK", 0)
    assert paired_test(differences) != exact
    assert paired_test(differences) == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize(
    ("size", "gain", "loss"), [(20, 0.05, 0.0), (30, 0.2, 0.1), (100, 0.02, 0.01), (64, 0.6, 0.02)]
)
def test_the_interval_covers_the_truth_at_small_sizes_in_simulation(size, gain, loss):
    rng, covered = random.Random(0), 0
    for _ in range(1000):
        drawn = rng.choices((1, -1, 0), (gain, loss, 1 - gain - loss), k=size)
        low, high = paired_interval([[d] for d in drawn])
        covered += low <= gain - loss <= high
    assert covered >= 930


def test_the_interval_is_bonett_and_prices_and_copies_of_a_case_do_not_narrow_it():
    differences = [1] * 12 + [-1] * 3 + [0] * 35
    up, down = 13 / 52, 4 / 52
    spread = stats.t.ppf(0.975, 51) * ((up + down - (up - down) ** 2) / 52) ** 0.5
    assert paired_interval([[d] for d in differences]) == pytest.approx(
        (up - down - spread, up - down + spread), abs=2e-4
    )
    assert paired_interval([[d] * 3 for d in differences]) == pytest.approx(paired_interval([[d] for d in differences]))


@pytest.mark.parametrize("seed", range(5))
def test_the_permutation_test_agrees_with_scipy(seed):
    rng = random.Random(seed)
    differences = [rng.randint(-5, 8) / 8 for _ in range(10)]
    found = stats.permutation_test([differences], np.sum, permutation_type="samples", alternative="greater")
    assert paired_test(differences) == pytest.approx(found.pvalue)


@pytest.mark.parametrize(("first", "second", "tries"), [(5, 0, 5), (4, 1, 5), (0, 0, 5), (3, 9, 15), (15, 15, 15)])
def test_fishers_test_agrees_with_scipy(first, second, tries):
    table = [[first, tries - first], [second, tries - second]]
    assert fisher_test(first, second, tries) == pytest.approx(stats.fisher_exact(table, alternative="greater").pvalue)


def test_the_interval_is_scipys_student_one_over_the_cases_with_a_gain_and_a_loss_added():
    differences = [0.5, -0.25, 0, 0, 1, 0.75, 0, -1, 0.25] * 4
    padded = [*differences, 1, -1]
    expected = stats.t.interval(0.95, len(padded) - 1, np.mean(padded), stats.sem(padded, ddof=0))
    assert paired_interval([[d] for d in differences]) == pytest.approx(expected, abs=3e-4)


@pytest.mark.parametrize("loss", [0, 0.02, 0.2])
def test_on_30_cases_the_exact_coverage_is_93_percent_at_every_rate_of_gains(loss):
    tables = np.array([(g, x, 30 - g - x) for g in range(31) for x in range(31 - g)])
    low, high = np.array([paired_interval([[1]] * g + [[-1]] * x + [[0]] * same) for g, x, same in tables]).T
    for gain in np.arange(0.001, 1 - loss, 0.002):
        covering = tables[(low <= gain - loss) & (gain - loss <= high)]
        assert stats.multinomial.pmf(covering, 30, [gain, loss, 1 - gain - loss]).sum() >= 0.93
