"""The audit's estimator, on simulated graders and people. benchmarks/audit.py runs these at length."""

import pytest

from benchmarks.audit import GRADERS, simulate
from tuner.evaluation.audit import Population, Span, estimate, level, sampling_order, span_of


def estimate_of(gains, predicted, size, units=None, settled=None, blank=()):
    order = sampling_order({n: gain for n, gain in enumerate(predicted) if n not in (settled or ())}, "seed")
    sample = {n: Span(-1, 1) if n in blank else Span(gains[n], gains[n]) for n in order[:size]}
    return estimate(Population(units or range(len(gains)), predicted, settled or {}), sample, level(1))


@pytest.mark.parametrize(
    ("grader", "cases", "size", "copies"),
    [("blind to losses", 300, 20, 1), ("rarely backwards", 300, 100, 1), ("backwards", 300, 100, 10)],
)
def test_the_interval_covers_the_gain_however_wrong_the_grader_is(grader, cases, size, copies):
    assert simulate(GRADERS[grader], cases, size, copies, draws=200).covered >= 0.94


def test_a_good_grader_narrows_the_interval_and_a_backwards_one_does_not_mislead():
    gains = [1, 1, -1, *[0] * 7] * 100
    alone, helped, backwards = (estimate_of(gains, [g * sign for g in gains], 100) for sign in (0, 1, -1))
    assert helped.high - helped.low < 0.7 * (alone.high - alone.low)
    assert [alone.gain, helped.gain, backwards.gain] == pytest.approx([0.1] * 3, abs=0.06)


@pytest.mark.parametrize("size", [1, 2, 10, 100])
def test_seeing_no_disagreement_leaves_room_for_those_not_seen(size):
    found = estimate_of([0] * 1000, [0] * 1000, size)
    assert found.high == -found.low >= min(3 / size, 0.3)


def test_five_gains_on_all_the_cases_prove_no_more_than_they_would_in_a_proof():
    verdicts = [estimate_of(gains := [1] * won + [0] * 30, gains, won + 30).verdict for won in (5, 6)]
    assert verdicts == ["unproven", "better"]


def test_copies_of_a_few_cases_count_as_a_few_cases():
    gains = [1, 1, 1, 0, 0] * 40
    assert estimate_of(gains, gains, 100).verdict == "better"
    assert estimate_of(gains, gains, 100, units=[0, 1, 2, 3, 4] * 40).verdict == "unproven"


def test_identical_replies_dilute_the_gain():
    gains = [1] * 100 + [0] * 300
    found = estimate_of(gains, [0] * 400, 50, settled=dict.fromkeys(range(100, 400), Span(0, 0)))
    assert found.low < found.gain == pytest.approx(0.25) and 0.25 < found.high < 0.31


def test_leaving_the_losses_unrated_shows_no_gain():
    gains = [1, -1, 0] * 100
    whole, selective = (estimate_of(gains, [1] * 300, 90, blank=blank) for blank in ((), range(1, 300, 3)))
    assert selective.low == whole.low < 0 < whole.high < selective.high
    assert (span_of(None, 1), span_of(1, None), span_of(0, 0.5)) == ((0, 1), (-1, 0), (0.5, 0.5))


def test_any_number_of_looks_stays_within_the_level_of_a_proof():
    assert sum(level(look) for look in range(1, 10_000)) <= 0.025
    assert level(1, number=2) == level(1) / 2


def test_a_sample_follows_from_its_seed_and_takes_the_graders_flips_at_twice_the_rate():
    gains = {str(n): float(n < 200) for n in range(1000)}
    order = sampling_order(gains, "a")
    assert order == sampling_order(dict(reversed(gains.items())), "a") != sampling_order(gains, "b")
    assert sum(gains[id] for id in order[:120]) == 40
