import json

import pytest

from tuner.core.layout import Layout
from tuner.dataset.importing import import_files
from tuner.dataset.store import CaseStore


@pytest.fixture
def told():
    return []


@pytest.fixture
def store(tmp_path, told):
    store = CaseStore(Layout(tmp_path), lambda event: told.append(event.text))
    yield store
    store.close()


@pytest.fixture
def add(store, tmp_path):
    """Saves text, bytes or JSON rows under a name, and imports that file."""

    def run(name, content=None, **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return import_files(store, [path], **options)

    return run
