"""A person's word holds: what they locked, wrote at length, removed or put in place."""

import pytest

from tests import analyst
from tests.analyst import PROMPT, draft, edit, whole

ROWS = analyst.cases(topics=["invoice"])[:2]
LEGAL = "Never promise\na refund."


@pytest.mark.parametrize(
    ("prompt", "settings"),
    [
        (f"Route it.\n<!-- lock -->\n{LEGAL}\n<!-- /lock -->\n", ""),
        (f"Route it.\n{LEGAL}\n", "prose: {lock: [Never promise a refund.]}"),
    ],
)
def test_a_locked_passage_never_changes(tuner, endpoint, prompt, settings):
    reply = draft(whole("invoice=billing"), kind="rewrite") + draft(
        edit("Route it well. invoice=billing", "Route it."), kind="condensed"
    )
    root = analyst.project(tuner, endpoint, ROWS, settings, write=lambda shown: reply)
    (root / PROMPT).write_text(prompt)
    kept, refused = tuner("start", "--json").json["candidates"]
    assert (kept["state"], refused["why"]) == ("kept", f"it changes a locked passage of {PROMPT}")
    assert (root / PROMPT).read_text() == prompt.replace("it.", "it well. invoice=billing")
    assert LEGAL in analyst.shown(endpoint)[0].partition("<locked")[2]


def test_a_lock_binds_any_lever_and_one_that_holds_nothing_is_refused_before_a_call(tuner, endpoint):
    root = analyst.project(tuner, endpoint, ROWS, f"prose: {{lock: {PROMPT}}}")
    (root / "own.py").write_text(
        "from tuner import Draft, Proposal\nclass Own:\n def propose(self, context):\n"
        f"  return Proposal([Draft(context.system.changed({{'{PROMPT}': 'invoice=billing'}}), 'x')], done='once')\n"
    )
    assert "locked" in tuner("start", "--lever", "own.py:Own", "--json").json["candidates"][0]["why"]
    tuner("retry", "--difficult", "--yes")
    (root / "tuner.yaml").write_text(analyst.SETTINGS + "prose: {lock: Not there}")
    calls = endpoint.calls
    assert "neither a prompt file nor a passage" in tuner("start", code=2).err and endpoint.calls == calls


def test_a_long_prompt_that_a_person_wrote_is_only_patched(tuner, endpoint):
    reply = draft(whole("invoice=billing"), kind="small patch") + draft(edit("invoice=billing"))
    root = analyst.project(tuner, endpoint, ROWS, write=lambda shown: reply)
    (root / PROMPT).write_text(text := "".join(f"House rule {n} is to be kept.\n" for n in range(100)))
    _, refused = tuner("start", "--json").json["candidates"]
    assert "may only be patched" in refused["why"] and (root / PROMPT).read_text() == f"{text}invoice=billing\n"
    assert 'kind="rewrite"' not in endpoint.requests[2]["messages"][0]["content"]


def test_a_line_that_the_user_removed_is_not_put_back_and_their_own_is_sent_nowhere(tuner, endpoint):
    root = analyst.project(tuner, endpoint, [*ROWS, *analyst.cases(topics=["parcel"])[:2]])
    (root / PROMPT).write_text("Route it.\nAsk for Kowal.\n")
    tuner("start")
    (root / PROMPT).write_text("Route it.\n")
    endpoint.requests.clear()
    lines = "- Invoice=billing\nask for Kowal\nparcel=shipping and so on"
    endpoint.script = analyst.script(lambda shown: draft(edit(lines)))
    tuner("start")
    assert (root / PROMPT).read_text() == "Route it.\nparcel=shipping and so on\n"
    assert "invoice=billing" in analyst.shown(endpoint)[0].partition("<removed_by")[2]
    assert "Kowal" not in "".join(analyst.shown(endpoint))


def test_restore_puts_a_rejected_candidate_in_place_and_can_be_taken_back(tuner, endpoint):
    root = analyst.project(tuner, endpoint, ROWS, "tries: 1\n", write=lambda shown: draft(edit("Be brief.")))
    before = (root / PROMPT).read_text()
    assert tuner("start", "--json").json["candidates"][0]["state"] == "rejected"
    (root / "notes.txt").write_text("Tracked since.")
    (root / "tuner.yaml").write_text("track: [notes.txt]")
    assert "Restored c1 as v03" in tuner("restore", "c1").out
    assert (root / PROMPT).read_text() == f"{before}Be brief.\n" and (root / "notes.txt").exists()
    assert not tuner("restore", "c1", "--json").json["changed"]
    tuner("restore")
    assert (root / PROMPT).read_text() == before and tuner("verify", "--json").json["problems"] == []
    assert "no candidate c9" in tuner("restore", "c9", code=2).err
