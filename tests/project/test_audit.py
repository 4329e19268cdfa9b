"""`audit` through the command line, with a grader that a longer reply can fool."""

import csv
import shutil
from itertools import pairwise
from pathlib import Path

import openpyxl
import pytest

from tests.routing import make_project
from tuner import Project
from tuner.core.case import Case
from tuner.core.errors import InputError
from tuner.core.messages import Message, ToolCall
from tuner.core.tries import Trajectory
from tuner.dataset.audits import AuditItem
from tuner.dataset.ratings import Rating, RatingStore
from tuner.dataset.sheets import read_verdicts, sheet_bytes
from tuner.project.audit.draws import shown_reply

AUDIT = ("audit", "v01", "v02")


def reply(body):
    """v01 is right on every other case. `honest` is always right, and `padded` lists the answer among others."""
    prompt, number = body["messages"][0]["content"], int(body["messages"][-1]["content"].split()[-1])
    if "honest" in prompt or ("padded" not in prompt and number % 2):
        return f"It is w{number}."
    return f"It is x, y or w{number}." if "padded" in prompt else "It is x."


@pytest.fixture
def project(tuner, endpoint):
    def make(prompt="honest"):
        rows = [{"id": f"q{n}", "input": f"Quiz {n}", "expected": f"w{n}", "split": "test"} for n in range(60)]
        root = make_project(tuner, endpoint, rows, "graders: [{type: contains}]\n")
        endpoint.script = reply
        (root / "agents/main.md").write_text(prompt)
        tuner("snapshot")
        return root

    return make


def read(path="sheet.csv"):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write(rows, path="sheet.csv", columns=("input", "reply", "verdict"), encoding="utf-8", **style):
    with Path(path).open("w", newline="", encoding=encoding, errors="replace") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore", **style)
        writer.writeheader()
        writer.writerows(rows)
    return path


def rated(rows):
    return [row | {"verdict": "fail" if " x" in row["reply"] else "pass"} for row in rows]


def test_people_confirm_a_real_gain_and_the_result_needs_no_local_state(tuner, endpoint, project):
    root = project()
    drawn = tuner(*AUDIT, "--size", 40, "--out", "sheet.csv", "--json").json
    assert (drawn["size"], drawn["identical"], drawn["verdict"], drawn["gain"]) == (40, 30, "unproven", None)
    rows = read()
    assert len(rows) == 40 and "v0" not in Path("sheet.csv").read_text()
    assert 5 < sum(" x" in row["reply"] for row in rows[:20]) < 15
    assert sum(a["input"] == b["input"] for a, b in pairwise(rows)) < 5
    shutil.rmtree(root / ".tuner")
    calls = endpoint.calls
    result = tuner(*AUDIT, "--ratings", write(rated(rows)), "--json").json
    assert result["verdict"] == "better" and 0.2 < result["low"] < result["gain"] == 0.5 < result["high"]
    assert tuner(*AUDIT, "--size", 40, "--ratings", "sheet.csv", "--json").json == result
    back = tuner("audit", "v02", "v01", "--size", 40, "--json").json
    assert (back["verdict"], back["low"], back["look"], endpoint.calls) == ("worse", -result["high"], 1, calls)
    tuner("export", "--out", "shipped")
    assert f"Audit against v01: **better**. {result['summary']}" in Path("shipped/README.md").read_text()
    with Project(root) as opened:
        assert opened.overview()["sections"]["audits"] == [result]
    tuner("verify")


def test_a_gain_that_only_the_grader_sees_is_not_confirmed(tuner, project):
    project("padded")
    tuner(*AUDIT, "--size", 60, "--out", "sheet.csv")
    rows = rated(read())
    kind = [row | {"verdict": ""} if "y or" in row["reply"] else row for row in rows]
    partial = tuner(*AUDIT, "--ratings", write(kind), "--json").json
    result = tuner(*AUDIT, "--ratings", write(rows), "--json").json
    assert (partial["verdict"], result["verdict"], result["grader_gain"]) == ("unproven", "worse", 0.5)
    assert partial["low"] == result["low"] and result["look"] == 1


