import threading
from pathlib import Path

import pytest

from tests.models.rig import Rig, in_turn, request
from tuner.core.errors import OutsideError
from tuner.core.messages import Adapter, Params, ToolSpec
from tuner.models.replies import reply_key
from tuner.models.session import UNUSABLE_DRAWS


def test_a_stored_reply_is_free_in_the_next_process(tmp_path, endpoint):
    first = Rig(tmp_path, endpoint.url).ask()
    later = Rig(tmp_path, endpoint.url, timeout=5, retries=2)
    assert (later.ask(), endpoint.calls, later.meter.spent.calls) == (first, 1, len(endpoint.probes))


def test_all_that_decides_a_reply_is_in_its_key():
    def adapter(hash):
        return Adapter(name="a", hash=hash, files={})

    changes = [
        {},
        {"text": "other"},
        {"tools": [ToolSpec(name="t")]},
        {"params": Params(temperature=0)},
        {"params": Params(max_tokens=9)},
        {"params": Params(extra={"x": 1})},
        {"adapter": adapter("1")},
        {"adapter": adapter("2")},
        {"shape": {"type": "object"}},
        {"seed": 1},
    ]
    keys = [reply_key("b", request(**change), "0", 0) for change in changes]
    keys += [reply_key("c", request(), "0", 0), reply_key("b", request(), "1", 0), reply_key("b", request(), "0", 1)]
    assert len(set(keys)) == len(keys)


def test_names_and_places_are_not_in_the_key():
    one = request(adapter=Adapter(name="a", hash="1", files={"f": Path("here")}))
    other = request(model="renamed", case="k1", adapter=Adapter(name="b", hash="1", files={"f": Path("there")}))
    assert reply_key("b", one, "0", 0) == reply_key("b", other, "0", 0)


def test_another_address_model_or_revision_is_asked_afresh(tmp_path, endpoint):
    for path, model in [("", {}), ("/other", {}), ("", {"name": "n"}), ("", {"revision": "2"}), ("/", {})]:
        Rig(tmp_path, endpoint.url + path, model=model).ask()
    assert endpoint.calls == 4


def test_an_unusable_reply_advances_the_draw_and_the_usable_one_is_found_again(tmp_path, endpoint):
    endpoint.script = in_turn("bad", "good")
    for _ in range(2):
        assert Rig(tmp_path, endpoint.url).ask(usable=lambda reply: reply.text == "good").text == "good"
    assert endpoint.calls == 2


def test_after_only_unusable_replies_the_next_command_draws_new_ones(tmp_path, endpoint):
    for round in (1, 2):
        with pytest.raises(OutsideError, match="unusable"):
            Rig(tmp_path, endpoint.url).ask(usable=lambda reply: False)
        assert endpoint.calls == round * UNUSABLE_DRAWS


def test_duplicates_at_the_same_time_make_one_call(tmp_path, endpoint):
    endpoint.script = lambda body: threading.Event().wait(0.1) or "ok"
    assert {reply.text for reply in Rig(tmp_path, endpoint.url).ask_all(["same"] * 6)} == {"ok"}
    assert endpoint.calls == 1


def test_when_another_model_answers_older_replies_are_drawn_again(tmp_path, endpoint):
    rig = Rig(tmp_path, endpoint.url)
    rig.ask("old")
    endpoint.model = "swapped"
    rig.ask("new")
    assert [event.text for event in rig.events] == [
        "m is now served by swapped, not scripted. Its cached replies won't be reused."
    ]
    assert (rig.ask("old").served_by, rig.ask("new").served_by, endpoint.calls) == ("swapped", "swapped", 3)
