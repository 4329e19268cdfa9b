"""The stored results of tools with side effects, so that no case makes the same thing happen twice."""

import base64
import json
import threading
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from pydantic_core import to_jsonable_python

from tuner.agent.tools.base import Arguments, BoundTool
from tuner.agent.workspace import Workspace, files_in, lay_out
from tuner.core.errors import OutsideError
from tuner.core.hashing import digest
from tuner.core.layout import Layout
from tuner.storage.database import Database

_SCHEMA = """
CREATE TABLE IF NOT EXISTS effects (
    key TEXT PRIMARY KEY, tool TEXT NOT NULL, case_id TEXT NOT NULL, body TEXT NOT NULL
);
"""


class Effects:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._lock = threading.Lock()
        self._in_flight: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()

    def once(self, source: str, tool: BoundTool) -> BoundTool:
        """The key leaves out the system and the draw: a new prompt that makes the same call gets the same result."""
        act, name = tool.run, f"{source}/{tool.spec.name}"
        assert act is not None

        def run(arguments: Arguments, workspace: Workspace) -> str:
            call = digest(name, arguments, workspace.case.id, workspace.case.twin_key)
            workspace.seen[call] += 1
            key = digest(call, workspace.seen[call])
            with self._lock:
                database, alone = self._database, self._in_flight.setdefault(key, threading.Lock())
            with alone:
                if rows := database.query("SELECT body FROM effects WHERE key = ?", (key,)):
                    return _replay(json.loads(rows[0]["body"]), workspace)
                before = _picture(workspace)
                result = act(arguments, workspace)
                changes = {part: _changes(before[part], after) for part, after in _picture(workspace).items()}
                row = (key, name, workspace.case.id, json.dumps({"result": result, **changes}))
                database.execute("INSERT OR IGNORE INTO effects VALUES (?, ?, ?, ?)", row)
                return result

        return replace(tool, run=run)

    def close(self) -> None:
        if database := vars(self).pop("_database", None):
            database.close()

    @cached_property
    def _database(self) -> Database:
        database = Database(Layout(self._root).state)
        database.define(_SCHEMA)
        return database


def _picture(workspace: Workspace) -> dict[str, dict[str, Any]]:
    folder = workspace.folder
    try:
        state = to_jsonable_python(workspace.state, serialize_unknown=True)
    except ValueError as error:
        raise OutsideError(f"A tool left a state that is not JSON data ({error}).") from None
    return {
        "state": state,
        "files": {n: base64.b64encode((folder / n).read_bytes()).decode() for n in files_in(folder)},
    }


def _changes(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    written = {name: value for name, value in after.items() if name not in before or before[name] != value}
    return {"written": written, "removed": sorted(before.keys() - after.keys())}


def _replay(stored: dict[str, Any], workspace: Workspace) -> str:
    """What the tool did inside the try is done again, since graders look at it."""
    workspace.state.update(stored["state"]["written"])
    for name in stored["state"]["removed"]:
        workspace.state.pop(name, None)
    lay_out(workspace.folder, {name: base64.b64decode(data) for name, data in stored["files"]["written"].items()})
    for name in stored["files"]["removed"]:
        (workspace.folder / name).unlink(missing_ok=True)
    return str(stored["result"])
