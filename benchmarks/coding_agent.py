"""Tunes the AGENTS.md of the `coding` starter for a real coding agent, on a scripted loopback model.

    python -m venv /tmp/mini && /tmp/mini/bin/pip install mini-swe-agent
    PATH=$PATH:/tmp/mini/bin python -m benchmarks.coding_agent

The model knows each task's function, and keeps to a convention of the repository only if AGENTS.md states it. The
analyst states one when a failing test shows it. So this tests tuner with the agent, and not a model's skill.
"""

import argparse
import json
import tempfile
from pathlib import Path

from tests import analyst
from tests.endpoint import Endpoint
from tuner import Project
from tuner.cli.main import main as tuner
from tuner.core.layout import starters

EXPORT = "Import each new function in kit/__init__.py."
ERRORS = "Raise KitError, from kit.errors, for bad input."
SYMPTOMS = {EXPORT: "module 'kit' has no attribute", ERRORS: "ValueError"}
CASES = list(map(json.loads, (starters()["coding"].parents[1] / "dataset/coding.jsonl").read_text().splitlines()))


def agent_model(body):
    """Read AGENTS.md, write the function, and submit, each by a call of mini-swe-agent's `bash` tool."""
    case = next(case for case in CASES if case["input"] in body["messages"][1]["content"])
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    if not results:
        command = "cat AGENTS.md"
    elif len(results) == 1:
        command = solution(case, results[0])
    else:
        command = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
    call = {"name": "bash", "arguments": json.dumps({"command": command})}
    return {"content": "", "tool_calls": [{"id": f"call_{len(results)}", "type": "function", "function": call}]}


def solution(case, guidance):
    code, module = case["expected"], case["class"]
    code = f"from kit.errors import KitError\n{code}" if ERRORS in guidance else code.replace("KitError", "ValueError")
    export = f"echo 'from kit.{module} import {case['id']}' >> kit/__init__.py" if EXPORT in guidance else ""
    return f"cat >> kit/{module}.py <<'END'\n{code}END\n{export}"


def analyst_model(shown):
    """Add each convention whose lack shows in a failing test."""
    rules = [rule for rule, symptom in SYMPTOMS.items() if symptom in shown and rule not in shown]
    added = analyst.edit("\n".join(rules), place="AGENTS.md")
    return analyst.draft(added, summary="state the conventions") if rules else "<no_draft/>"


def prepare(folder, endpoint):
    """Make the starter's project, with the scripted endpoint in the place of its provider."""
    Project.init(folder, example="coding").close()
    config = folder / "agents.yaml"
    config.write_text(config.read_text().replace("api_key_env: OPENAI_API_KEY", f'base_url: "{endpoint.url}"'))
    settings = folder / "tuner.yaml"
    settings.write_text(settings.read_text().replace("name: gpt-5", "name: analyst") + "workers: 2\n")
    endpoint.script = analyst.script(write=analyst_model, agent=agent_model)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--keep", type=Path, help="make the project in this folder, and leave it there")
    keep, endpoint = parser.parse_args().keep, Endpoint()
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        prepare(folder, endpoint)
        status = tuner(["-C", str(folder), "start"])
        print((folder / "AGENTS.md").read_text())
    endpoint.close()
    return status


if __name__ == "__main__":
    raise SystemExit(main())
