"""`verify`: every store against its hashes."""

import sqlite3

from tuner.core.errors import TunerError
from tuner.core.record import Record
from tuner.dataset.verify import check_cases
from tuner.loop.workspace import Workspace
from tuner.systems.verify import check_versions


class Verification(Record):
    ok: bool
    problems: list[str]


def verify(workspace: Workspace) -> Verification:
    workspace.recover_if_idle()
    problems = list(check_versions(workspace.versions, workspace.evidence()))
    problems += check_cases(workspace.cases, rebuild=not workspace.running)
    try:
        damage = [row[0] for row in workspace.database.query("PRAGMA integrity_check(3)") if row[0] != "ok"]
    except (sqlite3.DatabaseError, TunerError) as error:
        damage = [str(error)]
    problems += [f".tuner/state.db is damaged ({cause}). Delete it: versions and cases stay." for cause in damage[:1]]
    return Verification(ok=not problems, problems=problems)
