import json
from dataclasses import dataclass

import pytest

from tests.endpoint import Endpoint
from tuner.cli.main import main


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
