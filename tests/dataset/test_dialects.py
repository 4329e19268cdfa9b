import json

import pytest

from tests.sandbox.support import confined
from tuner.core.config.settings import Settings
from tuner.core.errors import InputError
from tuner.core.messages import Message, ToolCall
from tuner.core.protocols import Context
from tuner.core.tries import Trajectory
from tuner.dataset.drift import drift
from tuner.graders.grading import Grading, problems


def passes(store, reply, number=0):
    """Whether the real graders accept the reply."""
    grading, case = Grading(Context(store.layout.root, Settings())), store.cases()[number]
    turn = Message(role="assistant", **({"content": reply} if isinstance(reply, str) else {"tool_calls": [reply]}))
    return grading.passes(grading.grade(case, Trajectory(messages=[*case.messages, turn]), None))


@pytest.mark.parametrize(
    ("cell", "good", "bad"),
    [
        ("Note: yes", "Note: yes", "note: yes"),
        ("contains:Paris", "In Paris.", "in paris"),
        ("icontains: {{city}}", "ROME it is", "Paris"),
        ("contains-any:a,b", "b", "c"),
        ("contains-all:a,b", "b a", "a"),
        ("not-icontains:sorry", "Sure", "SORRY"),
        ("starts-with:1.", "1. Go", "12 1."),
        (r"regex:^(?<n>\d+)$", "12", "a12"),
        ("is-json", "[1]", "one"),
    ],
)
def test_a_promptfoo_assertion_grades_as_it_did(store, add, cell, good, bad):
    add("tests.csv", f'city,__expected\nRome,"{cell}"\n')
    assert passes(store, good) and not passes(store, bad)


CONFIG = """\
prompts: ['{{tone}}: {{question}}']
defaultTest:
  vars: {tone: calm}
  assert: [{type: llm-rubric, value: Is polite}]
templates:
  short: {type: javascript, value: output.length < 9}
tests:
  - vars: {question: Yes}
    assert: [$ref: '#/templates/short', {type: contains, value: 1.10, weight: 2}]
  - file://more/*.yaml
"""


