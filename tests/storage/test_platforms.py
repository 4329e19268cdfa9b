"""What macOS, Windows and network drives need of storage. Their system calls are simulated here."""

import errno
import fcntl
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.routing import make_project
from tuner.storage import durable
from tuner.storage.database import Database
from tuner.storage.disk import is_on_network
from tuner.storage.volatile import overwrite


def mount(monkeypatch, *mounts):
    table = [SimpleNamespace(mountpoint=str(place), fstype=kind) for place, kind in mounts]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: table)


def journal_mode(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA journal_mode").fetchone()[0]


@pytest.mark.parametrize(("error", "calls"), [(0, ["full"] * 2), (errno.ENOTSUP, ["full", "plain"] * 2)])
def test_macos_flushes_the_drives_cache_where_the_drive_can(tmp_path, monkeypatch, error, calls):
    made = []

    def full_sync(descriptor, command):
        made.append("full" if command == 51 else command)
        if error:
            raise OSError(error, os.strerror(error))

    monkeypatch.setattr(durable, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", full_sync)
    monkeypatch.setattr(os, "fsync", lambda descriptor: made.append("plain"))
    durable.write_atomic(tmp_path / "file", b"new")
    assert made == calls
    error = errno.EIO
    with pytest.raises(OSError, match="Input/output"):
        durable.write_atomic(tmp_path / "file", b"newer")
    assert (tmp_path / "file").read_bytes() == b"new"


@pytest.mark.parametrize("write", [durable.write_atomic, overwrite])
def test_windows_waits_for_a_reader_before_it_replaces_a_file(tmp_path, monkeypatch, write):
    refusals, replace = [3], Path.replace

    def in_use(source, target):
        refusals[0] -= 1
        if refusals[0] >= 0:
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        return replace(source, target)

    monkeypatch.setattr(durable, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(Path, "replace", in_use)
    write(tmp_path / "file", b"new")
    refusals[0] = 10**6
    monkeypatch.setattr(durable, "_READERS_SECONDS", 0.05)
    with pytest.raises(PermissionError):
        write(tmp_path / "file", b"newer")
    assert (tmp_path / "file").read_bytes() == b"new"


def test_the_innermost_mount_says_whether_a_folder_is_on_the_network(monkeypatch):
    mount(monkeypatch, ("/", "ext4"), ("/net", "autofs"), ("/net", "nfs4"), ("/net/fast", "xfs"))
    assert [is_on_network(Path(name)) for name in ("/net/a", "/net/fast/a", "/network/a")] == [True, False, False]


def test_a_database_that_is_moved_to_a_network_drive_and_back_changes_its_journal(tmp_path, monkeypatch):
    with closing(Database(tmp_path / "db")) as database:
        database.define("CREATE TABLE t (n); INSERT INTO t VALUES (7)")
    for kind, mode in (("cifs", "delete"), ("ext4", "wal")):
        mount(monkeypatch, (tmp_path, kind))
        with closing(Database(tmp_path / "db")) as database:
            assert database.query("SELECT n FROM t")[0][0] == 7
        assert journal_mode(tmp_path / "db") == mode


def test_a_run_on_a_network_drive_needs_no_shared_memory(tuner, endpoint, monkeypatch):
    mount(monkeypatch, ("/", "nfs"))
    root = make_project(tuner, endpoint)
    assert tuner("start", "--json").json["proof"]["verdict"] == "better"
    assert {journal_mode(path) for path in (root / ".tuner").rglob("*.db")} == {"delete"}
    assert tuner("verify").code == 0
