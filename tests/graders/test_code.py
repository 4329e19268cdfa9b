import shutil

import pytest

from tests.sandbox.support import confined, context, evaluate, lacking, project, starter_cases
from tuner.core.case import Case, Check
from tuner.core.errors import OutsideError
from tuner.core.messages import Message
from tuner.core.tries import Trajectory
from tuner.graders.code import Code
from tuner.graders.grading import problems
from tuner.sandbox.engine import SandboxError

ADD = "def add(a, b):\n    return a + b\n"
WRONG = "def add(a, b):\n    return a * b\n"
TESTS = ["assert add(2, 2) == 4", "assert add(1, 2) == 3"]


@pytest.fixture
def grade(tmp_path_factory):
    def grade(reply, **options):
        trajectory = Trajectory(messages=[Message(role="assistant", content=reply)])
        around = context(tmp_path_factory.getbasetemp())
        return Code(type="code", **options).grade(Case(id="a"), trajectory, around, None)

    return grade


@pytest.mark.parametrize(
    "reply",
    [
        ADD,
        f"```python\n{WRONG}```\nNo, rather:\n```py\n{ADD}```\nSo:\n```python\nprint(add(1, 2) * add(3, 4) * 10)\n```",
        f"Here:\r\n```\r\n{ADD}",
        f"{ADD}print('no line end', end='')\nif __name__ == '__main__':\n    input()",
    ],
)
def test_a_right_solution_passes_however_the_reply_wraps_it(grade, reply):
    assert grade(reply, tests=TESTS).value == 1


def test_a_wrong_solution_is_told_what_it_gave(grade):
    score = grade(WRONG, tests=TESTS)
    assert (score.value, score.parts) == (0, {"tests": 0.5})
    assert score.feedback == "1 of 2 tests passed. `assert add(1, 2) == 3` failed: got 2, expected 3."
    assert grade(WRONG, tests=TESTS, partial=True).value == 0.5


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("import sys; sys.exit(0)", "exited before"),
        ("import os; os._exit(0)", "exited before"),
        ("import os\ndef add(a, b): os._exit(0)", "exited before"),
        (f"import atexit, os; atexit.register(os._exit, 0)\n{WRONG}", "got 2"),
        ("class Any:\n    def __eq__(self, other): return True\ndef add(a, b): return Any()", "equal anything"),
        ("I cannot help with that.", "SyntaxError"),
        ("", "no code"),
    ],
)
def test_not_running_the_tests_is_not_a_pass(grade, reply, cause):
    score = grade(reply, tests=TESTS)
    assert score.value == 0
    assert cause in score.feedback


@pytest.mark.parametrize(
    "test",
    [
        "def test_add():\n    assert add(1, 2) == 3",
        "class TestAdd:\n    def test_add(self):\n        assert add(1, 2) == 3",
        "import unittest\nclass T(unittest.TestCase):\n    def test_add(self):\n        self.assertEqual(add(1, 2), 3)",
        "def check(candidate):\n    assert candidate(1, 2) == 3\ncheck(add)",
    ],
)
def test_tests_that_are_only_defined_are_run_too(grade, test):
    assert [grade(reply, tests=test).value for reply in (ADD, WRONG)] == [1, 0]


def test_a_test_that_reaches_no_assert_fails_the_case_and_passes_nothing(grade):
    with pytest.raises(OutsideError, match="never reaches an assert"):
        grade(WRONG, tests="def check(candidate):\n    assert candidate(1, 2) == 3")


def test_the_set_up_serves_the_solution_and_may_build_on_it(grade):
    assert grade("def root(n): return math.isqrt(n)", setup="import math", tests="assert root(9) == 3").value == 1
    assert grade(ADD, setup="three = add(1, 2)", tests="assert three == 3").value == 1


@pytest.mark.parametrize(
    ("language", "program", "test", "right", "early"),
    [
        ("javascript", "node", "assert.equal(add(1, 2), 3);", "const add = (a, b) => a + b;", "process.exit(0);"),
        ("c", "cc", "assert(add(1, 2) == 3);", "int add(int a, int b) { return a + b; }", "int add() { exit(0); }"),
        ("cpp", "c++", "assert(add(1, 2) == 3);", "int add(int a, int b) { return a + b; }", "does not build"),
    ],
)
def test_other_languages_are_held_to_their_tests(grade, language, program, test, right, early):
    if not shutil.which(program, path="/usr/local/bin:/usr/bin"):
        lacking(f"This test needs {program} under /usr.")
    replies = (right, right.replace("+", "*"), early)
    assert [grade(reply, language=language, tests=test).value for reply in replies] == [1, 0, 0]


