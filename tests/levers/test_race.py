from types import SimpleNamespace

import pytest

from tuner.core.case import Case
from tuner.core.protocols import Draft
from tuner.levers.race import Race

MISSES, PASSES = [Case(id="m")], [Case(id=f"p{n}") for n in range(4)]


def run(system, cases, again=0):
    """The draft mends the miss. On its first draw it also slips on one case."""

    def passes(case):
        return case.id != "m" if system == "parent" else case.id != "p0" or again > 0

    return [SimpleNamespace(case=c.id, value=float(passes(c)), passed=passes(c), failed=False) for c in cases]


@pytest.mark.parametrize(("noisy", "fault"), [(True, ""), (False, "on 5 train cases it won 1 and lost 1")])
def test_on_a_noisy_model_a_slip_does_not_hide_a_small_gain(noisy, fault):
    (draft,) = Race("parent", run, MISSES, PASSES, 0.2, noisy=noisy).rank([Draft("draft", "a rule")])
    assert (draft.fault, draft.mended) == (fault, ["m"])
