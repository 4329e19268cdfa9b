"""The gate and the proof on a runner that looks its scores up."""

import random

import pytest

from tuner.core.case import Case
from tuner.core.config.settings import GateSettings
from tuner.core.messages import Usage
from tuner.core.protocols import Candidate
from tuner.core.tries import Score, Trajectory, Try
from tuner.evaluation.gate import Gate, gate_for, keeps
from tuner.evaluation.pairs import Side, UndecidedError, compare
from tuner.evaluation.proof import prove


class Scripted:
    """A system is a name. Its scores are a list by case, or a function of case and draw; None is an outage."""

    def __init__(self, tokens=(100, 100), finish="stop", **scores):
        self.finish = finish
        self.scores, self.tokens, self.ran = scores, dict(zip(scores, tokens, strict=False)), []

    def stream(self, system, work, stage, **_):
        for case, draw in work:
            self.ran.append((system, draw))
            scores = self.scores[system]
            value = scores(int(case.id), draw) if callable(scores) else scores[int(case.id)]
            yield Try(
                **{"case": case.id, "rev": 1, "key": "k", "system": system, "graders": "g", "draw": draw},
                trajectory=Trajectory(usage=Usage(input_tokens=self.tokens[system]), finish=self.finish),
                score=None if value is None else Score(value=value),
                error="down" if value is None else "",
            )

    def count(self, system):
        return sum(name == system for name, _ in self.ran)


def numbered(size):
    return [Case(id=str(n), input=f"question {n}") for n in range(size)]


def judge(runner, size, noisy=False, bar=None, **settings):
    return Gate(runner, GateSettings(**settings), numbered(size), noisy).judge("old", "new", "c1", bar)


@pytest.mark.parametrize(
    ("gained", "lost", "sign", "strict"),
    [(0, 0, False, False), (1, 0, False, True), (2, 0, True, True), (2, 1, False, False), (3, 1, True, False)],
)
def test_the_two_rules(gained, lost, sign, strict):
    differences = [1] * gained + [-1] * lost + [0] * 10
    assert keeps(differences, GateSettings()) == sign
    assert keeps(differences, GateSettings(rule="strict")) == strict


def test_a_candidate_that_mends_nothing_is_run_only_on_its_parents_misses():
    scores = [1] * 90 + [0] * 10
    runner = Scripted(old=scores, new=scores)
    assert not judge(runner, 100).keep
    assert runner.count("new") == 9


@pytest.mark.parametrize("levels", [(0, 1), (0, 0.25, 0.5, 1)])
def test_stopping_early_never_changes_the_decision(levels):
    rng, stopped, kept = random.Random(0), 0, 0
    for _ in range(150):
        old, new = ([rng.choice(levels) for _ in range(16)] for _ in range(2))
        ruling = judge(Scripted(old=old, new=new), 16)
        assert ruling.keep == keeps([b - a for a, b in zip(old, new, strict=True)], GateSettings())
        stopped, kept = stopped + (len(ruling.pairs) < 16), kept + ruling.keep
    assert stopped > 20 and kept > 20


def test_a_candidate_is_not_run_to_the_end_once_it_cannot_catch_its_rival():
    runner = Scripted(old=[0] * 20, new=[0, 1] * 10)
    assert "rival" in judge(runner, 20, bar=0.9).why
    assert runner.count("new") == 5


def test_a_cheaper_system_is_kept_when_it_gains_as_many_as_it_loses():
    level = {"old": [0] + [1] * 19, "new": [1] * 19 + [0]}
    assert judge(Scripted(tokens=(100, 50), **level), 20).keep
    assert not judge(Scripted(tokens=(100, 50), finish="too_long", **level), 20).keep
    assert not judge(Scripted(tokens=(100, 99), **level), 20).keep
    assert not judge(Scripted(tokens=(100, 50), **level), 20, keep_cheaper=False).keep
    assert not judge(Scripted(tokens=(100, 50), old=[1] * 20, new=level["new"]), 20).keep


def test_a_few_unresolved_pairs_count_against_the_candidate_and_more_leave_it_undecided():
    old = [0, 0] + [1] * 18
    assert judge(Scripted(old=old, new=[1] * 20), 20).keep
    ruling = judge(Scripted(old=old, new=[1] * 19 + [None]), 20)
    assert not ruling.keep
    assert "could not run 19" in ruling.why and ruling.lost == []
    with pytest.raises(UndecidedError):
        judge(Scripted(old=old, new=[None] * 20), 20)


