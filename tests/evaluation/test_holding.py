from tuner.core.case import Case
from tuner.core.tries import Score, Try
from tuner.evaluation.holding import Bar
from tuner.evaluation.margin import margin_test
from tuner.evaluation.pairs import Measure, Pair

TRIES = [Try(case="", rev=1, key="", system="", graders="", draw="", score=Score(value=value)) for value in (0, 1)]


def pairs(gained, lost, cases=200):
    scores = [(0, 1)] * gained + [(1, 0)] * lost + [(1, 1)] * (cases - gained - lost)
    each = (Case(id=f"c{number}", input=f"q{number}") for number in range(cases))
    return [Pair(*(Measure(case, [TRIES[score]]) for score in both)) for case, both in zip(each, scores, strict=True)]


def test_a_system_that_scores_as_well_holds_however_few_the_test_cases():
    assert Bar(0.02, 10).holds(pairs(5, 5)) and Bar(0.02, 0).holds(pairs(0, 0))
    assert not Bar(0.02, 10).holds(pairs(5, 6))


def test_a_loss_holds_only_if_the_proof_would_pass_on_the_same_result():
    bar = Bar(0.05, 600)
    most = max(lost for lost in range(3, 20) if bar.holds(pairs(3, lost)))
    assert 3 < most < 3 + 0.05 * 200
    assert margin_test([[pair.difference] for pair in pairs(3, most)] * 3, 0.05) <= 0.025
    assert not Bar(0.05, 100).holds(pairs(3, most))


def test_a_tie_between_systems_that_often_disagree_is_not_safe():
    bar = Bar(0.05, 400)
    assert bar.is_safe(pairs(0, 0)) and bar.is_safe(pairs(30, 15)) and not bar.is_safe(pairs(20, 20))
