"""A project as files that git carries unchanged and a person can read: the database as SQL, and no dot in front."""

import sqlite3
from contextlib import closing
from pathlib import Path

HOME = Path(__file__).parent
URL = "SECRET_URL"
"""The variable that holds the endpoint's address. A secret is no part of a reply's key, so any port finds them."""

_LEFT_OUT = (".tuner/indexes/", ".tuner/events.jsonl")
_STATE, _DUMP = ".tuner/state.db", "dot.tuner/state.sql"


def files(folder):
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}


def freeze(project, fixture):
    for name, path in files(project).items():
        if not (name.startswith((*_LEFT_OUT, _STATE)) or name.endswith(".lock")):
            _write(fixture / (f"dot{name}" if name.startswith(".") else name), path.read_bytes())
    with closing(sqlite3.connect(project / _STATE)) as state:
        names = ("journal_mode", "user_version")
        settings = [f"PRAGMA {name} = {state.execute(f'PRAGMA {name}').fetchone()[0]};" for name in names]
        _write(fixture / _DUMP, "\n".join([*settings, *state.iterdump(), ""]).encode())


def thaw(fixture, project):
    for name, path in files(fixture).items():
        if name != _DUMP:
            _write(project / name.removeprefix("dot"), path.read_bytes())
    with closing(sqlite3.connect(project / _STATE)) as state:
        state.executescript((fixture / _DUMP).read_text(encoding="utf-8"))


def _write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
