import json

from tests.routing import cases, make_project, write_cases


def examples(root, name="main.examples.jsonl"):
    return [json.loads(line) for line in (root / "agents" / name).read_text().splitlines()]


def test_a_fixed_set_takes_the_classes_in_turn(tuner, endpoint):
    root = make_project(tuner, endpoint, settings="examples: {nearest: 0, fixed: 8, steps: 1}")
    tuner("start")
    replies = [example["reply"] for example in examples(root)]
    assert len(replies) == 8 and len(set(replies[:4])) == len(set(replies[4:])) == 4
    assert "nearest" not in (root / "agents.yaml").read_text()


def test_a_case_whose_label_is_probably_wrong_is_not_made_an_example(tuner, endpoint):
    wrong = {"id": "wrong", "input": "invoice question", "expected": "returns", "class": "returns", "split": "train"}
    root = make_project(tuner, endpoint, [*cases(), wrong], "examples: {fixed: 0}")
    summary = tuner("start", "--json").json
    assert len(examples(root)) == 60 and "wrong" not in {example["case"] for example in examples(root)}
    assert [case["id"] for case in summary["difficult"]] == ["wrong"]


def test_examples_that_the_user_wrote_stay(tuner, endpoint):
    root, mine = make_project(tuner, endpoint), {"input": "hello there", "reply": "account"}
    write_cases(root / "agents/mine.jsonl", [mine])
    with (root / "agents.yaml").open("a") as file:
        file.write("    examples:\n      file: agents/mine.jsonl\n")
    tuner("start")
    assert examples(root, "mine.jsonl")[0] == mine and len(examples(root, "mine.jsonl")) > 1
