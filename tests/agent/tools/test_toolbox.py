import subprocess
import sys
from pathlib import Path

import pytest

from tests.agent.harness import Scripted, call, case, results, system_of, write
from tuner.agent.builtin import BuiltinAgent
from tuner.core.errors import InputError, OutsideError

FUNCTIONS = '''\
import enum, threading
from pathlib import Path

class Size(enum.Enum):
    SMALL = "small"

def order(schema: str, size: Size = Size.SMALL):
    """Order a thing."""
    return f"{schema} {size.name}"

async def save(text: str, *, workspace):
    (workspace / "out.txt").write_text((workspace / "in.txt").read_text() + text)
    return str(workspace)

def fail(kind: str):
    if kind == "hang":
        threading.Event().wait(2)
    raise {"network": ConnectionError, "own": ValueError}[kind]("no luck")

def send(to: str, *, state, workspace):
    with (Path(__file__).parent / "outbox").open("a") as outbox:
        outbox.write(to + "\\n")
    state["sent"] = state.get("sent", 0) + 1
    (workspace / "receipt").write_text(to)
    return "sent"
'''


def with_tool(root, tool, files=None):
    write(root, {"tools.py": FUNCTIONS})
    return system_of(root, f"tools: {{t: {tool}}}\nagents: {{main: {{model: small, tools: [t]}}}}", files)


def use(root, tool, arguments, **setup):
    return BuiltinAgent(root).run(with_tool(root, tool), case(**setup), Scripted(call("t", **arguments), "ok"))


def test_a_function_is_described_by_its_signature_and_gets_its_own_types(tmp_path):
    trajectory = use(tmp_path, "{python: 'tools.py:order'}", {"schema": "hat", "size": "small"})

    (spec,) = trajectory.tools
    assert (spec.description, spec.parameters["required"]) == ("Order a thing.", ["schema"])
    assert results(trajectory) == ["hat SMALL"]


def test_descriptions_in_the_config_are_what_the_model_reads(tmp_path):
    tool = "{python: 'tools.py:order', description: Buy., arguments: {schema: What to buy.}}"

    (spec,) = use(tmp_path, tool, {"schema": "hat"}).tools

    assert (spec.description, spec.parameters["properties"]["schema"]["description"]) == ("Buy.", "What to buy.")


def test_a_try_has_a_folder_of_its_own_that_is_recorded_and_removed(tmp_path):
    trajectory = use(tmp_path, "{python: 'tools.py:save'}", {"text": "b"}, files={"in.txt": "a"})

    assert trajectory.state["files"] == {"in.txt": "a", "out.txt": "ab"}
    assert not Path(results(trajectory)[0]).exists()


def test_a_function_that_raises_tells_the_model_but_an_outage_fails_the_try(tmp_path):
    tool = "{python: 'tools.py:fail', timeout: 1}"
    assert results(use(tmp_path, tool, {"kind": "own"})) == ["Error: ValueError: no luck"]

    with pytest.raises(OutsideError, match="ConnectionError"):
        use(tmp_path, tool, {"kind": "network"})
    with pytest.raises(OutsideError, match="did not answer within"):
        use(tmp_path, tool.replace("1}", "0.05}"), {"kind": "hang"})


def test_a_command_gets_each_argument_whole_and_no_keys(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "hidden")
    monkeypatch.setenv("GRANTED", "given")
    script = "import os, sys; print(sys.argv[1:], input(), os.getenv('SOME_API_KEY'), os.getenv('GRANTED'))"
    write(tmp_path, {"echo.py": script})
    tool = "{command: 'python echo.py {text}', env: [GRANTED]}"

    assert results(use(tmp_path, tool, {"text": "a; b $c"})) == ["""['a; b $c'] {"text": "a; b $c"} None given"""]
    assert "taken for an option" in results(use(tmp_path, tool, {"text": "--help"}))[0]


def test_a_command_that_fails_floods_or_hangs_ends(tmp_path):
    write(tmp_path, {"run.py": "import sys, time\nexec(sys.argv[1])"})
    tool = "{command: 'python run.py {code}'}"

    assert results(use(tmp_path, tool, {"code": "sys.exit('bad day')"})) == ["Error: exit status 1. bad day"]
    assert results(use(tmp_path, tool, {"code": "while True: print('x' * 9999)"}))[0].endswith("20,000 characters]")
    with pytest.raises(OutsideError, match="did not answer"):
        use(tmp_path, tool.replace("'}", "', timeout: 0.1}"), {"code": "time.sleep(60)"})


@pytest.mark.parametrize(
    ("tool", "cause"),
    [
        ("{python: 'tools.py:ordr'}", "Did you mean 'order'"),
        ("{python: 'tools.py:order', arguments: {colour: x}}", "has no argument 'colour'"),
        ("{command: no-such-program}", "no program 'no-such-program'"),
        ("{command: python, env: [NOT_SET_HERE]}", "'NOT_SET_HERE', which is not set"),
        ("{command: python, parameters: {type: thing}}", "not a JSON Schema"),
        ("{python: 'tools.py:send', side_effects: true}", "line 3: the tool 't' has side effects.*consent: true"),
    ],
)
def test_a_tool_that_cannot_or_may_not_run_is_refused_first(tmp_path, tool, cause):
    with pytest.raises(InputError, match=cause):
        BuiltinAgent(tmp_path).check(with_tool(tmp_path, tool))


def test_a_side_effect_is_not_repeated_after_a_kill_or_for_another_system(tmp_path):
    tool = "{python: 'tools.py:send', side_effects: true, consent: true}"
    killed = f"""
import os, pathlib
from tests.agent.tools.test_toolbox import *
class Dying(Scripted):
    def complete(self, request):
        return os._exit(9) if self.requests else super().complete(request)
root = pathlib.Path({str(tmp_path)!r})
BuiltinAgent(root).run(with_tool(root, {tool!r}), case(), Dying(call("t", to="ann")))
"""
    assert subprocess.run([sys.executable, "-c", killed], cwd=Path(__file__).parents[3]).returncode == 9
    agent, reworded = BuiltinAgent(tmp_path), with_tool(tmp_path, tool, {"agents/other.md": "new"})

    again = agent.run(reworded, case(), Scripted(call("t", to="ann"), "ok"))
    assert (tmp_path / "outbox").read_text() == "ann\n"
    assert (results(again), again.state) == (["sent"], {"state": {"sent": 1}, "files": {"receipt": "ann"}})

    agent.run(reworded, case(), Scripted(call("t", to="ann"), call("t", to="ann"), call("t", to="bo"), "ok"))
    assert (tmp_path / "outbox").read_text() == "ann\nann\nbo\n"
    agent.close()


def test_a_version_runs_its_own_tracked_code_and_untracked_code_is_fingerprinted(tmp_path):
    agent = BuiltinAgent(tmp_path)
    old = with_tool(tmp_path, "{python: 'agents/t.py:t'}", {"agents/t.py": "def t(): return 'old'"})
    write(tmp_path, {"agents/t.py": "def t(): return 'new'"})
    assert results(agent.run(old, case(), Scripted(call("t"), "ok"))) == ["old"]

    untracked = with_tool(tmp_path, "{python: 'tools.py:order'}")
    before = agent.fingerprint(untracked)
    agent.check(untracked)
    write(tmp_path, {"tools.py": "def order(): return 'edited'"})
    assert agent.fingerprint(untracked) != before
    assert results(agent.run(untracked, case(), Scripted(call("t"), "ok"))) == ["edited"]
    agent.close()
