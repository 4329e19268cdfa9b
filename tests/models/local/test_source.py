import shutil

import huggingface_hub
import pytest

from tests.tiny_model import build_tiny_model
from tuner.core.errors import InputError, TunerError
from tuner.models.local import source
from tuner.models.local.source import locate

COMMIT = "a" * 40


@pytest.fixture
def snapshot(tiny, tmp_path, monkeypatch):
    """A hub cache that holds `maker/tiny`, on a machine with no network."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--maker--tiny"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(COMMIT)
    return shutil.copytree(tiny, repository / "snapshots" / COMMIT)


def test_a_cached_model_resolves_to_its_commit_offline(snapshot):
    found = locate("maker/tiny", None)
    assert (found.name, found.revision, found.folder) == ("maker/tiny", COMMIT, snapshot)


def test_a_model_that_cannot_be_fetched_is_an_error(snapshot):
    with pytest.raises(TunerError, match="'maker/other' is not on this machine"):
        locate("maker/other", None)


def test_an_interrupted_download_is_taken_up_again(snapshot, monkeypatch):
    asked = []
    monkeypatch.setattr(source, "_download", lambda name, revision, files: asked.append(name) or snapshot)
    locate("maker/tiny", None)
    assert asked == []
    (snapshot / "model.safetensors").unlink()
    locate("maker/tiny", None)
    assert asked == ["maker/tiny"]


@pytest.mark.parametrize(("name", "problem"), [("./gone", "does not exist"), (".", "no config"), ("a b", "neither")])
def test_a_name_that_is_no_model_is_an_error(snapshot, tmp_path, monkeypatch, name, problem):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=problem):
        locate(name, None)


@pytest.mark.parametrize("samples", [8, 8192])
def test_a_folder_is_known_by_its_content_and_not_its_place(tiny, tmp_path, monkeypatch, samples):
    monkeypatch.setattr(source, "_SAMPLES", samples)
    revision = locate(str(tiny), None).revision
    assert locate(str(shutil.copytree(tiny, tmp_path / "copy")), None).revision == revision
    assert locate(str(build_tiny_model(tmp_path / "other", seed=1)), None).revision != revision
