import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.agent.harness import Scripted, call, case, results, system_of, write
from tuner.agent.builtin import BuiltinAgent
from tuner.core.errors import InputError, OutsideError, TunerError

pytest.importorskip("mcp")

SERVER = Path(__file__).with_name("notes_server.py")


def with_server(root, address, **options):
    tool = json.dumps({"mcp": address, **options})
    return system_of(root, f"tools: {{notes: {tool}}}\nagents: {{main: {{model: small, tools: [notes]}}}}")


def test_a_server_on_stdio_drives_an_episode_and_each_try_has_its_own(tmp_path):
    write(tmp_path, {"server.py": SERVER.read_text()})
    address = [sys.executable, "server.py"]
    with closing(BuiltinAgent(tmp_path)) as agent:
        with pytest.raises(InputError, match="doesn't mark these tools as read-only: keep"):
            agent.check(with_server(tmp_path, address))
        system = with_server(tmp_path, address, side_effects=False, descriptions={"keep": "Store it."})
        model = Scripted(call("keep", text="milk"), call("read", number=0), call("read", number=5), call("pid"), "ok")

        trajectory = agent.run(system, case(), model)

        kept, read, missing, pid = results(trajectory)
        assert (kept, read, trajectory.state["files"]) == ("1 kept", "milk", {"notes.txt": "milk"})
        assert missing.startswith("Error: ")
        assert [tool.description for tool in trajectory.tools[:2]] == ["Store it.", "Read a note."]
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)

        model = Scripted(call("keep", text="tea"), call("pid", then_exit=True))
        with pytest.raises(OutsideError, match="The MCP server 'notes' failed"):
            agent.run(system, case(), model)
        assert model.requests[1].messages[-1].text == "1 kept"


def test_a_server_over_http_acts_once_for_a_case(tmp_path):
    with subprocess.Popen([sys.executable, SERVER, "http"], cwd=tmp_path, stdout=subprocess.PIPE) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"
            system = with_server(tmp_path, url, consent=True, shared=True, only=["keep"])
            with closing(BuiltinAgent(tmp_path)) as agent:
                tries = [agent.run(system, case(id=id), Scripted(call("keep", text="x"), "ok")) for id in "aab"]
                with pytest.raises(InputError, match="Did you mean 'keep'"):
                    agent.check(with_server(tmp_path, url, only=["kep"]))
        finally:
            server.kill()

    assert [results(trajectory) for trajectory in tries] == [["1 kept"], ["1 kept"], ["2 kept"]]
    assert [tool.name for tool in tries[0].tools] == ["keep"]


def test_a_server_that_does_not_start_stops_the_run_with_its_last_words(tmp_path):
    system = with_server(tmp_path, [sys.executable, "-c", "raise SystemExit('no database')"])

    with pytest.raises(TunerError, match="no database") as raised:
        BuiltinAgent(tmp_path).check(system)

    assert not isinstance(raised.value, OutsideError)
