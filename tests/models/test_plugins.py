"""A provider class that lives in the user's project."""

import re
from pathlib import Path

import pytest

from tests import routing
from tests.models.rig import Rig
from tuner.core.config.models import BUILT_IN
from tuner.core.errors import InputError
from tuner.models.providers import PROVIDERS

FIXED = """
from tuner.core.messages import Reply, Usage
import suffix

open({log!r}, "a").close()

class Fixed:
    free = True

    def __init__(self, route, secrets, root):
        self.options = route.provider.options

    def send(self, request, seconds, quirks):
        print(1, file=open({log!r}, "a"))
        return Reply(text=self.options["say"] + suffix.TEXT, usage=Usage(input_tokens=3, output_tokens=1))

class Batched(Fixed):
    batches = True

    def generate(self, requests):
        print(len(requests), file=open({log!r}, "a"))
        yield [(n, Reply(text=self.options["say"])) for n in range(len(requests))]
"""


def use(root, provider):
    models = "models: {main: {provider: own, name: m}}\nagents: {main: {model: main}}"
    (root / "agents.yaml").write_text(f"providers: {{own: {provider}}}\n{models}\n")


@pytest.fixture
def root(tuner, endpoint, tmp_path):
    root = routing.make_project(tuner, endpoint, routing.cases(1))
    (root / "own.py").write_text(FIXED.format(log=str(tmp_path / "log")))
    (root / "suffix.py").write_text("TEXT = ''")
    use(root, "{type: 'own.py:Fixed', options: {say: '${SAY:-billing}', key: '${OWN_KEY:-none}'}}")
    return root


def test_replies_are_stored_until_its_code_or_options_change_but_outlast_a_new_key(tuner, root, monkeypatch):
    def evaluate():
        result = tuner("eval", "--max-cost", 1, "--json").json
        return result["passed"], result["usage"]["calls"]

    assert [evaluate(), evaluate()] == [(1, 4), (1, 0)]
    monkeypatch.setenv("OWN_KEY", "the-first-key")
    evaluate()
    monkeypatch.setenv("OWN_KEY", "the-second-key")
    assert evaluate() == (1, 0)
    monkeypatch.setenv("SAY", "bill")
    assert evaluate() == (0, 4)
    (root / "suffix.py").write_text("TEXT = 'ing'")
    assert evaluate() == (1, 4)


def test_one_that_batches_gets_the_requests_together(tuner, root, tmp_path):
    use(root, "{type: 'own.py:Batched', options: {say: billing}}")
    assert tuner("eval", "--json").json["passed"] == 1
    assert (tmp_path / "log").read_text() == "4\n"


def test_commands_that_only_read_do_not_import_it(tuner, root, tmp_path):
    tuner("eval")
    (tmp_path / "log").unlink()
    (root / "own.py").write_text((root / "own.py").read_text() + "\n# Python has not seen this version.\n")
    for command in (["status"], ["log"], ["diff", "v01"], ["verify"], ["report"], ["spend"]):
        tuner(*command)
    assert not (tmp_path / "log").exists()


def test_the_example_in_the_manual_runs(tuner, root):
    manual = (Path(__file__).parents[2] / "docs/extending.md").read_text().partition("## Your own provider")[2]
    code, config = re.findall(r"```\w+\n(.*?)```", manual, re.S)[:2]
    (root / "canned.py").write_text(code)
    (root / "agents.yaml").write_text(config + "agents: {main: {model: main}}\n")
    assert tuner("run", "Where is my parcel?").out.strip() == "shipping"


@pytest.mark.parametrize(
    ("provider", "said"),
    [
        ("{type: opnai}", "line 1: `providers.own.type`: there is no type 'opnai'. Did you mean 'openai'?"),
        ("{type: ollama, options: {a: 1}}", "only LiteLLM or your own class takes `options`"),
        ("{type: 'gone.py:Fixed'}", "There is no file gone.py."),
    ],
)
def test_a_wrong_name_is_refused(tuner, root, provider, said):
    use(root, provider)
    assert said in " ".join(tuner("eval", code=2).err.split())


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("pass", "has no method `send`"),
        ("def send(self, *_): return 'text'", "gave a str in place of a `Reply`"),
        ("def send(self, *_): raise ValueError(self.key)", "raised ValueError: [key]."),
        ("batches = True; generate = lambda self, requests: []", "left 1 of 1 requests unanswered"),
        ("batches = True; generate = lambda self, requests: [[(1, None)]]", "gave a result for 1"),
        ("batches = trainable = True", "trains only models that it runs itself"),
    ],
)
def test_a_mistake_in_the_class_is_named_without_its_key(tmp_path, monkeypatch, body, said):
    monkeypatch.setenv("OWN_KEY", "a-secret-value")
    made = "def __init__(self, route, *_): self.key = route.provider.options['key']"
    (tmp_path / "own.py").write_text(f"class Own:\n    {made}\n    {body}\n")
    with pytest.raises(InputError, match=re.escape(said)):
        Rig(tmp_path, type="own.py:Own", options={"key": "${OWN_KEY}"}).ask()


def test_config_takes_exactly_the_types_that_have_a_class():
    assert set(BUILT_IN) == set(PROVIDERS)
