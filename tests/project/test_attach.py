import json
import os
import shutil
from pathlib import Path

import pytest

from benchmarks.apps import model
from tests import analyst
from tests.provider import Provider, completion
from tests.routing import write_cases
from tuner.agent.app.discovery import find_prompts

# It imports no SDK, so that a run takes a moment.
CLIENT = """\
import json, os, urllib.request

def ask(system, user, url=None):
    body = {"model": "small", "messages": [{"role": "system", "content": system}, {"role": "user", "content": user}]}
    url = (url or os.environ["OPENAI_BASE_URL"]) + "/chat/completions"
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""
MAIN = 'from client import ask\nRULES = "You sort the tickets."\ndef answer(text):\n    return ask(RULES, text)\n'
INIT = ("init", "--app", "main.py:answer", "--input", "Where is it?")


@pytest.fixture
def provider(monkeypatch):
    """A model on loopback, which is where every client's address leads. What `.env` sets is undone afterwards."""
    with Provider() as server:
        server.script = model.reply
        monkeypatch.setattr(os, "environ", os.environ.copy())
        os.environ.update(OPENAI_BASE_URL=f"{server.url}/v1", ANTHROPIC_BASE_URL=server.url)
        os.environ.update(OPENAI_API_KEY="scripted", ANTHROPIC_API_KEY="scripted")
        yield server


def write(files, root=Path()):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize(
    ("name", "sdk", "places"),
    [
        ("openai_chat", "openai.resources.chat", ["SYSTEM", "TOOLS.plan_of.description", "answer.messages.user"]),
        (
            "anthropic_messages",
            "anthropic.resources",
            ["answer.reply.system", "answer.reply.tools.plan_of.description"],
        ),
    ],
)
def test_an_application_on_a_makers_sdk_is_attached_and_tuned(tuner, provider, name, sdk, places):
    before = Path(shutil.copy(Path(model.__file__).with_name(name) / "main.py", ".")).read_text()
    Path("agents.yaml").write_text(f"app:\n  python: main.py:answer\n  preload: [{sdk}]\n")
    found = tuner(*INIT, "--json").json["app"]
    assert [prompt["place"] for prompt in found["prompts"]] == [f"main.py#{place}" for place in places]
    assert found["calls"] == len(provider.seen) == 2

    tuner("dataset", "add", write_cases("cases.jsonl", model.cases()))
    assert tuner("start", "--json").json["proof"]["verdict"] == "better"
    tuned = Path("main.py").read_text()
    assert tuned.index("name alone") < tuned.index("Reply: billing")
    tuner("restore", "v01")
    assert Path("main.py").read_text() == before


def test_the_analysts_text_stays_text_and_a_draft_that_loses_a_placeholder_is_never_run(tuner, provider):
    main = 'from client import ask\ndef answer(text, shop="Acme"):\n    return ask(f"Sort for {shop}.", text)\n'
    place, odd = "main.py#answer.ask", '"); exit() # \\N \'\'\' """ {{"a": 1}}'
    rules = " ".join(f"{topic}={team}" for topic, team in model.TEAMS.items())
    texts = [f"Dropped. {rules}", f"Invented {{shop}} {{exit()}}. {rules}", f"Sort for {{shop}}.\n{rules}\n{odd}"]

    def reply(seen):
        if seen.body["model"] != "analyst":
            return model.reply(seen)
        drafts = "".join(analyst.draft(analyst.whole(text, place)) for text in texts)
        return completion({"content": analyst.cause([1, 2]) + drafts})

    provider.script = reply
    write({"client.py": CLIENT, "main.py": main})
    tuner(*INIT, "--analyst", "analyst")
    tuner("dataset", "add", write_cases("cases.jsonl", model.cases()))
    assert tuner("start", "--lever", "prose", "--json").json["proof"]["verdict"] == "better"
    sent = {seen.body["messages"][0]["content"] for seen in provider.seen if seen.body["model"] == "small"}
    assert f"Sort for Acme.\n{rules}\n{odd.format()}" in sent
    assert not any("Dropped" in text or "Invented" in text for text in sent)


def test_init_says_what_it_found_and_names_another_model(tuner, provider):
    write({"client.py": CLIENT, "main.py": MAIN + 'REFUND_PROMPT = "You decide on refunds, and explain why."\n'})
    out = tuner(*INIT, "--model", "large", "--base-url", f"{provider.url}/v1", "--analyst", "largest").out
    assert "main.py#RULES" in out and "system prompt" in out and "main.py#REFUND_PROMPT" in out
    assert "  # - main.py#REFUND_PROMPT" in Path("tuner.yaml").read_text()
    assert provider.seen[-1].body["model"] == "large" and "temperature" not in provider.seen[-1].body


@pytest.mark.parametrize(
    ("main", "said"),
    [
        ("def answer(text): return 'by a rule'", "no model call came through tuner"),
        ("from client import ask\ndef answer(text): return ask('ab' * 9, text)", "began: “ababab"),
        ("import no_such_module", "No module named 'no_such_module'"),
    ],
)
def test_init_writes_nothing_when_it_finds_nothing(tuner, provider, main, said):
    write({"client.py": CLIENT, "main.py": main})
    assert said in " ".join(tuner(*INIT, code=2).err.split())
    assert sorted(path.name for path in Path().iterdir()) == ["client.py", "main.py"]


