import json
import socket
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.sandbox.support import CHECKOUT, evaluate, lacking, project
from tuner.agent.environments.openenv import OpenEnv
from tuner.core.episodes import EnvironmentSpec
from tuner.core.errors import InputError, OutsideError


@pytest.fixture(scope="module")
def url():
    home = CHECKOUT / ".venv/openenv"
    if not (home / "installed.txt").exists():
        lacking("These tests need the OpenEnv server, which .ci/test-tools installs.")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [home / "bin/python", Path(__file__).with_name("openenv_server.py"), str(listener.fileno())]
        server = subprocess.Popen([command[0], "-I", *command[1:]], pass_fds=[listener.fileno()])
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    yield address
    server.kill()
    server.wait()


def game(url, evict=False, **spec):
    return closing(OpenEnv(url, EnvironmentSpec(url=url, **spec), seed=4, evict=evict))


def test_a_real_server_with_one_session_drives_the_episodes_of_four_workers(tuner, tmp_path, endpoint, url):
    def case(secret):
        environment = {"url": url, "options": {"secret": secret}, "steps": 3}
        return {"id": f"secret-{secret}", "input": "Play.", "setup": {"environment": environment}}

    endpoint.script = lambda body: f"I say {json.dumps({'number': len(body['messages']) // 2})}."
    project(tuner, tmp_path, endpoint, [case(secret) for secret in (1, 2, 3, 9)], "graders: [{type: reward}]")
    result = evaluate(tuner)
    assert (result["cases"], result["passed"], result["errors"]) == (4, 3, 0)
    longest = max((request["messages"] for request in endpoint.requests), key=len)
    said = [message["content"] for message in longest if message["role"] == "user"]
    assert said[0].startswith("Play.\n\nGuess a number.") and '"number"' in said[0]
    assert said[1:] == ["higher", "higher"]


def test_a_bad_action_is_the_agents_fault_and_a_crash_is_not(url):
    with game(url) as environment:
        environment.reset()
        assert "no JSON" in environment.step("two").observation
        assert "number: Input should be a valid integer" in environment.step('{"number": "two"}').observation
        with pytest.raises(OutsideError, match="the game broke"):
            environment.step('{"number": -1}')


def test_a_named_field_takes_the_reply_as_it_stands(url):
    with game(url.replace("http", "ws") + "/ws", action="number") as environment:
        environment.reset()
        assert (step := environment.step(" 2\n")).done and step.reward == 1
    with game(url, action="numbr") as environment, pytest.raises(InputError, match="Did you mean 'number'"):
        environment.action_schema()


def test_episodes_that_must_move_together_share_one_session(url):
    with game(url, True, action="number", options={"secret": 5}) as one, game(url, True, action="number") as other:
        one.reset()
        other.reset()
        seen = [environment.step(guess).observation for guess in "325" for environment in (one, other)]
    assert seen[:5] == ["higher", "lower", "higher", "right", "right"]


def test_an_episode_that_plays_differently_the_second_time_is_not_scored(url):
    with game(url, True, action="number", options={"counted": True}) as one, game(url, True) as other:
        one.reset()
        other.reset()
        with pytest.raises(OutsideError, match="max_concurrent_envs"):
            one.step("1")


def test_a_server_that_is_down_is_reported_before_anything_is_spent(tuner, tmp_path, endpoint):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        setup = {"environment": f"http://127.0.0.1:{unused.getsockname()[1]}"}
        project(tuner, tmp_path, endpoint, [{"id": "a", "setup": setup}], "graders: [{type: reward}]")
        assert "gave no usable answer" in tuner("start", code=1).err
    assert endpoint.calls == 0
