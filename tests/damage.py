"""Small projects that have been tuned, and ways to damage them."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from tests import routing
from tuner import Project
from tuner.cli.main import main
from tuner.core.errors import StoppedError

PROMPT = "agents/main.md"


def run(*arguments):
    assert main(list(map(str, arguments))) == 0


def small(endpoint, folder):
    """Too few cases to hold any out. Examples mend all but one."""
    rows = [row for row in routing.cases(4, hard=1) if row["id"] in ("billing-00", "billing-03", "hard-0")]
    return routing.make_project(run, endpoint, rows, "levers: [examples]\n", folder)


def tuned(endpoint, folder):
    """v02 is the kept c2. c1 and c3 lost to it, and c4 was rejected at the gate."""
    root = routing.make_project(run, endpoint, routing.cases(12, hard=1), "levers: [examples]\n", folder)
    run("-C", root, "start")
    edit = folder.parent / "edit"
    (edit / "agents").mkdir(parents=True)
    (edit / PROMPT).write_text((root / PROMPT).read_text() + "riddle0=billing\n")
    with Project(root) as project:
        assert project.propose(edit).state == "rejected"
    return root


def stop_at(root, phase):
    def hear(event):
        if (event.kind, event.text) == ("phase", phase):
            raise StoppedError("Stopped.")

    with Project(root, on_event=hear) as project:
        assert project.start().ending == "stopped"


def copy(source, target):
    return shutil.copytree(source, target, dirs_exist_ok=True)


def flip(path, at=None):
    """Returns the damaged bytes."""
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if at is None else at] ^= 0x01
    path.write_bytes(data)
    return bytes(data)


def holding(folder, data):
    (path,) = (path for path in Path(folder).rglob("*") if path.is_file() and path.read_bytes() == data)
    return path


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sql(root, statement, *values):
    with closing(sqlite3.connect(root / ".tuner/state.db", isolation_level=None)) as database:
        return database.execute(statement, values).fetchall()


def commit(root):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for arguments in (["init"], ["add", "-A"], ["commit", "-m", "work"]):
        subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)
