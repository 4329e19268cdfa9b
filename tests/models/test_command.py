import json
import sys

import pytest

from tests.models.rig import Rig
from tuner.core.errors import InputError, OutsideError
from tuner.core.messages import ToolSpec


def program(folder, code, **provider):
    (folder / "model.py").write_text(f"import json, os, sys, time\n{code}\n")
    return Rig(folder, type="command", command=[sys.executable, "-S", "model.py"], **provider)


def test_a_program_reads_a_request_and_writes_a_reply(tmp_path):
    code = """body = json.load(sys.stdin)
calls = [{"name": body["tools"][0]["function"]["name"], "arguments": {"n": 1}}]
usage = {"input_tokens": 3, "output_tokens": 4}
print(json.dumps({"text": body["messages"][0]["content"], "tool_calls": calls, "usage": usage, "cost": 0.5}))"""
    rig = program(tmp_path, code)
    reply = rig.ask("héllo; $(x)", tools=[ToolSpec(name="look")])
    assert (reply.text, reply.tool_calls[0].name, reply.tool_calls[0].arguments) == ("héllo; $(x)", "look", '{"n": 1}')
    assert (rig.meter.spent.tokens, rig.meter.spent.cost) == (7, 0.5)


def test_it_sees_neither_the_project_nor_keys_that_it_was_not_given(tmp_path, monkeypatch):
    monkeypatch.setenv("GIVEN", "1")
    monkeypatch.setenv("OTHER_KEY", "2")
    code = "print(json.dumps([os.listdir(), 'GIVEN' in os.environ, 'OTHER_KEY' in os.environ, input()]))"
    assert json.loads(program(tmp_path, code, io="text", env=["GIVEN"]).ask().text) == [[], True, False, "hi"]


def test_a_changed_script_is_asked_again(tmp_path):
    assert [program(tmp_path, f"print({n})", io="text").ask().text for n in (1, 2)] == ["1", "2"]


@pytest.mark.parametrize(
    ("code", "provider", "words"),
    [
        ("sys.exit('not logged in')", {}, "exited with 1: not logged in"),
        ("print('plain words')", {}, "io: text"),
        ("print('{}')", {}, "other than a reply"),
        ("""print('{"is_error": true, "result": "overloaded"}')""", {}, "overloaded"),
        ("time.sleep(60)", {"timeout": 0.1}, "did not answer"),
    ],
)
def test_its_faults_are_outside_errors(tmp_path, code, provider, words):
    with pytest.raises(OutsideError, match=words):
        program(tmp_path, code, **provider).ask()


def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(InputError, match="no program 'no-such-tool'"):
        Rig(tmp_path, type="command", command="no-such-tool --json").ask()
