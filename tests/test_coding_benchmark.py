"""The way of `benchmarks/coding_agent.py`, with a few cases and a tiny agent in the place of mini-swe-agent."""

import re

from benchmarks import coding_agent
from tests.sandbox.support import confined

AGENT = """\
import http.client, json, os, subprocess, sys
_, _, host, path = os.environ["OPENAI_BASE_URL"].split("/", 3)
messages = [{"role": "system", "content": "Use bash."}, {"role": "user", "content": sys.argv[1]}]
for _ in range(2):
    connection = http.client.HTTPConnection(host)
    connection.request("POST", f"/{path}/chat/completions", json.dumps({"model": "any", "messages": messages}))
    messages.append(json.load(connection.getresponse())["choices"][0]["message"])
    call = messages[-1]["tool_calls"][0]
    output = subprocess.getoutput(json.loads(call["function"]["arguments"])["command"])
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
sys.exit("out of turns")
"""


def test_a_tuned_agents_file_turns_failing_tasks_into_passing_ones(tuner, endpoint, tmp_path):
    confined()
    coding_agent.prepare(tmp_path, endpoint)
    (tmp_path / "agent.py").write_text(AGENT)
    config = tmp_path / "agents.yaml"
    config.write_text(re.sub(r"command: .*", "command: python agent.py {input}", config.read_text()))
    few = ("mask", "percent", "truncate", "squeeze")
    tuner("dataset", "retire", *(case["id"] for case in coding_agent.CASES if case["id"] not in few))

    ran = tuner("start")

    assert "passes 0 of 2 train cases" in ran.err and re.search(r"0\.0%.*100\.0%", ran.out), ran.out
    assert all(rule in (tmp_path / "AGENTS.md").read_text() for rule in coding_agent.SYMPTOMS)
    assert "+def mask(secret, shown):" in tuner("show", "mask").out
