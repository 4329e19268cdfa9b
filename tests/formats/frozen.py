"""A project as files that git carries unchanged and a person can read: the database as SQL, and no dot in front."""

import sqlite3
from contextlib import closing
from pathlib import Path

from tuner import Project
from tuner.core.hashing import digest, hash_file
from tuner.dataset.ratings import RatingStore

HOME = Path(__file__).parent
URL = "SECRET_URL"
"""The variable that holds the endpoint's address. A secret is no part of a reply's key, so any port finds them."""

_LEFT_OUT = (".tuner/indexes/", ".tuner/events.jsonl")
_STATE, _DUMP = ".tuner/state.db", "dot.tuner/state.sql"


def files(folder):
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}


def identity(fixture):
    return digest({name: hash_file(path) for name, path in files(fixture).items()})


def answers(root, endpoint):
    """What a thawed project says of its stores, and then how its open run ends, with the calls that this takes."""
    with Project(root) as project:
        status, page, story = project.status(), project.overview(), project.show("t3")
        said = {
            "problems": project.verify().problems,
            "versions": [
                _line(v.version, v.hash, v.origin, v.lever, v.tags, v.scores, v.outdated) for v in project.log()
            ],
            "status": _line(status.version, status.state, status.splits, dict(status.cases)),
            "proofs": [
                _line(*map(proof.get, ("first", "last", "verdict", "number", "outdated"))) for proof in page["proofs"]
            ],
            "candidates": [_line(each["name"], each["lever"], each["state"]) for each in page["candidates"]],
            "trainings": [_line(each["method"], each["cases"]) for each in page["trainings"]],
            "cases": " ".join(f"{case.id}@{case.rev}:{case.split}" for case in project.dataset.cases()),
            "t3": _line([(each.number, each.state) for each in story.rounds], len(story.tries), len(story.analyses)),
            "logged": [_line(case.id, case.logged.reply) for case in project.dataset.cases() if case.logged],
            "ratings": [_line(r.case, r.passed, r.note) for r in RatingStore(project.workspace.cases).ratings()],
            "audits": [project.audit_result(each.id).summary for each in project.audits()],
            "modes": [kind.name for kind in project.modes().kinds],
            "frontier": [_line(each["name"], each["model"]) for each in page["sections"]["frontier"]["points"]],
            "spent": project.spend().total.calls,
        }
        before, checked = endpoint.calls, project.check("first")
        said["check"] = _line(checked.status, dict(checked.reused), f"{endpoint.calls - before} calls")
        before, ran = endpoint.calls, project.start()
        said["start"] = _line(ran.ending, ran.version, ran.hash, ran.proof.number, f"{endpoint.calls - before} calls")
        return said | {"problems afterwards": project.verify().problems}


def _line(*values):
    return " ".join(map(str, values))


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
