"""Reaching a cluster, and doing without one."""

import shutil
import subprocess
import sys
import threading
from contextlib import closing

import dask
import pytest
from distributed import Security

from tests import routing
from tests.evaluation.cluster.rig import Rig, with_other_release, without_tuner
from tuner.core.errors import InputError, StoppedError
from tuner.evaluation.cluster import sessions
from tuner.evaluation.cluster.scheduler import checked_address, is_exposed
from tuner.evaluation.cluster.tasks import ClientChannel


@pytest.fixture
def evaluate(tuner, endpoint):
    """Returns what it said, on one line."""
    routing.make_project(tuner, endpoint, routing.cases(1), "cluster: {wait: 1}")
    return lambda address, code: " ".join(tuner("eval", "-N", 1, "--cluster", address, code=code).err.split())


def test_no_worker_and_no_scheduler_are_errors_after_a_bounded_wait(evaluate, rig):
    assert f"has had no worker for 1 s. Start one with `dask worker {rig.address}`" in evaluate(rig.address, 1)
    rig.scheduler.kill()
    assert f"The scheduler at {rig.address} cannot be reached" in evaluate(rig.address, 1)


def test_a_scheduler_that_dies_ends_the_command_and_what_was_stored_stays(evaluate, tuner, endpoint, rig):
    rig.worker()
    endpoint.script = lambda body: (endpoint.calls == 3 and rig.scheduler.kill()) or "billing"
    assert "no longer answers" in evaluate(rig.address, 1)
    paid = tuner("eval", "--json").json["usage"]["calls"]
    assert (endpoint.calls - 3, len(endpoint.probes), paid) == (2, 1, 3)


def test_workers_with_another_tuner_or_none_get_no_work(evaluate, rig):
    other = rig.worker(before=with_other_release)
    assert f"{other.address} has tuner 0.0.1, but this machine has tuner" in evaluate(rig.address, 1)
    bare, _ = rig.worker(before=without_tuner), rig.worker()
    assert f"{bare.address} cannot run tuner" in evaluate(rig.address, 0)
    assert other.objects == bare.objects == {}


def test_without_dask_the_extra_is_named(evaluate, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "`cluster` extra" in evaluate("127.0.0.1:1", 1)


def certificate(folder, name, signer=None):
    files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}"]
    signed = ["-CA", f"{signer}.pem", "-CAkey", f"{signer}.key"] if signer else []
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", *files, *signed]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return {"cert": str(folder / f"{name}.pem"), "key": str(folder / f"{name}.key")}


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_tls_admits_only_a_client_that_the_authority_signed(evaluate, endpoint, tmp_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    authority, node = certificate(folder, "ca")["cert"], certificate(folder, "node", "ca")
    files = {f"tls_{role}_{part}": file for role in ("scheduler", "worker") for part, file in node.items()}
    with closing(Rig(folder, tmp_path, Security(tls_ca_file=authority, require_encryption=True, **files))) as rig:
        rig.worker()
        assert "CA_FILE" in evaluate(rig.address, 1)
        for client, code in ((certificate(folder, "stranger"), 1), (certificate(folder, "client", "ca"), 0)):
            assert endpoint.calls == 0
            with dask.config.set({"distributed.comm.tls.ca-file": authority, "distributed.comm.tls.client": client}):
                evaluate(rig.address, code)
    assert rig.address.startswith("tls://") and endpoint.calls == 4


def test_a_worker_gives_up_the_work_of_a_client_that_has_gone_silent(tmp_path, monkeypatch):
    monkeypatch.setattr(sessions, "LEASE", 0.2)
    monkeypatch.setattr(threading.Thread, "start", lambda thread: None)
    session = sessions._sessions["silent"] = sessions.WorkerSession("silent", tmp_path)
    client = session.resources["task"] = ClientChannel()
    session._expire()
    with pytest.raises(StoppedError):
        client.ask("complete")
    assert (sessions.serve("silent", b""), session.folder.exists()) == (b"", False)


@pytest.mark.parametrize("given", ["", "host", "http://host:1", "tcp://host:port", "tcp://:1", "tcp://[", "h:1/path"])
def test_what_is_no_address_is_refused(given):
    with pytest.raises(InputError, match="not the address"):
        checked_address(given)


def test_only_plain_traffic_that_leaves_the_machine_is_warned_of():
    addresses = ["10.0.0.1:1", "name:1", "tls://name:1", "localhost:1", "127.0.0.1:1", "tcp://[::1]:1"]
    assert [is_exposed(checked_address(given)) for given in addresses] == [True, True, False, False, False, False]
