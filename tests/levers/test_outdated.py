import json

from tests.routing import make_project
from tuner.agent.app.blocks import with_block
from tuner.agent.examples import Example, dump_examples
from tuner.agent.memory import Note, dump_notes
from tuner.project import Project

FIXED = "examples: {nearest: 0, steps: 1}"


def rows(path):
    return {row.get("case") or row.get("text"): row for row in map(json.loads, path.read_text().splitlines())}


def test_a_corrected_case_gets_its_new_answer_and_a_retired_one_goes(tuner, endpoint):
    file = make_project(tuner, endpoint, settings=FIXED) / "agents/main.examples.jsonl"
    tuner("start")
    corrected, retired, reworded, tagged, *others = before = rows(file)
    tuner("dataset", "update", corrected, "--expected", "legal")
    tuner("dataset", "retire", retired)
    tuner("dataset", "update", reworded, "--input", "parcel reworded")
    tuner("dataset", "update", tagged, "--tag", "kept")
    endpoint.requests.clear()
    assert "updated in v03" in tuner("start", "--lever", "examples").err
    tuner("restore", "v03")
    after = rows(file)
    assert list(after) == [corrected, reworded, tagged, *others]
    assert (after[corrected]["reply"], after[reworded]["input"]) == ("legal", "parcel reworded")
    assert all(after[id] == before[id] for id in (tagged, *others))
    assert endpoint.requests and before[retired]["input"] + '"' not in json.dumps(endpoint.requests)


def test_a_reply_that_the_user_reworded_stays_while_its_case_does(tuner, endpoint):
    file = make_project(tuner, endpoint, settings=FIXED) / "agents/main.examples.jsonl"
    tuner("start")
    file.write_text(mine := file.read_text().replace('"reply": "billing"', '"reply": "Billing"'))
    tuner("start")
    assert file.read_text() == mine


def test_notes_and_examples_that_name_no_key_go_once_their_case_has_changed(tuner, endpoint):
    root = make_project(tuner, endpoint, settings="levers: []")
    with Project(root) as project:
        changed, same = project.dataset.cases("train")[:2]
    examples = [Example(case=case.id, input=case.input, reply="a reply that passed") for case in (changed, same)]
    notes = [Note(text="old", cases=[changed.id]), Note(text="good", cases=[same.id]), Note(text="mine")]
    (root / "agents/e.jsonl").write_bytes(dump_examples(examples))
    (root / "agents/memory.jsonl").write_bytes(dump_notes(notes))
    with (root / "agents.yaml").open("a") as file:
        file.write("    examples: {file: agents/e.jsonl}\n    memory: {file: agents/memory.jsonl}\n")
    tuner("dataset", "update", changed.id, "--expected", "legal")
    tuner("start")
    assert [row["reply"] for row in rows(root / "agents/e.jsonl").values()] == ["legal", "a reply that passed"]
    assert list(rows(root / "agents/memory.jsonl")) == ["good", "mine"]


def test_an_applications_block_of_examples_is_brought_up_to_date(tuner, endpoint):
    root = make_project(tuner, endpoint, settings="levers: []\ntrack: [prompt.txt]")
    with Project(root) as project:
        corrected, retired = cases = project.dataset.cases("train")[:2]
    examples = [Example.of(case, case.answer) for case in cases]
    (root / "prompt.txt").write_text(with_block("Route it.", examples, "plain"))
    (root / "agents/e.jsonl").write_bytes(dump_examples(examples))
    (root / "main.py").write_text("print('billing')")
    app = "app:\n  command: python main.py\n  examples: {file: agents/e.jsonl, into: prompt.txt}\n"
    (root / "agents.yaml").write_text((root / "agents.yaml").read_text().partition("agents:\n")[0] + app)
    tuner("dataset", "update", corrected.id, "--expected", "legal")
    tuner("dataset", "retire", retired.id)
    tuner("start", "--limit", "1", "--max-time", "0.01s", code=None)
    assert (
        root / "prompt.txt"
    ).read_text() == f"Route it.\n\n<examples>\nInput: {corrected.input}\nReply: legal\n</examples>\n"
