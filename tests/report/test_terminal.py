"""Users' and models' text stays text, in every view."""

import re

from tests import analyst, routing

TAG = "[bold red]x[/oops] :smile:"
TEXT = f"{TAG}\x1b]0;title\x07\x1b[2J\x9b2J\u202e"
_OWN_CODES = re.compile(r"\x1b\[(?:[\d;]*m|\?25[hl]|1A|2K)|\r")
"""Colours, and what the progress panel redraws itself with."""
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


def test_no_view_obeys_markup_or_passes_on_a_control_code(tuner, endpoint, monkeypatch):
    rows = [{**row, "input": f"{row['input']} {TEXT}", "class": f"{row['expected']}{TEXT}"} for row in analyst.cases()]
    rows[1:] = [{**row, "id": f"{row['id']}{TEXT}x"} for row in rows[1:]]
    root = analyst.project(
        tuner,
        endpoint,
        rows,
        write=lambda shown: analyst.cause([1], TEXT) + analyst.draft(analyst.edit("invoice=billing"), summary=TEXT),
        agent=lambda body: routing.learner(body).replace("unknown", TEXT),
    )
    shown = {"start": tuner("start", "--tries", 1)}
    tuner("dataset", "note", "invoice-0", TEXT)
    (root / "agents/main.md").write_text(f"{TEXT}\n")
    tuner("snapshot", "-m", TEXT)
    monkeypatch.setenv("FORCE_COLOR", "1")
    views = ["status", "log", "diff v01", "eval", "show invoice-0 --full", "show c1", "compare v01 v02"]
    views += ["check --against v02", "blame agents/main.md", "dataset list", "dataset show invoice-0"]
    shown |= {view: tuner(*view.split(), code=None) for view in views} | {"error": tuner("show", TEXT, code=2)}

    said = {view: _OWN_CODES.sub("", ran.out + ran.err) for view, ran in shown.items()}
    assert [view for view, text in said.items() if _CONTROL.search(text)] == []
    assert [view for view, text in said.items() if "[bold red]x" not in " ".join(text.split())] == []
