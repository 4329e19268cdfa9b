import json
import pickle

import pytest

from tests.agent.environments.test_python import COUNTDOWN
from tests.sandbox.support import confined, write
from tuner.core.errors import InputError
from tuner.evaluation.rewards import reward_function


def chat(*replies):
    return [{"role": "assistant", "content": reply} for reply in replies]


def test_a_grader_takes_a_trainers_arguments_in_either_format(tmp_path):
    reward = reward_function("number", columns={"expected": "answer"}, project=tmp_path)
    given = {"answer": [4, 4, None], "completion_ids": [[1], [2], [3]], "trainer_state": object()}
    assert reward(prompts=["2 + 2?"] * 3, completions=["It is 4.", "5", "4"], **given) == [1, 0, None]
    asked = [[{"role": "user", "content": "2 + 2?"}]]
    assert pickle.loads(pickle.dumps(reward))(prompts=asked, completions=[chat("4")], answer=[4]) == [1]
    assert reward.__name__ == "tuner_number"


def test_each_row_may_bring_its_checks_as_arrow_or_json_gives_them(tmp_path):
    confined()
    checks = [
        [{"type": "code", "tests": ["assert x == 1"], "pattern": None}],
        json.dumps([{"type": "regex", "pattern": "2"}]),
    ]
    assert reward_function(project=tmp_path)(completions=["x = 1", "x = 1"], checks=checks) == [1, 0]


def test_a_projects_own_graders_are_used_and_one_that_breaks_gives_no_reward(tmp_path):
    grader = "def grade(case, trajectory):\n    return 1 / int(trajectory.tool_calls[0].arguments[-2])"
    write(tmp_path, {"tuner.yaml": "graders: [{type: python, function: 'g.py:grade'}]", "g.py": grader})
    calls = [
        [{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {"n": n}}}]}] for n in (2, 0)
    ]
    assert reward_function(project=tmp_path)(completions=calls) == [0.5, None]


def test_an_environment_is_played_with_the_completions_turns(tmp_path):
    reward = reward_function(environment="game.py:Countdown", project=write(tmp_path, {"game.py": COUNTDOWN}))
    assert reward(prompts=["Go."] * 3, completions=[chat("2", "1"), "2", "no"]) == [1, 0.5, 0]
    assert reward.score("Go.", chat("x", "y", "2")).parts == {"slips": 2, "reward": 0.5}


def test_a_misspelt_grader_or_a_short_column_is_refused(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'exact'"):
        reward_function("exakt", project=tmp_path)
    with pytest.raises(InputError, match="'expected' must hold one value for each"):
        reward_function("exact", project=tmp_path)(completions=["a", "b"], expected=["a"])
