"""A person's word holds: what they locked, wrote at length, removed or put in place."""

import pytest

from tests import analyst, routing
from tests.analyst import PROMPT, draft, edit, whole
from tuner.agent.examples import Example
from tuner.core.config.levers import ExamplesSettings
from tuner.core.protocols import UserEdit
from tuner.core.system import System
from tuner.levers.example_files import block_files, with_block_examples
from tuner.levers.prose.analyst import checked
from tuner.levers.prose.authors import UserLines
from tuner.levers.prose.checks import Checks
from tuner.levers.prose.editable import EditableProse
from tuner.levers.prose.reply import Text
from tuner.levers.without_examples import apart_from_examples
from tuner.storage.objects import ObjectStore

ROWS = analyst.cases(topics=["invoice"])[:2]
LEGAL = "Never promise\na refund."
MODELS = "providers: {p: {type: openai, base_url: 'http://127.0.0.1/v1'}}\nmodels: {m: {provider: p, name: m}}\n"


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


@pytest.mark.parametrize(
    ("gone", "files"),
    [
        ("Offer gifts.", {PROMPT: "Be short. Offer gifts. Be kind."}),
        ("永远不要道歉", {PROMPT: "永远不要道歉"}),
        ("say sorry", {PROMPT: "<examples>\nsay sorry\n</examples>"}),
        ("Offer gifts.", {"agents/skills/gift.md": "---\ndescription: gifts\n---\nOffer gifts."}),
    ],
)
def test_what_the_user_removed_stays_out_wherever_it_stood(tmp_path, gone, files):
    config = f"{MODELS}agents: {{main: {{model: m, prompt: {PROMPT}, skills: all}}}}"
    now = System({}, ObjectStore(tmp_path)).changed({"agents.yaml": config, PROMPT: "Be short. Be kind."})
    checks = Checks(EditableProse(now), [], UserLines.of([UserEdit(now.changed(files), now)]))
    alone, within = (checked(Text("", "", {PROMPT: f"Be short.{gap}{gone}"}), checks) for gap in ("\n", " "))
    assert (alone.prose, alone.fault) == ({PROMPT: "Be short."}, "") and "puts back" in within.fault


def test_an_example_that_the_user_removed_is_not_put_back(tuner, endpoint):
    rows = [*ROWS, *analyst.cases(topics=["parcel"])[:2]]
    root = routing.make_project(tuner, endpoint, rows, "levers: [examples]\nexamples: {nearest: 0, steps: 1}")
    tuner("start")
    file = root / "agents/main.examples.jsonl"
    file.write_text("".join(line for line in file.read_text().splitlines(True) if "invoice" not in line))
    assert tuner("start", "--json").json["cases"]["difficult"] == 2 and "invoice" not in file.read_text()


def test_examples_that_an_applications_prompt_already_has_are_not_replaced(tmp_path):
    own, like_ours = "<examples>\nMy own.\n</examples>\n", "<examples>\nInput: a\nReply: b\n</examples>\n"
    files = {"agents.yaml": "app: {command: run}\n", "a.txt": like_ours, "b.txt": own}
    system = System({}, ObjectStore(tmp_path)).changed(files)
    assert block_files(system, ExamplesSettings()) == ["b.txt"]
    made = with_block_examples(system, [Example(input="a", reply="b", case="c")], ExamplesSettings(), [])
    bare, put_back = apart_from_examples(made)
    assert (made.text("b.txt"), bare.text("b.txt")) == (f"{own}\n{like_ours}", own)
    assert put_back(bare).text("b.txt") == made.text("b.txt")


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
