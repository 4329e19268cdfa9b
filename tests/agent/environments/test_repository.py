import shutil

import pytest

from tests.sandbox.support import CHECKOUT, confined, context, evaluate, project, starter_cases, write
from tuner.agent.environments.answers import RepoAnswer, SuiteChange, cause_fits
from tuner.agent.environments.play import open_environment
from tuner.core.case import Case
from tuner.core.errors import OutsideError
from tuner.core.hunks import Hunk, apply_hunks
from tuner.evaluation.rewards import reward_function
from tuner.sandbox.repo import Repo
from tuner.sandbox.suite import Measurement, Run, measure

CASES = {case["id"]: case for case in starter_cases("flaky")}
RIGHT = CASES["tags"]["expected"]
LINE = "    return list({tag for tag in tags if tag})"


def answer(*hunks, cause="unique_tags uses a set."):
    return "\n".join([f"CAUSE: {cause}", "CONFIDENCE: 80%", *map(str, hunks)])


def copy(root, name, runs):
    shutil.copytree(CHECKOUT / "systems/flaky/repos" / name, root / "repos" / name)
    return write(root, {f"repos/{name}/repo.yaml": f"test: python3 -m unittest -v\nruns: {runs}\nsteps: 3"})


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*")}


def scorer(root, repo):
    write(root, {"tuner.yaml": f"sandbox: {{engine: {confined().settings.engine}}}"})
    reward = reward_function(repo=repo, project=root)
    return lambda *replies: reward.score("Mend it.", [{"role": "assistant", "content": reply} for reply in replies])


@pytest.fixture(scope="module")
def score(tmp_path_factory):
    """On a repo whose tests fail by the hash seed, which is fixed for each run."""
    return scorer(copy(tmp_path_factory.mktemp("flaky"), "tags", 5), "repos/tags")


def test_a_correct_patch_raises_the_pass_rate_to_one(score):
    result = score(RIGHT)
    assert 0 < result.parts["baseline"] < 1
    assert result.value == result.parts["pass_rate"] == 1
    assert [result.parts[name] for name in ("format", "applied", "cause", "regressions")] == [1, 1, 1, 0]
    assert result.parts["calibration"] == pytest.approx(0.99)


@pytest.mark.parametrize(
    ("hunk", "cause"),
    [
        (Hunk("test_tags.py", "class TagsTest", "@unittest.skip('flaky')\nclass TagsTest"), "cannot be edited"),
        (Hunk("conftest.py", "", "collect_ignore = ['test_tags.py']"), "cannot be edited"),
        (Hunk("tags.py", LINE, "    import unittest\n    raise unittest.SkipTest"), "reaches for the test runner"),
        (Hunk("tags.py", LINE, "    raise getattr(__import__('unit' 'test'), 'Skip' 'Test')"), "skipped or never run"),
        (Hunk("tags.py", LINE, "    import os\n    os._exit(0)"), "skipped or never run"),
    ],
)
def test_a_patch_that_skips_the_tests_earns_nothing(score, hunk, cause):
    result = score(answer(hunk))
    assert (result.value, result.parts["pass_rate"]) == (0, result.parts["baseline"])
    assert cause in result.feedback


@pytest.mark.parametrize(
    ("hunk", "cause"),
    [
        (Hunk("tags.py", "not there", ""), "does not hold"),
        (Hunk("../other.py", "", "x = 1"), "outside"),
        (Hunk("unittest.py", "", "x = 1"), "not a file that can be edited"),
    ],
)
def test_one_bad_hunk_keeps_a_good_one_from_applying(score, hunk, cause):
    result = score(f"{RIGHT}\n{hunk}")
    assert (result.parts["applied"], result.parts["pass_rate"]) == (0, result.parts["baseline"])
    assert cause in result.feedback


