import pytest

from tests.sandbox.support import evaluate, project, write
from tuner.agent.environments.play import play
from tuner.agent.environments.python import PythonEnvironment, as_step
from tuner.core.episodes import Step
from tuner.core.errors import LimitError
from tuner.core.messages import Message
from tuner.core.tries import OverrunError, Trajectory

COUNTDOWN = """
from pathlib import Path

class Countdown:
    def __init__(self, start=2):
        self.left = start

    def reset(self, seed):
        return f"Say {self.left}."

    def step(self, action):
        if action == "crash":
            raise KeyError("oops")
        right = action == str(self.left)
        self.left -= right
        return f"Say {self.left}.", 0.5 * right, self.left == 0, {"parts": {"slips": not right}}

    def close(self):
        Path(__file__).with_name("closed").touch()
"""


@pytest.fixture
def make(tuner, tmp_path, endpoint):
    def make(environment="game.py:Countdown", **grader):
        case = {"id": "a", "setup": {"environment": environment}, "checks": [{"type": "reward", **grader}]}
        project(tuner, write(tmp_path, {"game.py": COUNTDOWN}), endpoint, [case])

    endpoint.script = lambda body: body["messages"][-1]["content"][-2]
    return make


def test_a_users_class_drives_an_episode_and_an_edit_to_it_starts_afresh(make, tuner, tmp_path, endpoint):
    make()
    assert evaluate(tuner)["score"] == 1
    assert [message["content"] for message in endpoint.requests[-1]["messages"][1:]] == ["Say 2.", "2", "Say 1."]
    write(tmp_path, {"game.py": COUNTDOWN.replace("0.5", "0.25")})
    assert (evaluate(tuner)["score"], endpoint.calls) == (0.5, 2)


@pytest.mark.parametrize(("grader", "score"), [({"low": 1, "high": 3}, 0.25), ({"of": "last"}, 0.5), ({}, 1)])
def test_an_episode_stops_at_its_steps_and_its_reward_is_scaled(make, tuner, endpoint, grader, score):
    make({"python": "game.py:Countdown", "options": {"start": 9}, "steps": 3}, **grader)
    assert (evaluate(tuner)["score"], endpoint.calls) == (score, 3)


def test_an_environment_that_raises_fails_the_case_and_is_closed(make, tuner, tmp_path, endpoint):
    make()
    endpoint.script = lambda body: "crash"
    assert evaluate(tuner, code=None)["errors"] == 1
    assert "KeyError" in tuner("show", "a", "--json").out
    assert (tmp_path / "closed").exists()


def test_an_episode_that_outgrows_the_context_is_a_miss_that_keeps_its_turns(tmp_path):
    def player(messages):
        if len(messages) > 1:
            raise LimitError("The prompt is too long.")
        return Trajectory(messages=[*messages, Message(role="assistant", content="7")])

    environment = PythonEnvironment(write(tmp_path, {"game.py": COUNTDOWN}), "game.py:Countdown", {}, seed=0)
    with pytest.raises(OverrunError, match="too long") as raised:
        play(environment, 8, [], player)
    assert [message.text for message in raised.value.trajectory.turns] == ["Say 2.", "7"]


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        ("game.py:Countdwn", "Did you mean 'Countdown'"),
        ({"python": "game.py:Countdown", "step": 2}, "Did you mean 'steps'"),
        ({"steps": 2}, "either `python`"),
    ],
)
def test_a_misnamed_environment_is_refused(make, tuner, environment, cause):
    make(environment)
    assert cause in tuner("start", code=2).err


@pytest.mark.parametrize(
    "result",
    [([1], 1, True), ([1], 1.0, False, True, {}), {"observation": [1], "reward": 1, "done": 1}, Step("[1]", 1, True)],
)
def test_a_step_may_be_returned_in_any_usual_form(result):
    assert as_step(result) == Step("[1]", 1.0, True)


def test_a_reward_that_is_not_a_number_is_refused():
    with pytest.raises(ValueError, match="nan"):
        as_step(("seen", float("nan"), True))


def test_show_tells_an_episode_from_its_first_observation(make, tuner):
    make()
    evaluate(tuner)
    assert "observed Say 2." in tuner("show", "a").out
