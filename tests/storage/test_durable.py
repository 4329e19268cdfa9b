import pytest

from tuner.core.errors import LockedError, TunerError
from tuner.storage import durable
from tuner.storage.database import Database
from tuner.storage.locks import is_locked, locked
from tuner.storage.logs import append_rows, read_rows
from tuner.storage.objects import LARGE, ObjectStore


@pytest.mark.parametrize("failing", ["write", "fsync", "rename"])
def test_a_write_that_fails_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch, failing):
    def fail(effect, path):
        if effect == failing:
            raise OSError(28, "No space left on device")

    (tmp_path / "file").write_bytes(b"old")
    monkeypatch.setattr(durable, "hooks", [fail])
    with pytest.raises(OSError, match="No space"):
        durable.write_atomic(tmp_path / "file", b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"file": b"old"}


def test_a_torn_last_line_is_ignored_and_then_written_over(tmp_path):
    log = tmp_path / "log.jsonl"
    append_rows(log, [{"n": 1}])
    log.write_bytes(log.read_bytes() + b'{"format": 1, "n": ')
    assert list(read_rows(log)) == [{"n": 1}]
    append_rows(log, [{"n": 2}])
    assert list(read_rows(log)) == [{"n": 1}, {"n": 2}]


def test_a_whole_last_row_without_its_line_end_is_kept(tmp_path):
    log = tmp_path / "log.jsonl"
    log.write_bytes(b'{"format": 1, "n": 1}')
    append_rows(log, [{"n": 2}])
    assert list(read_rows(log)) == [{"n": 1}, {"n": 2}]


def test_a_newer_format_is_refused_in_a_log_and_in_a_database(tmp_path):
    (tmp_path / "log.jsonl").write_text('{"format": 99}\n')
    with pytest.raises(TunerError, match=r"format 99.*Upgrade"):
        list(read_rows(tmp_path / "log.jsonl"))
    database = Database(tmp_path / "state.db")
    database.query("PRAGMA user_version = 99")
    database.close()
    with pytest.raises(TunerError, match="format 99"):
        Database(tmp_path / "state.db")


def test_a_failure_inside_a_nested_transaction_undoes_all_of_it(tmp_path):
    database = Database(tmp_path / "state.db")
    database.define("CREATE TABLE t (n)")
    with pytest.raises(KeyError), database.transaction():
        database.execute("INSERT INTO t VALUES (1)")
        raise KeyError
    assert database.query("SELECT * FROM t") == []


def test_a_lock_admits_one_holder_and_is_free_afterwards(tmp_path):
    with locked(tmp_path / "lock", wait=0, busy="busy"):
        assert is_locked(tmp_path / "lock")
        with pytest.raises(LockedError), locked(tmp_path / "lock", wait=0, busy="busy"):
            pass
    assert not is_locked(tmp_path / "lock")


def test_objects_are_checked_when_read_and_large_ones_lie_apart(tmp_path):
    store = ObjectStore(tmp_path)
    small, large = store.put(b"small"), store.put(bytes(LARGE))
    assert store.path(large).relative_to(tmp_path).parts[0] == "large"
    assert sorted(store) == sorted([small, large])
    store.path(small).write_bytes(b"smell")
    with pytest.raises(TunerError, match="damaged"):
        store.read(small)
