"""The frame of `make bench`. Nothing here is timed, and no peer is installed."""

import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from benchmarks.peers.bench import Bench, BenchError, Timed
from benchmarks.peers.endpoint import Counts, answer, question, serving
from benchmarks.peers.rows import harness
from benchmarks.peers.tables import spread


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, tmp_path, repeats=1, sizes=[1], peers=[], patience=600)


def test_the_endpoint_answers_and_counts_only_the_benchmarks_calls():
    with serving(0) as endpoint, httpx2.Client(trust_env=False) as client, ThreadPoolExecutor(4) as pool:
        url = f"{endpoint.url}/chat/completions"
        replies = pool.map(lambda n: client.post(url, json={"messages": [question(n)]}).json(), range(8))
        assert [reply["choices"][0]["message"]["content"] for reply in replies] == [answer(n) for n in range(8)]
        assert client.post(f"{endpoint.url}/telemetry", json=[question(1)]).status_code == 403
        assert (endpoint.take_counts().calls, endpoint.take_counts().calls) == (8, 0)


def test_a_command_gets_none_of_the_users_keys_and_its_own_peak_memory(bench, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    code = "import os; held = b'x' * ({} << 20); print(os.environ)"
    small, large = (bench.time([sys.executable, "-S", "-c", code.format(size)], bench.work) for size in (0, 100))
    assert "secret" not in small.output and 90 < large.megabytes - small.megabytes < 110
    with pytest.raises(BenchError, match="ended with 3"):
        bench.time([sys.executable, "-S", "-c", "raise SystemExit(3)"], bench.work)


def test_a_tool_that_skips_the_work_is_not_timed(bench):
    def idle(bench, folder, url):
        return harness.Setup("idle", [sys.executable, "-S", "-c", "print(5)"], int)

    with serving(0) as endpoint, pytest.raises(BenchError, match="other work"):
        harness._in_turn(bench, endpoint, [idle], 5, 1)


def test_a_ratio_is_taken_against_the_best_peer_and_a_miss_is_shown():
    def ran(seconds, megabytes):
        return [harness.Ran(**vars(Timed(seconds, 1, megabytes, "")), counts=Counts(2000, 32, 6.875))]

    results = {
        harness.OURS: ran(8.25, 50),
        harness.AGAIN: ran(0.825, 50),
        "quick": ran(8.75, 200),
        "lean": ran(30, 100),
    }
    table = harness._table(2000, results)
    assert [target.ratio for target in table.targets] == pytest.approx([1.1, 0.8, 0.5, 0.1])
    assert table.missed and table.markdown().count("**no**") == 1
    assert spread([3, 1, 2], 0) == "2 (1–3)"