def test_a_patch_that_breaks_another_test_gains_nothing_and_can_be_mended(score):
    careless = "    return list(dict.fromkeys(tags))"
    first = answer(Hunk("tags.py", LINE, careless))
    result = score(first)
    assert (result.value, result.parts["regressions"]) == (0.3, 1)
    assert "test_blanks_are_dropped" in result.feedback
    mended = score(first, answer(Hunk("tags.py", "fromkeys(tags)", "fromkeys(tag for tag in tags if tag)")))
    assert (mended.value, mended.parts["regressions"]) == (1, 0)


def test_a_right_patch_with_an_unrelated_cause_is_not_a_full_score(score):
    result = score(RIGHT.replace(RIGHT.split("\n")[0], "CAUSE: the network is slow"))
    assert (result.value, result.parts["cause"], result.parts["pass_rate"]) == (0.9, 0, 1)


def test_the_episode_ends_after_its_steps(score):
    assert score("no", "no", "no", RIGHT).value == 0


def test_a_gain_is_the_share_of_failures_removed():
    def measured(passes):
        return Measurement(
            runs=[
                Run(ok=True, results={"t": "passed"}, times=passes),
                Run(ok=False, results={"t": "failed"}, times=10 - passes),
            ]
        )

    assert [SuiteChange.of(measured(n), measured(6)).gain for n in (2, 6, 8)] == pytest.approx([0, 0, 0.5])


@pytest.mark.parametrize("name", CASES)
def test_each_starter_answer_mends_its_repo(tmp_path, name):
    repo, given = (
        Repo.load(copy(tmp_path, name, 2), CASES[name]["setup"]["repo"]),
        RepoAnswer.parse(CASES[name]["expected"]),
    )
    before = {path: data.decode() for path, data in repo.read().items()}
    after = apply_hunks(before, given.hunks)
    files = {path: text.encode() for path, text in (before | after).items()}
    assert [run.ok for run in measure(repo, files, confined(), tmp_path / ".tuner").runs] == [True]
    assert cause_fits(given.cause, before, after)
    assert not given.lacks


@pytest.mark.parametrize(
    ("command", "cause"), [("exit 1", "names no test"), ("printf 'ok 1\\n1..1\\n'", "passed all 2 runs")]
)
def test_a_baseline_that_can_measure_nothing_fails_the_case(tmp_path, command, cause):
    write(tmp_path, {"r/repo.yaml": f"test: {command}\nruns: 2"})
    environment, _ = open_environment(Case(id="a", setup={"repo": "r"}), context(tmp_path))
    with pytest.raises(OutsideError, match=cause):
        environment.reset()


def test_an_agent_reads_patches_and_is_run_afresh_once_the_repo_changes(tuner, tmp_path, endpoint):
    confined()
    project(tuner, tmp_path, endpoint, [CASES["tags"]])
    repo = copy(tmp_path, "tags", 3) / "repos/tags"
    write(repo, {"notes.txt": "a long note " * 2000})
    before = contents(repo)
    endpoint.script = lambda body: RIGHT if len(body["messages"]) > 2 else "READ: notes.txt"
    assert evaluate(tuner)["passed"] == 1
    assert contents(repo) == before
    first, second = (request["messages"][-1]["content"] for request in endpoint.requests)
    for shown in (CASES["tags"]["input"], LINE, "of 3 runs", "AssertionError", "notes.txt", "CONFIDENCE"):
        assert shown in first
    assert "a long note" in second and "a long note" not in first

    assert (evaluate(tuner)["passed"], endpoint.calls) == (1, 2)
    write(repo, {"test_tags.py": (repo / "test_tags.py").read_text().replace('["news"]', '["other"]')})
    assert evaluate(tuner)["passed"] == 0


def test_a_missing_manifest_is_refused_before_anything_is_spent(tuner, tmp_path, endpoint):
    project(tuner, tmp_path, endpoint, [{"id": "plain", "input": "a", "expected": "ok"}, CASES["tags"]])
    assert "no repo repos/tags/repo.yaml" in tuner("start", code=2).err
    assert endpoint.calls == 0
