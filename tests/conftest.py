import gc
import json
import os
from dataclasses import dataclass
from functools import wraps

import pytest

from tests.endpoint import Endpoint
from tuner.cli.main import main
from tuner.storage.database import Database


def pytest_configure():
    gc.set_threshold(20_000)  # As in tuner's own process.


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk all that the tests import, torch included.


@pytest.fixture(scope="session", autouse=True)
def _no_waiting_for_the_disk():
    """Skip syncs in this process. Only a power cut could tell, and tests/storage/test_order.py checks the calls."""
    prepare = Database._prepare

    @wraps(prepare)
    def unsynced(database, derived):
        prepare(database, derived)
        database.query("PRAGMA synchronous = OFF")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        patch.setattr(Database, "_prepare", unsynced)
        yield


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def endpoint():
    server = Endpoint()
    yield server
    server.close()


@pytest.fixture
def tuner(tmp_path, monkeypatch, capsys):
    """The real command line, in this process, run from `tmp_path`. It must exit with `code`, unless that is None."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        capsys.readouterr()
        ran = Ran(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert code in (None, ran.code), f"exit {ran.code}\n{ran.out}\n{ran.err}"
        return ran

    return run
