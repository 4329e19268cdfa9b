"""A flipped bit in a stored reply, try, round or recorded score is found, and never served."""

import random
import shutil

import pytest

from tests import damage
from tests.damage import sql
from tests.endpoint import Endpoint
from tuner import Project

EVIDENCE = "systems/evidence.jsonl"


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    endpoint, root = Endpoint(), tmp_path_factory.mktemp("intact")
    damage.small(endpoint, root)
    (root / damage.PROMPT).write_text("invoice=billing")
    damage.run("-C", root, "start")
    yield root, shown(root), endpoint
    endpoint.close()


def shown(root):
    with Project(root) as project:
        checked, scored, cases = project.check("v02"), project.eval(), project.start().cases
        return checked.before, checked.after, scored.score, scored.faults, cases, project.log()[-1].scores


def flipped(data, rng):
    at = rng.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]


def flip_row(root, table, rng):
    """In the file itself, in the key or the body."""
    key, body = rng.choice(sql(root, f"SELECT CAST(key AS BLOB), CAST(body AS BLOB) FROM {table}"))
    sql(root, "VACUUM")
    data = (file := root / ".tuner/state.db").read_bytes()
    # Some builds of SQLite leave a dead copy of a table's first rows in its root page, which comes earlier.
    start = data.rindex(key, 0, end := data.rindex(body))
    begin, part = (start, key) if rng.random() < 0.2 else (end, body)
    file.write_bytes(data[:begin] + flipped(part, rng) + data[begin + len(part) :])


def flip_score(root, rng):
    data = (root / EVIDENCE).read_bytes()
    digit = rng.choice([at for at in range(len(data)) if data[at : at + 3] == b".0]"]) - 1
    damage.flip(root / EVIDENCE, digit)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("store", ["replies", "tries", "rounds", "evidence"])
def test_a_flipped_bit_is_reported_and_changes_no_result(intact, tmp_path, store, seed):
    root, rng = shutil.copytree(intact[0], tmp_path / "copy"), random.Random(f"{store} {seed}")
    flip_score(root, rng) if store == "evidence" else flip_row(root, store, rng)
    if store == "replies":
        sql(root, "DELETE FROM tries")
    with Project(root) as project:
        assert not project.verify().ok
    assert shown(root) == intact[1]


def test_a_damaged_reply_is_asked_for_again_and_replaced(intact, tmp_path):
    root, endpoint = shutil.copytree(intact[0], tmp_path / "copy"), intact[2]
    sql(root, "DELETE FROM tries")
    first = "SELECT min(rowid) FROM replies WHERE case_id = 'billing-00'"
    sql(root, f"UPDATE replies SET body = replace(body, 'billing', 'billinf') WHERE rowid = ({first})")
    calls = endpoint.calls
    assert shown(root) == shown(root) == intact[1] and endpoint.calls == calls + 1
    damage.run("-C", root, "verify")
