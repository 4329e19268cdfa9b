import json
from pathlib import Path

import pytest

from tests.models.anthropic_api import THINKING, checked, message, text, use
from tests.models.rig import refusal

TOOL = 'def look():\n    """Looks."""\n    return "seen"\n'


def project(main, other=None, settings=""):
    Path("tools.py").write_text(TOOL)
    agents = {"main": {"model": "main", "tools": ["look"], "handoffs": ["other"] if other else []}}
    config = {
        "providers": {"second": other} if other else {},
        "models": {"main": main} | ({"other": {"provider": "second", "name": "o"}} if other else {}),
        "tools": {"look": {"python": "tools.py:look"}},
        "agents": agents | ({"other": {"model": "other"}} if other else {}),
    }
    Path("agents.yaml").write_text(json.dumps(config))
    Path("tuner.yaml").write_text(settings)


def signing(body):
    """Call the last tool with a signature, and refuse a second turn that lacks it."""
    if body["messages"][-1]["role"] == "tool":
        signed = "extra_content" in body["messages"][-2]["tool_calls"][0]
        return "signed" if signed == (body["model"] == "g") else refusal(400, "The thought_signature is wrong.")
    if not body.get("tools"):
        return "Hello"
    function = {"name": body["tools"][-1]["function"]["name"], "arguments": "{}"}
    return {"tool_calls": [{"id": "c", "function": function, "extra_content": {"google": {"thought_signature": "s"}}}]}


@pytest.fixture(autouse=True)
def _on_loopback(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", endpoint.url.removesuffix("/v1"))


def test_doctor_tries_the_turn_after_a_tool_call(tuner, endpoint):
    project("openai/g")
    endpoint.script = signing
    assert tuner("doctor", "--json").json["ok"] and tuner("run", "Look.").out == "signed\n"
    endpoint.script = lambda body: refusal(400, "No.") if len(body["messages"]) > 2 else signing(body)
    assert "the second turn fails" in tuner("doctor", "--json", code=1).json["models"][0]["problem"]


def test_a_handoff_to_another_provider_leaves_the_first_ones_fields_behind(tuner, endpoint):
    project("openai/g", {"base_url": endpoint.url})
    endpoint.script = signing
    assert tuner("run", "Look.").out == "signed\n"
    assert [body["model"] for body in endpoint.requests] == ["g", "o"]


def test_an_agent_that_thinks_and_its_analyst_work_on_anthropic(tuner, endpoint):
    def claude(body):
        if body.get("tools") and len(body["messages"]) == 1:
            return message(THINKING, use("a", body["tools"][0]["name"]))
        return message(text('{"answer": 5}' if "output_config" in body else "done"))

    thinks = {"thinking": {"type": "enabled", "budget_tokens": 2000}}
    project({"name": "anthropic/a", "extra": thinks}, settings="analyst: {name: anthropic/b, max_tokens: 500}")
    endpoint.script = checked(claude)
    assert "raise `max_tokens`" in " ".join(tuner("doctor", "--json").json["models"][1]["notes"])
    assert tuner("run", "Look.").out == "done\n"
