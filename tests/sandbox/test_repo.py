import subprocess

import pytest

from tests.sandbox.support import write
from tuner.core.errors import InputError
from tuner.sandbox import repo as module
from tuner.sandbox.repo import Manifest, Repo


def test_keys_answers_and_links_that_lead_out_are_not_copied(tmp_path):
    files = {"a.py": "", ".env": "", "dataset/cases.jsonl": "", "big/x": "", "repo.yaml": "test: t\nexclude: [big]"}
    root = write(tmp_path / "project", files)
    (root / "out.txt").symlink_to(write(tmp_path, {"outside": ""}) / "outside")
    (root / "key.txt").symlink_to(".env")
    (root / "b.py").symlink_to("a.py")
    assert list(Repo.load(root, ".").paths) == ["a.py", "b.py"]


def test_a_git_checkout_is_taken_as_it_stands_without_what_git_ignores(tmp_path):
    write(tmp_path, {"m.yaml": "repo: r\ntest: t", "r/.gitignore": "build/", "r/build/x": "", "r/new.py": ""})
    subprocess.run(["git", "init", "-q", tmp_path / "r"], check=True)
    assert list(Repo.load(tmp_path, "m.yaml").paths) == [".gitignore", "new.py"]


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        ("test: t\nrun: 3", "line 2: unknown key 'run'. Did you mean 'runs'"),
        ("test: t\nsteps: 9", "less than or equal to 8"),
        ("test: t\nrepo: gone", "line 2: there is no folder gone"),
        ("test: t", "over the limit of 1 files"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_cause(tmp_path, monkeypatch, manifest, cause):
    monkeypatch.setattr(module, "MAX_FILES", 1)
    with pytest.raises(InputError, match=cause):
        Repo.load(write(tmp_path, {"repo.yaml": manifest, "a": "", "b": ""}), "repo.yaml")


def test_tests_and_what_runs_them_are_protected():
    repo = Repo(Manifest(test="sh ./check.sh src", protect=["golden/**/*.txt"], edit=["src", "setup.cfg"]), {})
    guarded = ["Tests/a.py", "src/test_a.py", "src/a.test.js", "src/conftest.py", "check.sh", "golden/a/b.txt"]
    assert [path for path in [*guarded, "src/contest.py", "setup.cfg"] if repo.protects(path)] == guarded
