"""An application without `models`, through the command line."""

from tests import provider as answers
from tests.agent.harness import write

APP = """\
import json, os, sys, urllib.request
asked = json.dumps({"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": input()}]}).encode()
request = urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", asked, {"x-api-key": "k"})
print(json.load(urllib.request.urlopen(request))["content"][0]["text"])
print("done with", os.environ["SHOP_TOKEN"], file=sys.stderr)
"""


def test_its_calls_are_shown_priced_reused_and_drawn_anew_at_another_address(tuner, provider, tmp_path, monkeypatch):
    def ask(*arguments):
        return tuner("-C", tmp_path / "shop", *arguments)

    def evaluate():
        before = len(provider.seen)
        assert ask("eval", "--split", "all", "--json").json["passed"] == 1
        return [seen.body["messages"][0]["content"] for seen in provider.seen[before:]]

    provider.script = lambda seen: answers.message({"type": "text", "text": "billing"})
    monkeypatch.setenv("SHOP_TOKEN", "abcdefgh12345678")
    files = {"main.py": APP, "agents.yaml": "app: {command: python main.py}"}
    files["tuner.yaml"] = "budget: {prices: {m: {input: 1, output: 2}}}"
    write(tmp_path, {f"shop/{name}": text for name, text in files.items()})
    write(tmp_path, {"cases.jsonl": '{"id": "k", "input": "Invoice?", "expected": "billing"}'})
    ask("dataset", "add", tmp_path / "cases.jsonl")

    assert (evaluate(), evaluate()) == (["Invoice?"], ["Say OK."])
    told = "call 1, to m\nuser: Invoice?\nreply: billing\n\noutput: billing\n\nstderr: done with [key]"
    assert told in ask("run", "Invoice?").err and told in ask("show", "k").out.replace("\n  ", "\n")
    assert "No price" not in ask("start", "--dry-run").out
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{provider.url}/eu")
    assert evaluate() == ["Invoice?"]