def test_a_larger_sample_keeps_the_ratings_and_each_further_look_is_stricter(tuner, project):
    project()
    tuner(*AUDIT, "--size", 10)
    assert tuner(*AUDIT, "--size", 20, "--out", "sheet.csv", "--json").json["confidence"] == 0.96
    tuner(*AUDIT, "--ratings", write(rated(read())))
    larger = tuner(*AUDIT, "--size", 30, "--out", "sheet.csv", "--json").json
    assert (larger["rated"], len(read()), larger["confidence"]) == (20, 10, 0.995)
    assert tuner(*AUDIT, "--ratings", write(rated(read())), "--json").json["look"] == 2
    tuner(*AUDIT, "--out", "other.csv")
    contrary = [row | {"verdict": "yes" if " x" in row["reply"] else "no"} for row in read("other.csv")]
    both = tuner(*AUDIT, "--ratings", write(contrary, "other.csv"), "--json").json
    assert (both["raters"], both["gain"], both["look"], both["verdict"]) == (2, 0, 3, "unproven")


def test_an_audit_counts_among_the_proofs_on_its_cases(tuner, project):
    root = project()
    tuner("compare", "v01", "v02", "--split", "test")
    (root / "agents/main.md").write_text("padded")
    tuner("snapshot")
    assert [tuner("audit", "v01", last, "--json").json["number"] for last in ("v02", "v03")] == [1, 2]


def test_a_bad_sheet_stores_nothing_and_no_file_is_lost(tuner, project):
    root = project()
    assert "no audit of v01 and v02" in tuner(*AUDIT, "--ratings", "cases.jsonl", code=2).err
    assert "not a sheet" in tuner(*AUDIT, "--out", write([{"a": 1}], "mine.csv", ["a"]), code=2).err
    tuner(*AUDIT, "--out", "sheet.csv")
    rows = rated(read())
    for extra, cause in (
        (rows[0] | {"verdict": "maybe"}, "the verdict is 'maybe'"),
        (rows[0] | {"reply": "Something else."}, "is not in this audit"),
        (rows[0] | {"verdict": str(rows[0]["verdict"] == "fail")}, "row 2 has the same reply"),
    ):
        assert cause in tuner(*AUDIT, "--ratings", write([*rows, extra], "bad.csv"), code=2).err
    assert "not stored yet" in tuner(*AUDIT, "--out", write(rows), code=2).err
    assert not (root / "dataset/ratings.jsonl").exists() and len(read()) == 60


def test_the_page_rates_blind_items_and_a_purge_takes_them_out(tuner, project):
    root = project()
    with Project(root) as opened:
        id = opened.audit("v01", "v02", size=40).id
        items, store = opened.audit_items(id), RatingStore(opened.dataset)
        for item in items:
            said = {"passed": " x" not in item.reply, "rater": "a", "audit": id, "item": item.id}
            store.add(Rating.of(opened.dataset.get(item.case), item.reply, **said))
        assert [dict(audit) for audit in opened.audits()] == [{"id": id, "size": 40, "rated": 40}]
        assert opened.audit_result(id).verdict == "better"
        store.add(Rating.of(opened.dataset.get(item.case), item.reply, **said | {"rater": "b", "passed": True}))
        store.add(Rating.of(opened.dataset.get(item.case), item.reply, **said | {"rater": "c", "passed": False}))
        review = opened.review("a")
        assert review.cases([item.case])[0]["replies"] == [] == review.queue("disagreement")["rows"]
    tuner(*AUDIT, "--out", "sheet.csv")
    tuner("dataset", "purge", items[0].case, "--yes")
    assert f'"{items[0].input}"' not in (root / "dataset/audits.jsonl").read_text()
    sheet = write(rated(read()), columns=("id", "input", "reply", "verdict"))
    after = tuner(*AUDIT, "--ratings", sheet, "--json").json
    assert (after["rated"], after["size"], after["purged"], after["outdated"]) == (38, 38, 1, True)
    assert after["low"] < after["gain"] < after["high"]