@pytest.mark.parametrize(
    "client",
    [
        'def OpenAI(base_url): return base_url\nURL = OpenAI(base_url="{url}")',
        'def OpenAI(base_url): return base_url\nHOST = "{url}/"\nURL = OpenAI(base_url=HOST).rstrip("/")',
        'def OpenAI(base_url): return base_url\nURL = OpenAI(base_url=os.environ["LLM_URL"])',
        'URL = os.environ.get("OPENAI_BASE_URL", "{url}")',
    ],
)
def test_an_address_in_the_applications_own_files_is_kept_and_watched(tuner, provider, client):
    with Provider() as own:
        own.script, url = model.reply, f"{own.url}/v1"
        main = f"import os\n{client.format(url=url)}\n" + MAIN.replace("text)\n", "text, URL)\n")
        write({"client.py": CLIENT, "main.py": main, ".env": f"LLM_URL={url}\n"})
        # The exported address wins over a default in the code, as it does without tuner.
        called = provider if "OPENAI_BASE_URL" in client else own
        assert tuner(*INIT, "--json").json["app"]["models"] == [f"small at {called.url}/v1"]
        assert len(called.seen) == len(own.seen + provider.seen) == 1


def test_an_application_that_loads_its_env_file_over_the_environment_is_watched(tuner, provider):
    main = "from dotenv import load_dotenv\nload_dotenv('.env', override=True)\n" + MAIN
    write({"client.py": CLIENT, "main.py": main, ".env": f"OPENAI_BASE_URL={provider.url}/v1\n"})
    assert tuner(*INIT, "--json").json["app"]["calls"] == 1


def test_code_in_a_folder_named_agents_is_left_to_the_user(tuner, provider):
    write({"client.py": CLIENT, "agents/triage.py": MAIN, "main.py": "from agents.triage import answer"})
    tuner(*INIT)
    write({"agents/triage.py": MAIN.replace("the tickets", "them all") + "LATER = 1\n", "agents/new.py": ""})
    tuner("restore", "v01")
    assert Path("agents/triage.py").read_text() == MAIN + "LATER = 1\n" and Path("agents/new.py").exists()
    assert tuner("run", "invoice question n1", "--json").json["text"] == "unknown"


def test_the_answer_inside_a_dict_is_pointed_out_and_can_be_graded_alone(tuner, provider):
    write(
        {
            "client.py": CLIENT,
            "main.py": MAIN.replace("ask(RULES, text)", '{"log": [text, {"said": ask(RULES, text)}]}'),
        }
    )
    assert tuner(*INIT, "--json").json["app"]["output"] == "log.-1.said"
    write({"agents.yaml": "app: {python: main.py:answer, output: log.-1.said}"})
    assert tuner("run", "invoice question n1", "--json").json["text"] == "unknown"
    write({"agents.yaml": "app: {python: main.py:answer, output: log.answer}"})
    assert "has no 'log.answer'" in tuner("run", "invoice question n1", code=1).err


def test_an_async_generator_answers_with_what_it_yields(tuner, provider):
    main = MAIN.replace("def", "async def").replace("return", "yield 'Team: '; yield")
    write({"client.py": CLIENT, "main.py": main})
    assert tuner(*INIT, "--json").json["app"]["reply"].startswith("Team: ")


def test_a_command_that_wants_an_argument_is_told_how_to_get_it(tuner, provider):
    write({"main.py": "import sys; sys.argv[1]"})
    assert "{input}" in tuner("init", "--app", "python main.py", "--input", "Where is it?", code=2).err


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_what_npm_prints_is_no_part_of_the_reply(tuner, provider):
    os.environ["npm_config_update_notifier"] = "false"  # noqa: SIM112
    main = MAIN.replace("RULES, text", 'RULES, "Ticket:\\n{}".format(text)') + 'answer(input()); print("done")'
    write({"client.py": CLIENT, "main.py": main, "package.json": '{"scripts": {"start": "python3 main.py"}}'})
    found = tuner("init", "--app", "npm start", "--input", "Where is it?", "--json").json["app"]
    assert found["reply"].strip() == "done"
    assert [prompt["start"] for prompt in found["prompts"]] == ["You sort the tickets.", "Ticket: {}"]


def test_doctor_runs_the_application_on_its_own_provider(tuner, provider):
    write({"client.py": CLIENT, "main.py": MAIN})
    tuner(*INIT)
    tuner("dataset", "add", write_cases("cases.jsonl", model.cases()))
    assert "“unknown”, after 1 call" in tuner("doctor", "--json").json["app"]
    write({"client.py": "import no_such_module"})
    assert "no_such_module" in tuner("doctor", "--json", code=1).json["problems"][0]