def test_on_a_noisy_model_a_loss_must_be_seen_again():
    def new(case, draw):
        return int(not (case == 5 and draw == "candidate-0"))

    old = [0] + [1] * 19
    runner = Scripted(old=old, new=new)
    assert judge(runner, 20, noisy=True, rule="strict").keep
    assert ("new", "0") not in runner.ran, "the draw that will be its baseline must stay fresh"
    assert not judge(Scripted(old=old, new=lambda case, draw: int(case != 5)), 20, noisy=True, rule="strict").keep


def proof(old, new, number=1, cases=None):
    runner = Scripted(old=old, new=new)
    return prove(compare(runner, Side("old", "v01"), Side("new", "v02"), cases or numbered(len(old)), "proof"), number)


def test_only_a_clear_difference_earns_a_verdict_and_a_second_look_needs_more():
    def gaining(n):
        return [0] * n + [1] * (30 - n), [1] * 30

    assert proof(*gaining(5)).verdict == "unproven"
    assert proof(*gaining(6)).verdict == "better"
    assert proof(*gaining(6), number=2).verdict == "unproven"
    assert proof(*reversed(gaining(6))).verdict == "worse"


def test_outages_are_not_scores_and_cannot_make_a_proof_worse():
    result = proof([1] * 30, [1] * 20 + [None] * 10)
    assert (result.after, result.verdict, len(result.unresolved)) == (1, "unproven", 10)


def test_copies_of_one_case_are_one_piece_of_evidence():
    copies = [Case(id=str(n), input="the same") for n in range(10)]
    assert proof([0] * 10, [1] * 10, cases=copies).verdict == "unproven"


def test_strict_keeps_a_real_gain_among_35_noisy_cases_and_refuses_a_real_loss():
    def kept(seed, lost):
        def noisy(name, passing):
            return lambda case, draw: int(case in passing and random.Random(f"{seed}{name}{case}{draw}").random() > 0.1)

        runner = Scripted(old=noisy("old", range(28)), new=noisy("new", range(lost, 32)))
        return judge(runner, 35, noisy=True, rule="strict").keep

    assert sum(kept(seed, 0) for seed in range(30)) >= 24
    assert sum(kept(seed, 2) for seed in range(30)) <= 2


def test_a_gain_beyond_doubt_is_not_run_again():
    runner = Scripted(old=[0] * 10 + [1] * 10, new=[1] * 20)
    assert judge(runner, 20, noisy=True).keep
    assert runner.count("new") == 20


def test_a_doubtful_gain_is_run_again_on_both_sides():
    runner = Scripted(old=[0] * 3 + [1] * 17, new=[1] * 20)
    assert judge(runner, 20, noisy=True).keep
    assert runner.ran.count(("old", "again-0")) == runner.ran.count(("new", "again-0")) == 3


def test_a_system_that_passes_nothing_is_not_kept_for_being_cheaper():
    assert not judge(Scripted(tokens=(100, 50), old=[0] * 20, new=[0] * 20), 20).keep


@pytest.mark.parametrize(
    ("role", "given", "kept"),
    [
        ("main", {}, [False, False, False]),
        ("fine-tune", {}, [True, False, False]),
        ("fit", {}, [True, True, False]),
        ("fine-tune", {"threshold": 0.2}, [False, False, False]),
        ("fit", {"threshold": 0.2}, [False, False, False]),
    ],
)
def test_an_encoder_needs_a_net_gain_to_be_fine_tuned_and_a_draw_to_be_fitted(role, given, kept):
    candidate = Candidate(number=1, lever="weights", parent="old", hash="new", summary="", role=role)
    rulings = []
    for gains in (3, 2, 1):  # Against two losses.
        runner = Scripted(old=[1, 1, 0, 0, 0], new=[0, 0, *[1] * gains, *[0] * (3 - gains)])
        rulings.append(gate_for(candidate, runner, GateSettings(**given), numbered(5), False).judge("old", "new", "c1"))
    assert [ruling.keep for ruling in rulings] == kept