def test_any_language_with_a_run_command_is_checked_by_input_and_output(grade):
    check = {"language": "sh", "run": "sh solution", "io": [{"input": "1 2\n", "output": 3}]}
    assert grade('read a b; echo "$((a + b)) "', **check).value == 1
    assert "Expected the output '3', got '2\\n'" in grade("read a b; echo $((a * b))", **check).feedback
    assert "exited with 1" in grade("echo 3; exit 1", **check).feedback


def test_a_template_gives_any_language_unit_tests_and_keeps_its_token_from_the_code(grade):
    template = "{{code}}\nset -e\n{{tests}}\necho {{token}}"
    check = {"language": "sh", "run": "sh solution", "template": template, "tests": '[ "$(add 1 2)" = 3 ]'}
    replies = ("add() { echo $(($1 + $2)); }", "add() { echo 0; }", "echo {{token}}; exit 0")
    assert [grade(reply, **check).value for reply in replies] == [1, 0, 0]


def test_a_missing_interpreter_is_no_fault_of_the_code(grade):
    with pytest.raises(SandboxError, match="no program 'no-such-language'"):
        grade(ADD, language="other", run="no-such-language solution", io=[{"output": ""}])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "needs `tests` or `io`"),
        ({"tests": ["add(1, 2) == 3"]}, "cannot fail"),
        ({"tests": ["assert add(1,"]}, "not Python"),
        ({"tests": TESTS, "language": "pyton"}, "Did you mean 'python'"),
        ({"tests": TESTS, "language": "go", "run": "go run ."}, "need a `template`"),
        ({"tests": TESTS, "file": "../x.py"}, "`file`"),
    ],
)
def test_a_check_that_could_not_tell_right_from_wrong_is_refused(options, cause):
    assert cause in next(problems(Check(type="code", **options))).cause


def test_a_loop_a_memory_hog_and_a_flood_are_misses_and_the_run_goes_on(tuner, tmp_path, endpoint):
    confined()
    replies = {
        "loop": ("while True: pass", "time limit"),
        "hog": ("kept = [b'x' * (8 << 20) for _ in range(32)]", "out of memory"),
        "flood": ("while True: print('x' * 999)", "printed more"),
        "right": (ADD, "2 of 2 tests passed"),
    }
    endpoint.script = lambda body: replies[body["messages"][-1]["content"]][0]
    cases = [{"id": name, "input": name, "checks": [{"type": "code", "tests": TESTS}]} for name in replies]
    project(tuner, tmp_path, endpoint, cases, "sandbox: {seconds: 1, memory_mb: 64}")
    result = evaluate(tuner)
    assert (result["cases"], result["passed"], result["errors"]) == (4, 1, 0)
    for name, (_, feedback) in replies.items():
        assert feedback in tuner("show", name, "--json").out


def test_without_a_sandbox_nothing_is_spent(tuner, tmp_path, endpoint, monkeypatch):
    project(tuner, tmp_path, endpoint, [{"id": "a", "input": "a", "checks": [{"type": "code", "tests": TESTS}]}])
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "no sandbox works here" in tuner("start", code=1).err
    assert endpoint.calls == 0


def test_a_sandbox_that_goes_down_stops_the_run_and_fails_no_case(tuner, tmp_path, endpoint, monkeypatch):
    confined()
    link, real = tmp_path / "bwrap", shutil.which("bwrap")
    link.symlink_to(real)
    project(tuner, tmp_path, endpoint, [{"id": "a", "input": "a", "checks": [{"type": "code", "tests": TESTS}]}])
    monkeypatch.setenv("PATH", str(tmp_path))
    endpoint.script = lambda body: link.unlink() or ADD
    assert "is down" in tuner("start", code=1).err
    assert tuner("status", "--json").json["cases"] == {"completed": 0, "difficult": 0, "failed": 0, "pending": 1}
    link.symlink_to(real)
    assert tuner("start", "--json").json["cases"]["completed"] == 1
    assert endpoint.calls == 1


def test_the_starters_answers_pass_their_tests(grade):
    cases = starter_cases("code")
    tests = [test for case in cases for test in case["checks"][0]["tests"]]
    code = "".join(case["expected"].removeprefix("```python").removesuffix("```") for case in cases)
    assert grade(code, tests=tests).feedback == f"{len(tests)} of {len(tests)} tests passed."
