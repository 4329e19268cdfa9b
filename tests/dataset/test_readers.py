import datetime
import gzip
import io
import json
import zipfile

import openpyxl
import pytest

from tests.dataset.samples import pairs
from tuner.core.errors import InputError
from tuner.dataset.readers import limits

PAIRS = [("Où, s'il vous plaît?", "NO"), ('Say "hi" to {name}\nnow', "0042"), ("Price", "1.10"), ("When", "12:30")]
CSV = 'Question,Answer\n"Où, s\'il vous plaît?",NO\n"Say ""hi"" to {name}\nnow",0042\nPrice,1.10\nWhen,12:30\n'
SEMICOLONS = 'question;answer\nOù, s\'il vous plaît?;NO\n"Say ""hi"" to {name}\nnow";0042\nPrice;1.10\nWhen;12:30\n'
YAML = """\
- question: Où, s'il vous plaît?
  answer: NO
- question: |-
    Say "hi" to {name}
    now
  answer: 0042
- {question: Price, answer: 1.10}
- question: When  # a comment
  answer: 12:30
"""
ROWS = [{"question": question, "answer": answer} for question, answer in PAIRS]
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS).replace('"1.10"', "1.10")
PNG = b"\x89PNG\r\n\x1a\n and so on"


def workbook(*sheets, touch=lambda sheet: None):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"s{number}")
        for row in rows:
            sheet.append(row)
    touch(sheet)
    book.save(file := io.BytesIO())
    return file.getvalue()


SAVED = {
    "plain.csv": CSV,
    "bom.CSV": CSV.encode("utf-8-sig"),
    "utf16.csv": CSV.replace("\n", "\r\n").encode("utf-16"),
    "utf16-unmarked.csv": CSV.encode("utf-16-le"),
    "windows.csv": CSV.encode("cp1252"),
    "mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": SEMICOLONS,
    "hint.csv": "sep=;\n" + SEMICOLONS,
    "tabs.tsv": SEMICOLONS.replace(";", "\t"),
    "title.csv": "Questions\nExported by, someone\n\n" + CSV,
    "gaps.csv": CSV.replace("Price", ",\n  \nPrice") + ",\n\n",
    "shouting.csv": CSV.replace("Question,Answer", "QUESTION , Expected Output"),
    "fenced.csv": f"```csv\n{CSV}```\n",
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "lines.jsonl": "// from the team\n" + JSONL,
    "lines.json": JSONL.rstrip(),
    "packed.jsonl.gz": gzip.compress(JSONL.encode("utf-16")),
    "array.jsonl": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"name": "set", "cases": ROWS}),
    "pretty.json": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "list.yaml": YAML,
    "wrapped.yml": "---\ncases:\n" + YAML,
    "book.xlsx": workbook([["Notes"], ["Read me"]], [["Our cases"], [], ["question", "answer"], *PAIRS]),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(store, add, name):
    add(name, SAVED[name])
    assert pairs(store) == PAIRS


def test_quotes_in_an_unquoted_tsv_are_text(store, add):
    add("a.tsv", 'input\texpected\n"Hi" she said\tx\n"open\ty\n')
    assert pairs(store) == [('"Hi" she said', "x"), ('"open', "y")]


def test_another_encoding_is_refused_until_it_is_named(store, add):
    with pytest.raises(InputError, match=r"line 2: the text is not valid UTF-8.*--encoding"):
        add("a.csv", "input,expected\nПривет всем,да\n".encode("cp1251"))
    add("a.csv", encoding="cp1251")
    assert pairs(store) == [("Привет всем", "да")]


def test_cells_read_as_the_sheet_shows_them(store, add):
    values = [42, 1.1, 0.25, datetime.time(12, 30), datetime.date(2024, 1, 31), True, 7.0]

    def touch(sheet):
        sheet["B2"].number_format, sheet["B3"].number_format, sheet["B4"].number_format = "0000", "0.00", "0%"
        sheet["B5"].number_format, sheet["C2"] = "h:mm", "merged"
        sheet.merge_cells("C2:C8")

    add("a.xlsx", workbook([["input", "expected", "class"], *([f"q{v}", v] for v in values)], touch=touch))
    assert [case.expected for case in store.cases()] == ["0042", "1.10", "25%", "12:30", "2024-01-31", "TRUE", "7"]
    assert {case.class_ for case in store.cases()} == {"merged"}