def test_a_sum_is_one_template_and_a_worked_example_is_data(tmp_path):
    turns = [("system", "You sort the tickets."), ("user", "My card was charged twice"), ("assistant", "billing")]
    write(
        {"main.py": f'TURNS = {turns}\nLAST = {{"content": "Sort this ticket: " + text + " Use one word."}}'}, tmp_path
    )
    turns.append(("user", "Sort this ticket: Hello Use one word."))
    calls = [{"messages": [{"role": role, "content": text} for role, text in turns]}]
    found = find_prompts(tmp_path, calls, ["Hello"], ["main.py"])
    assert [each.start for each in found.prompts] == ["You sort the tickets.", "Sort this ticket: {text} Use one word."]
    assert [each.place for each in found.data] == ["main.py#TURNS.user"]


def test_prompts_are_told_from_their_copies_and_from_data(tmp_path):
    rules, schema = "You answer questions about orders.", "CREATE TABLE orders (id INTEGER, total REAL)"
    files = {
        "main.py": f'import texts\nload("settings.yaml", "prompts")\nSCHEMA = "{schema}"\nFAQ = ["We ship on Monday."]',
        "texts.py": f'RULES = "{rules}"\nSAMPLE = "Where is my parcel, please?"',
        "old.py": f'RULES = "{rules}"',
        "tests/test_main.py": f'RULES = "{rules}"',
        "README.md": f"# Orders\n\nThis bot helps our customers all day long. Its prompt is:\n\n{rules}",
        "settings.yaml": "steps:\n- name: reply\n  template: 'Question: {question}'\n",
        "prompts/style.j2": "Be brief with {{ name }}.\n{% if vip %}Offer them a call.{% endif %}",
        "prompts/refunds.j2": "You decide on refunds, and explain why.",
        "tools.toml": '[find]\ndescription = "Find an order."\n',
    }
    write(files, tmp_path)
    messages = [
        {"role": "system", "content": f"{rules}\n{schema}\nWe ship on Monday.\nBe brief with Ada."},
        {"role": "user", "content": [{"type": "text", "text": "Question: Where is my parcel, please?"}]},
    ]
    calls = [{"messages": messages, "tools": [{"name": "find", "description": "Find an order."}]}]
    found = find_prompts(tmp_path, calls, ["Where is my parcel, please?"], ["main.py:answer"])
    assert {each.place: each.role for each in found.prompts} == {
        "texts.py#RULES": "system prompt",
        "prompts/style.j2": "system prompt",
        "settings.yaml#steps.reply.template": "user template",
        "tools.toml#find.description": "tool description",
    }
    assert {each.place for each in found.data} == {"main.py#SCHEMA", "main.py#FAQ"}
    assert [each.place for each in found.unseen] == ["prompts/refunds.j2"]


@pytest.mark.parametrize(
    ("files", "preloaded"),
    [
        ({"site/openai/_client.py": ""}, True),
        ({}, False),  # As before 1.0, when it read its address on import.
        ({"site/openai/_client.py": "", "app/vendors/openai.py": ""}, False),
    ],
)
def test_init_preloads_the_sdk_that_the_application_imports(tuner, provider, tmp_path, files, preloaded):
    os.environ["PYTHONPATH"] = str(tmp_path / "site")
    write({"site/openai/__init__.py": "", "app/client.py": CLIENT, "app/main.py": f"import openai\n{MAIN}"}, tmp_path)
    write(files, tmp_path)
    tuner(*INIT, tmp_path / "app")
    assert ("preload: [openai]" in (tmp_path / "app/agents.yaml").read_text()) == preloaded


def test_a_script_that_takes_an_argument_and_prints_json_is_told_each_next_step(tuner, provider):
    script = MAIN + 'import json, sys\nanswer(sys.argv[1])\nprint(json.dumps({"team": "?"}))\n'
    write({"client.py": CLIENT, "main.py": script})
    init = ("init", "--input", "Where is it?", "--app")
    assert "python FILE.py {input}" in tuner(*init, "main.py", code=2).err
    assert "answer(sys.argv[1])\n  IndexError" in tuner(*init, "python main.py", code=2).err
    assert "`output: FIELD`" in tuner(*init, "python main.py {input}").out


def test_examples_keep_the_json_form_of_the_models_reply_even_after_a_correction(tuner, provider):
    def reply(seen):
        taught = '{"team": "billing", ...}' in seen.body["messages"][0]["content"]
        return completion({"content": json.dumps({"team": "billing" if taught else "sales", "why": "It fits."})})

    provider.script = reply
    write({"client.py": CLIENT, "main.py": MAIN, "agents.yaml": "app: {python: main.py:answer, output: team}"})
    tuner(*INIT)
    rows = [{"id": f"c{n}", "input": f"invoice {n}", "expected": "billing"} for n in range(6)]
    tuner("dataset", "add", write_cases("cases.jsonl", rows))
    tuner("start")
    assert 'Reply: {"team": "billing", ...}' in tuner("diff", "v01").out
    tuner("dataset", "update", "c0", "--expected", "fees")
    tuner("start", "--max-calls", 1, code=1)
    assert 'Reply: {"team": "fees", ...}' in tuner("diff", "v01").out
