"""`Project` takes a prompt as text, and graders as functions."""

import pytest

from tuner import InputError, Project

NOWHERE = {"model": "m", "base_url": "http://127.0.0.1:9/v1"}


@pytest.mark.parametrize(
    "text",
    ["Be brief.", "Answer yes/no", "Long. " * 2000, "Route it.\nSee rules.md", "Keep to the rules in docs/rules.md"],
)
def test_a_prompt_may_be_text(tmp_path, text):
    Project.init(tmp_path, prompt=text, **NOWHERE).close()
    assert (tmp_path / "agents/main.md").read_text() == text


@pytest.mark.parametrize("path", ["promt.txt", "prompts/system", "my files/prompt.md"])
def test_a_misspelt_path_is_not_taken_for_the_prompt(tmp_path, path):
    with pytest.raises(InputError, match="There is no file"):
        Project.init(tmp_path, prompt=path, **NOWHERE)


async def by_text(case, reply):
    return reply == f"{case.expected}k"


class ByTrajectory:
    async def grade(self, case, trajectory, context, model):
        return trajectory.text.startswith(case.expected)


def by_key(case, reply):
    return reply == case["expected"] + case.get("ending", "k")


@pytest.mark.parametrize(
    "grader", [by_text, by_key, ByTrajectory(), lambda case, trajectory: case.expected in trajectory.text]
)
def test_a_grader_may_be_a_function_and_may_be_async(tmp_path, endpoint, grader):
    with Project.init(tmp_path, model="m", base_url=endpoint.url, graders=[grader]) as project:
        project.dataset.add([("first", "o"), ("second", "x")])
        assert project.eval(split="all").passed == 1
        assert project.log()[0].outdated == []


def test_a_function_named_in_the_config_may_be_async(tmp_path, endpoint):
    with Project.init(tmp_path, model="m", base_url=endpoint.url) as project:
        (tmp_path / "mine.py").write_text("async def grade(case, trajectory):\n    return case.expected == 'o'\n")
        (tmp_path / "tuner.yaml").write_text("graders: [{type: python, function: 'mine.py:grade'}]\n")
        project.dataset.add([("first", "o"), ("second", "x")])
        assert project.eval(split="all").passed == 1