def test_two_sheets_of_cases_need_a_name_and_can_both_be_imported(store, add):
    with pytest.raises(InputError, match=r"s0, s1.*--sheet"):
        add("a.xlsx", workbook([["input", "expected"], ["a", "1"]], [["input", "expected"], ["b", "2"]]))
    add("a.xlsx", sheet="s0")
    assert add("a.xlsx", sheet="s1", prune=True).retired == 0 and pairs(store) == [("a", "1"), ("b", "2")]


def test_parquet_gets_its_label_names_and_images(store, add, tmp_path):
    parquet, pyarrow = pytest.importorskip("pyarrow.parquet"), pytest.importorskip("pyarrow")
    features = {"info": {"features": {"label": {"names": ["no", "yes"], "_type": "ClassLabel"}}}}
    table = pyarrow.table({"text": ["a", "b"], "label": [1, 0], "image": [None, {"bytes": PNG, "path": "b.png"}]})
    parquet.write_table(table.replace_schema_metadata({"huggingface": json.dumps(features)}), tmp_path / "a.parquet")
    add("a.parquet")
    assert [(case.text, case.expected) for case in store.cases()] == [("a", "yes"), ("b", "no")]
    assert store.cases()[1].input[0].content[1]["image_url"]["url"].startswith("data:image/png;base64,")


def test_markdown_has_a_case_a_heading_and_a_list_for_its_rubric(store, add):
    text = """\
# Support set
An introduction.
## Refunds
### Late refund
Fix this:
```
# not a heading
```
- Apologises
- Gives a date,
  and a number
### What is 2 + 2?
**Expected:** 4
Tags: easy, sums
## Other
### Steps
#### Input
Order these:
- b
- a
#### Rubric
1. Sorts them
"""
    add("set.md", text)
    late, plus, steps = store.cases()
    assert (late.id, late.class_, late.input) == (
        "refunds-late-refund",
        "Refunds",
        "Fix this:\n\n```\n# not a heading\n```",
    )
    assert [(line.id, line.text) for line in late.rubric] == [
        ("r1", "Apologises"),
        ("r2", "Gives a date, and a number"),
    ]
    assert (plus.input, plus.expected, plus.tags) == ("What is 2 + 2?", "4", ["easy", "sums"])
    assert (steps.input, steps.rubric[0].text) == ("Order these:\n\n- b\n- a", "Sorts them")


def zipped(size):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * size)
    return file.getvalue()


LAUGHS = "- &a0 {input: x}\n" + "".join(f"- &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(9))
REFUSED = {
    "comma.csv": ("input,expected\na,1\nb, and c,2\n", "row 3: it has 3 fields, and the header has 2"),
    "short.csv": ("input,expected\na,1\nb\n", "row 3: it has 1 field"),
    "quote.csv": ('input,expected\na,1\n"b,2\nc,3\n', "row 3: a quote is never closed"),
    "twice.csv": ("input,Input\na,1\n", "2 columns are named 'input'"),
    "either.csv": ("question,prompt,answer\na,b,c\n", "could be column 'question' or 'prompt'.*--input"),
    "headless.csv": ("Where is it,cards\nWhat is this,question\nHow,fees\n", "none of its columns"),
    "blank.csv": ("input,expected\n,1\na,2\n ,3\n", r"row 2: its input[^\n]*\n.*row 4"),
    "error.csv": ("input,expected\na,#N/A\n", "row 2: a cell holds a spreadsheet's error"),
    "split.csv": ("input,split\na,tset\n", "row 2: there is no split 'tset'. Did you mean 'test'"),
    "ids.csv": ("id,input\n1,a\n1,b\n", "row 3: the id '1' is already used by row 2"),
    "header.csv": ("input,expected\n", "holds no cases"),
    "empty.csv": ("", "is empty"),
    "mixed.csv": ("input\nOù\n".encode() + "Là\n".encode("cp1252"), "line 3: the text is not valid UTF-8"),
    "cut.jsonl": ('{"input": "a"}\n{"input": "b\n', "line 2: not valid JSON"),
    "cut.json": ('[{"input": "a"},', "never closed"),
    "keys.jsonl": ('{"input": "a", "input": "b"}\n', "line 1: the key 'input' is there twice"),
    "half.jsonl": ('{"input": "\\ud83d"}\n', "line 1: the text holds half of a Unicode character"),
    "bare.json": ('["a", "b"]', "record 1: it is a bare value"),
    "role.jsonl": ('{"messages": [{"role": "bot", "content": "a"}]}', "line 1: `input"),
    "cut.jsonl.gz": (gzip.compress(JSONL.encode())[:-9], "damaged or cut short"),
    "tab.yaml": ("- input: a\n\texpected: b\n", "line 2: not valid YAML"),
    "braces.yaml": ("- input: {name}\n", "line 1: YAML reads text in braces"),
    "dash.yaml": ("input: a\ninput: b\n", "line 2: the key 'input' is there twice"),
    "fake.xlsx": ("input,expected\n", "not an xlsx workbook"),
    "formula.xlsx": (workbook([["input", "expected"], ["a", "=1+1"]]), "row 2: the formula in column B"),
    "old.xls": ("x", "a kind that tuner does not read"),
    "deep.jsonl": ('{"input": ' + "[" * 50 + "]" * 50 + "}\n", "limit of 40 levels"),
    "deeper.json": ("[" * 100_000, "limit of 40 levels"),
    "deep.yaml": ("- input: " + "[" * 60 + "]" * 60, "limit of 40 levels"),
    "chain.yaml": ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(50)), "limit of 40 levels"),
    "laughs.yaml": (LAUGHS, "aliases expand past the limit"),
    "field.csv": (lambda: "input\n" + "x" * (limits.FIELD + 1), "row 2: a field is over the limit of 10 MB"),
    "field.jsonl": (lambda: json.dumps({"input": "x" * (limits.FIELD + 1)}), "a field is over the limit of 10 MB"),
    "large.yaml": (lambda: "#" * (11 * limits.MB), "limit of 10 MB for YAML"),
    "bomb.csv.gz": (lambda: gzip.compress(b"a\n" * 6 * limits.MB), "over 200 times its size"),
    "bomb.xlsx": (lambda: zipped(11 * limits.MB), "over 200 times its size"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_refused_by_name_and_nothing_is_imported(store, add, name):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=message) as caught:
        add(name, content() if callable(content) else content)
    assert name in caught.value.message and not store.cases() and not store.files.cases.exists()


