import numpy as np
import pytest
from scipy import stats

from tuner.experiments.bootstrap import DIFFERENCES, SCORES, resample


def alone(cases):
    return [str(number) for number in range(cases)]


def test_over_many_cases_and_one_seed_it_agrees_with_scipys_bootstrap():
    values = np.random.default_rng(0).choice([-1.0, 0.0, 1.0], 600, p=[0.1, 0.7, 0.2])
    theirs = stats.bootstrap((values,), np.mean, method="percentile", n_resamples=4000, rng=0).confidence_interval

    ours = resample([values], alone(600), DIFFERENCES)

    assert (ours.low, ours.high) == pytest.approx(tuple(theirs), abs=0.004)


@pytest.mark.parametrize("means", [[0.28, 0.3, 0.35], [0.2, 0.25, 0.3, 0.32, 0.4]])
def test_where_only_seeds_differ_it_is_close_to_students_interval(means):
    theirs = stats.ttest_1samp(means, 0).confidence_interval()

    ours = resample([[mean] * 2000 for mean in means], alone(2000), DIFFERENCES)

    assert (ours.low, ours.high) == pytest.approx(tuple(theirs), abs=0.01)


def test_with_three_seeds_that_differ_it_covers_the_truth():
    generator, covered = np.random.default_rng(0), 0
    for run in range(300):
        table = generator.random((3, 60)) < generator.uniform(0.2, 0.8, (3, 1))
        found = resample(table, alone(60), SCORES, seed=run, draws=1000)
        covered += found.low <= 0.5 <= found.high

    assert covered / 300 >= 0.92


def test_cases_that_all_agree_leave_doubt_and_three_of_them_prove_nothing():
    none, few = resample([[0.0] * 30] * 3, alone(30), DIFFERENCES), resample([[1.0] * 3] * 3, alone(3), DIFFERENCES)

    assert none.low < -0.05 and none.high > 0.05 and none.p == 1
    assert few.p > 0.05


def test_the_cases_of_a_unit_are_one_piece_of_evidence():
    values = [1.0, 0.0, 1.0, -1.0, 1.0, 0.0, 0.0, 1.0]

    repeated = resample([values * 10], alone(8) * 10, DIFFERENCES)

    assert repeated == resample([values], alone(8), DIFFERENCES)