def test_a_promptfoo_config_is_followed_and_what_cannot_be_converted_is_named(store, add, tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/a.yaml").write_text("- vars: {question: file://q.txt, tone: loud}\n")
    (tmp_path / "more/q.txt").write_text("From a file\n")
    note = " ".join(add("promptfooconfig.yaml", CONFIG).files[0].notes)
    first, second = store.cases()
    assert "`javascript` assertions have no equivalent" in note and first.tags == ["unconverted:javascript"]
    assert (first.input, first.vars["tone"], first.rubric[0].text) == ("Yes", "calm", "Is polite")
    assert first.checks[0].compact() == {"type": "promptfoo", "assertion": "contains", "value": "1.1", "weight": 2}
    assert (second.input, second.vars["tone"], len(second.rubric)) == ("From a file", "loud", 1)
    (tmp_path / "more/q.txt").write_text("Another\n")
    assert drift(store)[0].state == "drifted"


@pytest.mark.parametrize("reference", ["file://.env", "file://.hidden/a.txt", "file://tests.py", "file://missing.txt"])
def test_a_promptfoo_file_reaches_only_visible_data_files(add, tmp_path, reference):
    (tmp_path / ".hidden").mkdir()
    for name in (".env", ".hidden/a.txt", "tests.py"):
        (tmp_path / name).write_text("private")
    with pytest.raises(InputError, match="refers to"):
        add("tests.yaml", f"- vars: {{question: '{reference}'}}\n")


def test_a_fine_tuning_chat_ends_in_its_answer_or_its_tool_call(store, add):
    turns = [{"role": role, "content": role} for role in ("system", "user", "assistant", "user")]
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"x": 1}'}}
    rows = [
        {"messages": [*turns, {"role": "assistant", "content": "Bye", "weight": 1}]},
        {
            "messages": [turns[1], {"role": "assistant", "content": None, "tool_calls": [call]}],
            "tools": [{"type": "function", "function": {"name": "f"}}],
        },
    ]
    add("chats.jsonl", rows)
    assert len(store.cases()[0].input) == 4 and passes(store, "bye")
    assert store.cases()[1].setup["tools"][0]["name"] == "f"
    assert [passes(store, ToolCall(id="9", name="f", arguments=f'{{"x": {x}}}'), 1) for x in (1, 2)] == [True, False]


def test_any_of_an_evals_ideals_passes(store, add):
    add("samples.jsonl", [{"input": [{"role": "user", "content": "Two?"}], "ideal": ["2", "two (2)"]}])
    assert [passes(store, reply) for reply in ("2", "Two (2)", "22")] == [True, True, False]


def test_inspect_choices_are_lettered_and_metadata_become_variables(store, add):
    add("a.jsonl", [{"id": 7, "input": "Pick", "choices": ["x", "y"], "target": "B", "metadata": {"level": 2}}])
    case = store.get("7")
    assert "A) x\nB) y" in case.input and (case.expected, case.vars) == ("B", {"level": 2})


def test_a_worked_answer_is_graded_by_its_final_number(store, add):
    add("a.jsonl", [{"question": "Sum?", "answer": "600 + 600 = 1200\n#### 1,200"}])
    assert passes(store, "It is 1200.") and not passes(store, "600")


def test_a_code_task_names_its_function_and_carries_its_tests(store, add):
    row = {"task_id": 1, "prompt": "Double it.", "code": "def helper(): pass\ndef twice(n): return 2 * n"}
    add("a.json", json.dumps([row | {"test_imports": ["import math"], "test_list": ["assert twice(2) == 4"]}]))
    case = store.get("mbpp-1")
    assert "`twice(n)`" in case.input and "helper" not in case.input and "4" not in case.input
    assert case.checks[0].compact() == {"type": "code", "tests": ["assert twice(2) == 4"], "setup": ["import math"]}
    assert not list(problems(case.checks[0]))


def test_function_calling_cases_find_their_answers_and_get_real_schemas(store, add, tmp_path):
    (tmp_path / "possible_answer").mkdir()
    truth = {"id": "s0", "ground_truth": [{"m.f": {"x": [1.5], "unit": ["", "cm"]}}]}
    (tmp_path / "possible_answer/set.json").write_text(json.dumps(truth))
    parameters = {"type": "dict", "properties": {"x": {"type": "float"}, "type": {"type": "any"}}}
    question = [[{"role": "user", "content": "Go"}]]
    add("set.json", [{"id": "s0", "question": question, "function": [{"name": "m.f", "parameters": parameters}]}])
    schema = store.get("s0").setup["tools"][0]["parameters"]
    assert schema == {"type": "object", "properties": {"x": {"type": "number"}, "type": {}}}
    assert [passes(store, ToolCall(id="1", name="m.f", arguments=f'{{"x": {x}}}')) for x in (1.5, 2)] == [True, False]


STUB = 'import math\n\ndef half(n):\n    return n / 2\n\n\ndef total(ns):\n    """Of the halves, rounded down."""\n'
BODY = "    found = 0\n    for n in ns:\n        found += math.floor(half(n))\n    return found\n"


def test_a_humaneval_task_is_graded_by_its_tests_for_a_function_or_its_body(store, add):
    confined()
    row = {"task_id": "H/0", "prompt": STUB, "entry_point": "total", "canonical_solution": BODY}
    add("a.jsonl", [row | {"test": "def check(candidate):\n    assert candidate([3, 4]) == 3\n"}])
    case = store.get("H/0")
    assert (case.input, case.expected, case.vars) == (STUB, STUB + BODY, {})
    right = [f"Here:\n```python\ndef total(ns):\n{BODY}```", f"```\n{BODY}```", BODY, BODY.strip()]
    assert all(passes(store, reply) for reply in right)
    assert not any(passes(store, reply) for reply in (STUB, "    return sum(ns)"))


def test_columns_that_name_a_local_repo_and_its_test_are_a_cases_setup(store, add, tmp_path):
    add("tasks.csv", f"task,repo,test_command,commit\nMend it.,{tmp_path},make check,main^\n")
    [case] = store.cases()
    assert (case.input, case.setup) == ("Mend it.", {"repo": str(tmp_path), "test": "make check", "commit": "main^"})
