import random
from statistics import fmean

import pytest

from tuner.core.case import Case
from tuner.core.tries import Score, Try
from tuner.evaluation.cascade import lowest_threshold
from tuner.evaluation.holding import Bar
from tuner.evaluation.margin import margin_test
from tuner.evaluation.pairs import Measure, Pair

TRIES = [Try(case="", rev=1, key="", system="", graders="", draw="", score=Score(value=value)) for value in (0, 1)]
CASES = [Case(id=f"c{number}", input=f"q{number}") for number in range(150)]


@pytest.fixture(autouse=True)
def _quick_proofs(monkeypatch):
    monkeypatch.setattr("tuner.evaluation.margin._EXACT_CASES", 0)  # The score test is a little stricter.


def draw(rng, cases):
    """The cheap model is right as often as it is sure, 80% in all. The dear one gets 91%, and errs on hard cases."""
    sure = [rng.betavariate(2, 0.5) for _ in range(cases)]
    return [(p, rng.random() < 0.55 + 0.45 * p, rng.random() < p) for p in sure]


def paired(rows):
    sides = ((p, *(Measure(case, [TRIES[ok]]) for ok in both)) for case, (p, *both) in zip(CASES, rows, strict=False))
    return [(p, Pair(dear, cheap)) for p, dear, cheap in sides]


def proofs(fit):
    """Simulate 25 projects with 150 dev and 300 test cases, and return each one's proof and share handed on."""
    rng = random.Random(0)
    for _ in range(25):
        threshold, test = fit(draw(rng, 150)), draw(rng, 300)
        changes = [[cheap - dear if p > threshold else 0] for p, dear, cheap in test]
        yield margin_test(changes, 0.03) <= 0.025, fmean(p <= threshold for p, _, _ in test)


def test_the_proof_usually_holds_and_the_cheap_model_still_takes_a_part():
    held, handed_on = map(fmean, zip(*proofs(lambda dev: lowest_threshold(paired(dev), Bar(0.03, 300))), strict=True))
    assert held >= 2 / 3  # The chance that `Bar` aims for. Over 100 such projects, 80 hold.
    assert handed_on < 0.8


def test_a_threshold_that_only_keeps_dev_within_the_margin_seldom_holds():
    def naive(dev):
        return min(t for t, _, _ in dev if fmean(cheap - dear if p > t else 0 for p, dear, cheap in dev) >= -0.03)

    assert fmean(held for held, _ in proofs(naive)) < 0.3


def test_a_few_cases_without_a_loss_earn_no_trust():
    rows = [(n / 100, True, True) for n in range(1, 100)]
    assert lowest_threshold(paired(rows[:20]), Bar(0.02, 1000)) is None
    assert 0 <= lowest_threshold(paired(rows), Bar(0.02, 1000)) < 0.01


def test_confidences_that_differ_only_far_behind_the_point_are_told_apart():
    rows = [(1 - 1e-9, True, True)] * 100 + [(1 - 3e-9, True, False)] * 50
    assert 1 - 3e-9 <= lowest_threshold(paired(rows), Bar(0.02, 1000)) < 1 - 1e-9