def test_a_file_over_the_limit_is_refused_unread(add, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.FILE + 1)
    with pytest.raises(InputError, match="limit of 4,096 MB"):
        add("huge.csv")


@pytest.mark.parametrize(
    "text",
    ['{"question":{"0":"a","7":"b"},"answer":{"0":"x","7":"y"}}', '{"question": ["a", "b"], "answer": ["x", "y"]}'],
)
def test_json_saved_by_column_is_a_case_a_row(add, store, text):
    add("frame.json", text)
    assert [(case.input, case.expected) for case in store.cases()] == [("a", "x"), ("b", "y")]


def test_one_chat_with_as_many_rubric_lines_as_turns_is_one_case(add):
    chat = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hello"}]
    assert add("one.jsonl", [{"input": chat, "rubric": ["Greets", "Is kind"]}]).added == 1


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.yaml", "%YAML 1.3\n---\ninput: a", "not valid YAML"),
        ("a.yaml", 'input: "\\UFFFFFFFF"', "not valid YAML"),
        ("a.yaml", "tests: [file://a**b.yaml]", "matches no visible file"),
        ("a.yaml", f"tests: [file://{'a' * 300}.yaml]", "matches no visible file"),
    ],
    ids=lambda value: value[:24],
)
def test_what_a_library_does_not_check_is_still_refused_with_a_cause(add, name, text, cause):
    with pytest.raises(InputError, match=cause):
        add(name, text)


def test_an_export_imports_after_pandas_has_made_floats_of_its_revisions(add, store):
    add("a.csv", "id,rev,split,input,expected\na,1.0,dev,q,x\n")
    assert pairs(store) == [("q", "x")]


@pytest.mark.parametrize(
    ("rows", "merged", "cause"),
    [
        ('<row r="2000000000"><c r="A2"><v>1</v></c></row>', "", "damaged"),
        (f'<row r="2"><c r="A2" s="1"><v>{"9" * 400}</v></c></row>', "", "damaged"),
        ("", "A2:XFD1048576", "cells are merged"),
        ('<row r="900000"><c r="XFD900000"><v>1</v></c></row>', "A2:A3", "spans more than"),
    ],
    ids=["far row", "long number", "all merged", "far corner"],
)
def test_a_small_workbook_that_claims_a_vast_sheet_is_refused_at_once(add, rows, merged, cause):
    book, saved, changed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(["input"])
    book.active["A1"].number_format = "0.00"
    book.save(saved)
    end = f"{rows}</sheetData>" + (f'<mergeCells><mergeCell ref="{merged}"/></mergeCells>' if merged else "")
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(changed, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"</sheetData>", end.encode()))
    with pytest.raises(InputError, match=cause):
        add("a.xlsx", changed.getvalue())
