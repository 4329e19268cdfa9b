import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tuner.storage import durable
from tuner.storage.database import Database


@pytest.fixture
def database(tmp_path):
    opened = Database(tmp_path / "state.db")
    opened.define("CREATE TABLE t (n)")
    yield opened
    opened.close()


def insert(database, number):
    def work():
        database.execute("INSERT INTO t VALUES (?)", [number])
        if number < 0:
            raise KeyError(number)
        return number

    return database.queue(work)


def stored(database):
    """As another process would find it."""
    other = sqlite3.connect(database.path)
    numbers = [row[0] for row in other.execute("SELECT n FROM t")]
    other.close()
    return numbers


def test_queued_work_shares_one_commit_in_order_and_a_failure_undoes_only_its_own(database, monkeypatch):
    commits = []
    monkeypatch.setattr(durable, "hooks", [lambda effect, path: commits.append(effect)])
    first, failing, last = (insert(database, number) for number in (1, -2, 3))
    assert stored(database) == []
    assert (last(), stored(database), first()) == (3, [1, 3], 1)
    with pytest.raises(KeyError):
        failing()
    assert commits == ["commit"]


def test_a_commit_that_fails_fails_all_of_its_work_and_none_after_it(database, monkeypatch):
    def fail(effect, path):
        raise OSError(28, "No space left on device")

    waits = [insert(database, number) for number in (1, 2)]
    with monkeypatch.context() as patch:
        patch.setattr(durable, "hooks", [fail])
        for wait in waits:
            with pytest.raises(OSError, match="No space"):
                wait()
    assert (insert(database, 3)(), stored(database)) == (3, [3])


def test_during_a_commit_a_peek_does_not_wait_or_see_it_and_writes_gather_for_the_next(database, monkeypatch):
    commits, entered, release = [], threading.Event(), threading.Event()
    monkeypatch.setattr(durable, "hooks", [lambda *_: (commits.append(1), entered.set(), release.wait(60))])
    with ThreadPoolExecutor(6) as pool:
        futures = [pool.submit(insert(database, 0))]
        assert entered.wait(60)
        futures += [pool.submit(insert(database, number)) for number in range(1, 6)]
        assert database.peek("SELECT n FROM t") == [] and not any(future.done() for future in futures)
        release.set()
    assert [future.result() for future in futures] == stored(database) == list(range(6))
    assert len(commits) == 2


def test_whatever_the_threads_do_a_write_is_stored_once_when_its_wait_ends(database):
    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(lambda number: insert(database, number)() in stored(database), range(200)))
    assert sorted(stored(database)) == list(range(200))


def test_work_queued_inside_a_transaction_belongs_to_it(database):
    with pytest.raises(ValueError), database.transaction():
        insert(database, 1)()
        assert len(database.peek("SELECT n FROM t")) == 1
        raise ValueError
    assert stored(database) == []


def test_flush_commits_what_nobody_waited_for(database):
    insert(database, 1)
    database.flush()
    assert stored(database) == [1]
