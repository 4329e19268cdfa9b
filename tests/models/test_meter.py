import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.models.rig import Rig, completion, refusal, request
from tuner.core.config.budget import Price
from tuner.core.errors import BudgetError, InputError
from tuner.core.messages import Reply, Usage
from tuner.models import connection
from tuner.models.connection import FIRST_CAP
from tuner.models.limits import Amount

PRICES = {"prices": {"m": {"input": 1000, "output": 4000}}}
TEXTS = [f"question {n}" for n in range(30)]


class Talker:
    """Wants to say `length` tokens, and bills what `max_tokens` lets it."""

    def __init__(self, length):
        self.length, self.billed = length, []

    def __call__(self, body):
        time.sleep(0.005)
        written = min(self.length, body.get("max_tokens", self.length))
        self.billed.append((10, written))
        finish = "stop" if written == self.length else "length"
        return completion(f"{written} tokens", finish, prompt_tokens=10, completion_tokens=written)


def test_a_call_limit_holds_with_calls_in_flight_and_counts_retries(tmp_path, endpoint):
    endpoint.script = lambda body: refusal(500, "no", **{"Retry-After": "0"}) if endpoint.calls % 3 == 0 else "ok"
    outcomes = Rig(tmp_path, endpoint.url, limits=Amount.limit(calls=11), retries=2).ask_all(TEXTS)
    assert endpoint.calls == 11
    assert "limit of 11 calls" in str(outcomes[-1])


@pytest.mark.parametrize("model", [{}, {"max_tokens": 300}])
@pytest.mark.parametrize(("limit", "each"), [({"tokens": 3000}, (1, 1)), ({"cost": 9.0}, (0.001, 0.004))])
def test_token_and_cost_limits_hold_and_are_nearly_used_up(tmp_path, endpoint, model, limit, each):
    endpoint.script = talker = Talker(200)
    outcomes = Rig(tmp_path, endpoint.url, limits=Amount.limit(**limit), budget=PRICES, model=model).ask_all(TEXTS)
    (most,) = limit.values()
    assert 0.85 * most < sum(read * each[0] + written * each[1] for read, written in talker.billed) <= most
    assert {getattr(outcome, "text", type(outcome)) for outcome in outcomes} == {"200 tokens", BudgetError}


def test_a_reply_that_the_meters_cap_cut_is_asked_for_again_with_more_room(tmp_path, endpoint):
    endpoint.script = Talker(FIRST_CAP + 1)
    rig = Rig(tmp_path, endpoint.url, limits=Amount.limit(tokens=100_000))
    assert (rig.ask("a").finish, rig.ask("b").finish, endpoint.calls) == ("stop", "stop", 3)
    assert rig.meter.spent.output_tokens == 3 * FIRST_CAP + 2


def test_a_cap_that_the_server_has_no_room_for_is_not_the_systems_miss(tmp_path, endpoint):
    endpoint.script = lambda body: refusal(400, "maximum context length is 2048") if "max_tokens" in body else "ok"
    assert Rig(tmp_path, endpoint.url, limits=Amount.limit(tokens=100_000)).ask().text == "ok"


def test_a_time_limit_ends_a_call_in_flight_without_failing_it(tmp_path, endpoint):
    release = threading.Event()
    endpoint.script = lambda body: release.wait(60) and "late"
    with pytest.raises(BudgetError, match="--max-time"):
        Rig(tmp_path, endpoint.url, limits=Amount.limit(seconds=0.3)).ask()
    release.set()


def test_cached_and_reasoning_tokens_have_their_prices():
    usage = Usage(input_tokens=1000, cached_tokens=400, output_tokens=500, reasoning_tokens=300)
    assert Price(input=2, output=8).of(usage) == pytest.approx(0.006)
    assert Price(input=2, output=8, cached=0.5, reasoning=10).of(usage) == pytest.approx(0.006 - 0.0006 + 0.0006)
    assert Price(input=2, output=8, cached=1).of(usage) == pytest.approx(0.0056)


def test_a_cost_limit_is_refused_without_a_price_or_without_token_counts(tmp_path, endpoint):
    with pytest.raises(InputError, match="has no price"):
        Rig(tmp_path, endpoint.url, limits=Amount.limit(cost=100)).ask()
    assert endpoint.calls == 0
    endpoint.script = lambda body: completion()
    outcomes = Rig(tmp_path, endpoint.url, limits=Amount.limit(cost=100), budget=PRICES).ask_all("abc", 1)
    assert all("does not report its tokens" in str(outcome) for outcome in outcomes) and endpoint.calls == 1


def test_a_projects_budget_holds_over_meters_that_share_only_the_database(tmp_path, endpoint):
    endpoint.script = talker = Talker(50)
    budget = {"max_tokens": 1500, **PRICES}
    rigs = [Rig(tmp_path, endpoint.url, budget=budget, model={"name": name, "max_tokens": 50}) for name in "mno"]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda rig: rig.ask_all(TEXTS, 3), rigs))
    assert "budget of 1,500 tokens" in str(rigs[0].ask_all([f"more {n}" for n in range(30)], 1)[-1])
    assert 1000 < sum(map(sum, talker.billed)) == rigs[0].meter.ledger.total().tokens <= 1500


def test_a_batch_is_cut_to_what_the_limit_admits(tmp_path, monkeypatch):
    sizes = []

    class Batching(connection.LocalBackend):
        identity, longest = {"model": "tiny"}, 512

        def __init__(self, *_):
            pass

        def generate(self, requests):
            sizes.append(len(requests))
            yield [(n, Reply(text="ok")) for n in range(len(requests))]

    monkeypatch.setattr(connection, "provider_class", lambda *_: Batching)
    rig, calls = Rig(tmp_path, type="local", limits=Amount.limit(calls=3)), []
    session = rig.session()
    session.together = lambda call: calls.append(call) or Reply()
    for text in "abcde":
        session.complete(request(text))
    with pytest.raises(BudgetError):
        rig.client.fetch_many(calls)
    assert (sizes, len(rig.client.fetch_many(calls[:3]))) == ([3], 3)
