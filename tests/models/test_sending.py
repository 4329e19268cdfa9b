import threading
import time
from contextlib import ExitStack
from email.utils import formatdate

import pytest

from tests.endpoint import Raw
from tests.models.rig import Rig, in_turn, refusal
from tuner.core.errors import OutsideError, TunerError
from tuner.models import sending
from tuner.models.backend import OutageError
from tuner.models.refusals import retry_after
from tuner.models.sending import Throttle


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(sending, "FIRST_WAIT", 0.001)


def test_a_429_is_waited_out_for_as_long_as_it_asks(tmp_path, endpoint):
    times, script = [], in_turn(refusal(429, "slow down", **{"Retry-After": "0.3"}), "ok")
    endpoint.script = lambda body: times.append(time.monotonic()) or script(body)
    rig = Rig(tmp_path, endpoint.url, retries=1)
    assert (rig.ask().text, rig.meter.spent.calls) == ("ok", 2)
    assert times[1] - times[0] >= 0.3


def test_retry_after_is_read_as_seconds_milliseconds_or_a_date():
    assert retry_after({"retry-after": "2"}) == retry_after({"retry-after-ms": "2000"}) == 2
    assert 3000 < retry_after({"retry-after": formatdate(time.time() + 3600, usegmt=True)}) <= 3600
    assert retry_after({"retry-after": "soon"}) is retry_after({"retry-after": "nan"}) is retry_after({}) is None


def test_a_busy_provider_gets_fewer_calls_at_a_time(tmp_path, endpoint):
    together, inside, seen = threading.Barrier(4), [], []

    def script(body):
        if endpoint.calls <= 4:
            together.wait(60)
            return refusal(429, "slow down")
        inside.append(body)
        time.sleep(0.02)
        seen.append(len(inside))
        inside.pop()
        return "ok"

    endpoint.script = script
    assert [reply.text for reply in Rig(tmp_path, endpoint.url, retries=1).ask_all("abcdef", 4)] == ["ok"] * 6
    assert max(seen) <= 2


def test_seats_come_back_as_replies_do_up_to_the_configured_most():
    throttle = Throttle(3)
    with throttle.slot(lambda: None) as began:
        throttle.busy(began, 0)
    assert throttle.slots == 1
    for _ in range(100):
        throttle.answered()
    assert throttle.slots == 3


def test_an_error_inside_a_200_is_tried_again_a_bounded_number_of_times(tmp_path, endpoint):
    endpoint.script = lambda body: Raw(200, {"error": {"code": 502, "message": "upstream"}})
    with pytest.raises(OutsideError, match="upstream"):
        Rig(tmp_path, endpoint.url, retries=2).ask()
    assert endpoint.calls == 3


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (refusal(401, "Incorrect API key"), "No key was sent"),
        (refusal(429, "You exceeded your current quota"), "no credit left"),
        (Raw(200, {"error": {"code": 402, "message": "pay"}}), "no credit left"),
        (refusal(404, "no such model"), "Check the model's name"),
        (refusal(429, "daily limit", **{"Retry-After": "7200"}), "120 minutes"),
    ],
)
def test_what_waiting_cannot_cure_stops_all_calls_with_the_cause(tmp_path, endpoint, answer, words):
    endpoint.script = lambda body: answer
    for error in Rig(tmp_path, endpoint.url, retries=3).ask_all("abc", 1):
        assert isinstance(error, TunerError) and not isinstance(error, OutsideError) and words in str(error)
    assert endpoint.calls == 1


def test_only_failures_in_a_row_are_an_outage(tmp_path, endpoint):
    most, broken = sending.FAILURES_IN_A_ROW, refusal(500, "down")
    endpoint.script = in_turn(*[broken] * (most - 1), "ok", broken)
    outcomes = Rig(tmp_path, endpoint.url).ask_all(map(str, range(2 * most + 1)), 1)
    assert [isinstance(outcome, OutageError) for outcome in outcomes] == [False] * 2 * most + [True]
    assert "down" in str(outcomes[-1])


def test_scattered_refusals_cost_no_seat_and_a_burst_of_them_does():
    throttle = Throttle(16)
    for refusals, slots in [(1, 16)] * 5 + [(3, 1)]:
        for _ in range(20):
            throttle.answered()
        for _ in range(refusals):
            with throttle.slot(lambda: None) as began:
                throttle.busy(began, 0)
        assert throttle.slots == slots


def round_trip(throttle, room):
    """All of 64 workers that get a slot call at once, and the provider has room for so many. Returns the replies."""
    with ExitStack() as stack:
        slots = [stack.enter_context(throttle.slot(lambda: None)) for _ in range(min(throttle.slots or 64, 64))]
        for _ in slots[:room]:
            throttle.answered()
        for began in slots[room:]:
            throttle.busy(began, 0)
    return len(slots[:room])


@pytest.mark.parametrize("most", [None, 64])
@pytest.mark.parametrize("refused", [1, 3, 30])
def test_the_width_is_regained_in_tens_of_round_trips(most, refused):
    throttle = Throttle(most)
    for _ in range(refused):
        round_trip(throttle, 0)
    replies = [round_trip(throttle, 64) for _ in range(40)]
    assert replies[0] <= 32 and replies[-1] == 64


@pytest.mark.parametrize("room", [4, 20])
def test_a_lasting_limit_is_seldom_tried_again(room):
    throttle, replies, refusals = Throttle(64), 0, 0
    for _ in range(300):
        refusals += max(throttle.slots - room, 0)
        replies += round_trip(throttle, room)
    assert replies > 300 * room * 0.7 and refusals < replies / 4
