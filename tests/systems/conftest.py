import pytest


@pytest.fixture
def root(tuner, tmp_path):
    """A project at v01, whose model is never called."""
    tuner("init", "--model", "some/model")
    return tmp_path


@pytest.fixture
def tree(root):
    def read():
        paths = [root / "agents.yaml", *root.glob("agents/**/*"), *root.glob("adapters/**/*")]
        return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths if path.is_file()}

    return read
