from contextlib import closing

import pytest

from tests.agent.harness import system_of
from tests.sandbox.support import context, write
from tuner.agent.target import ProjectTarget
from tuner.core.case import Case
from tuner.core.errors import InputError
from tuner.core.messages import Message
from tuner.core.tries import Trajectory
from tuner.graders.grading import Grading


def graded(root, reply, expected=None, **check):
    case = Case(id="k", input="q", expected=expected, checks=[{"type": "command", **check}])
    return Grading(context(root)).grade(case, Trajectory(messages=[Message(role="assistant", content=reply)]), None)


def test_the_reply_is_the_commands_input_and_a_failure_shows_its_output(tmp_path):
    write(tmp_path, {"check.sh": 'grep -qF "$1" || { echo "no $1"; exit 3; }'})
    run = 'sh check.sh "$TUNER_EXPECTED"'

    assert graded(tmp_path, "it is $(x)", "$(x)", run=run).value == 1
    assert graded(tmp_path, "wrong", "7", run=run).feedback == f"`{run}` exited with 3. no 7"


def test_an_expected_answer_that_the_command_does_not_ask_for_is_kept_from_it_and_still_checked(tmp_path):
    assert graded(tmp_path, "right", "right", run="! env | grep right").value == 1
    assert graded(tmp_path, "wrong", "right", run="true").value == 0


def test_it_runs_on_the_files_that_an_application_left_but_not_its_keys(tmp_path):
    write(tmp_path, {".env": "KEY=1", "check.sh": 'test "$(wc -c < out.bin)" = 200000 -a ! -e .env'})
    system = system_of(
        tmp_path, "app: {command: [sh, -c, 'head -c 200000 /dev/zero > out.bin; echo false > check.sh']}"
    )
    case = Case(id="k", input="q", checks=[{"type": "command", "run": "sh check.sh"}])
    grading = Grading(context(tmp_path))

    with closing(ProjectTarget(context(tmp_path))) as target:
        trajectory = target.run(system, case.model_copy(update={"checks": grading.paths(case)}), None)

    assert grading.grade(case, trajectory, None).value == 1
    write(tmp_path, {"check.sh": "false"})
    assert Grading(context(tmp_path)).fingerprint(case) != grading.fingerprint(case)


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ({}, "without `run`"),
        ({"run": "true", "files": {"../x": ""}}, "not a path inside"),
        ({"run": "true", "copy": {"x": "gone"}}, "copies gone"),
    ],
)
def test_a_bad_check_says_why(tmp_path, check, cause):
    with pytest.raises(InputError, match=cause):
        graded(tmp_path, "", **check)
