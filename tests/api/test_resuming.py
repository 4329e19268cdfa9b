"""A call that ends early loses nothing, and no call reuses what another function answered."""

import os
import signal
from collections import Counter
from functools import partial

import pytest

from tests.api.routing import PROMPT, ROWS, route
from tuner import TunerError, optimize
from tuner.models import sending

quiet = partial(optimize, PROMPT, ROWS, progress=False)


class Model:
    """Counts its calls, and presses Ctrl-C at one of them."""

    def __init__(self, stop_at=None, name="small"):
        self.calls, self.stop_at, self.name = [], stop_at, name

    def task(self, prompt, input):
        self.calls.append((prompt, input))
        if len(self.calls) == self.stop_at:
            os.kill(os.getpid(), signal.SIGINT)
        return route(prompt, input)


def test_after_ctrl_c_the_same_call_pays_for_nothing_twice():
    whole, model = Model(), Model(stop_at=40)
    unbroken = quiet(task=whole.task, workers=1)
    with pytest.raises(KeyboardInterrupt, match="same call again to resume") as stop:
        quiet(task=model.task, workers=1)
    assert stop.value.result.proof is None and len(model.calls) < len(whole.calls)
    resumed = quiet(task=model.task, workers=1)
    assert (resumed.prompt, resumed.proof) == (unbroken.prompt, unbroken.proof)
    assert Counter(model.calls) == Counter(whole.calls)


@pytest.mark.parametrize("how", ["same", "changed", "fresh"])
def test_an_unfinished_run_is_reused_only_by_the_task_as_it_was(how):
    model = Model()
    first = quiet(task=model.task, workers=1, max_calls=5)
    assert (first.proof, len(model.calls)) == (None, 5) and "`max_calls` sets the limit" in first.message
    model.name = "large" if how == "changed" else model.name
    quiet(task=model.task, workers=1, max_calls=5, fresh=how == "fresh")
    assert len(set(model.calls)) == (10 if how == "same" else 5)


def test_a_mended_metric_grades_the_replies_that_were_paid_for():
    model = Model()
    with pytest.raises(TunerError, match="The metric raised KeyError: 'gold'") as error:
        quiet(task=model.task, metric=lambda case, reply: reply == case["gold"])
    assert isinstance(error.value.__cause__, KeyError) and len(model.calls) >= 10
    quiet(task=model.task, metric=lambda case, reply: reply == case["answer"])
    assert [prompt for prompt, _ in model.calls].count(PROMPT) == len(ROWS) + 8  # The dev cases, twice for noise.


def test_a_task_that_raises_is_tried_again_and_never_scored(monkeypatch):
    monkeypatch.setattr(sending, "FIRST_WAIT", 0)
    asked = Counter()

    def task(prompt, input):
        asked[input] += 1
        if input == "down" or asked[input] == 1:
            raise ConnectionError("No route")
        return "x"

    rows = [{"input": text, "expected": "x"} for text in ("down", "a", "b", "c", "d")]
    result = optimize(PROMPT, rows, task=task, progress=False)
    assert (result.proof.after, result.proof.cases, len(result.proof.unresolved)) == (1, 4, 1)
    assert "The task raised ConnectionError: No route" in repr(result)


@pytest.mark.parametrize("broken", ["task", "analyst"])
def test_a_function_that_always_raises_stops_the_run_with_its_own_error(broken, monkeypatch):
    monkeypatch.setattr(sending, "FIRST_WAIT", 0)
    functions = {"task": route, "analyst": str} | {broken: lambda *arguments: 1 / 0}
    with pytest.raises(TunerError, match=f"The {broken} raised ZeroDivisionError") as error:
        quiet(**functions, levers=["prose"])
    assert isinstance(error.value.__cause__, ZeroDivisionError) and "tuner start" not in str(error.value)