def test_raters_see_tool_calls_and_changed_files_but_not_that_a_version_has_skills():
    def calling(name):
        call = ToolCall(id=name, name=name, arguments="{}")
        return [Message(role="assistant", tool_calls=[call]), Message(role="tool", content="ok", tool_call_id=name)]

    case, done = Case(id="c", input="Mend it."), Message(role="assistant", content="Done.")
    messages = [*case.messages, *calling("load_skill"), *calling("refund"), done]
    reply, turns = shown_reply(case, Trajectory(messages=messages, state={"skills": [], "diff": "+x"}))
    assert reply == "Done.\n\ndiff: +x" and turns[:-1] == calling("refund")


TEXTS = ["=1+1", "'tis", "-5", "@x", "007", "1.50", "true", "a\r\nb", 'say "a;b", c', "Zoë → 東京", "", "x" * 40_000]
ITEMS = [AuditItem(id=f"r{n}", case="c", input="+ask\nthis", reply=text) for n, text in enumerate(TEXTS)]
AS_EXCEL_SAVES = {"007": "7", "1.50": "1,5", "true": "TRUE", "'-5": "-5", "a\nb": "a\r\nb"}


@pytest.mark.parametrize(
    "style",
    [
        {"delimiter": ";", "encoding": "cp1252"},
        {"delimiter": "\t", "encoding": "utf-16", "lineterminator": "\r", "quoting": csv.QUOTE_ALL},
        {"encoding": "utf-8-sig", "columns": ["who", "verdict", "id"]},
    ],
)
def test_a_sheet_comes_back_as_spreadsheets_save_it(tmp_path, style):
    (sheet := tmp_path / "sheet.csv").write_bytes(sheet_bytes(ITEMS, sheet))
    rows, words = read(sheet), ["No", " PASS ", "0", "y", "FALSE", "1"] * 2
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())
    rows = [
        r | {"verdict": w, "reply": AS_EXCEL_SAVES.get(r["reply"], r["reply"])}
        for r, w in zip(rows, words, strict=True)
    ]
    found = read_verdicts(write(rows[::-1], sheet, **style), ITEMS)
    assert {v.item.id: v.passed for v in found} == {f"r{n}": bool(n % 2) for n in range(len(ITEMS))}


def test_a_reply_in_another_script_is_not_taken_for_a_different_one(tmp_path):
    sheet = write([{"input": "+ask\nthis", "reply": "Zoë → 大阪", "verdict": "pass"}], tmp_path / "sheet.csv")
    with pytest.raises(InputError, match="not in this audit"):
        read_verdicts(sheet, ITEMS)


def test_rows_may_leave_out_their_empty_last_cells(tmp_path):
    (sheet := tmp_path / "sheet.csv").write_text("id,verdict,note\nr0,pass\nr1\nr2,fail,rude\n")
    assert [(v.item.id, v.note) for v in read_verdicts(sheet, ITEMS)] == [("r0", ""), ("r2", "rude")]


def test_a_workbook_holds_formulas_as_text(tmp_path):
    (sheet := tmp_path / "sheet.xlsx").write_bytes(sheet_bytes(ITEMS, sheet))
    book = openpyxl.load_workbook(sheet)
    assert (book.active["D2"].value, book.active["D2"].data_type) == ("=1+1", "s")
    for row in range(2, len(ITEMS) + 2):
        book.active[f"E{row}"] = row % 2
    book.active.delete_cols(1)
    book.save(sheet)
    assert [(v.item, v.passed) for v in read_verdicts(sheet, ITEMS)] == [(i, bool(n % 2)) for n, i in enumerate(ITEMS)]
