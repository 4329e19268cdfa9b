import pytest

from tests.dataset.samples import counts, edit, pairs, sizes
from tuner.core.errors import InputError
from tuner.dataset import editing
from tuner.dataset.drift import drift, forget, require_no_drift
from tuner.dataset.importing import import_files
from tuner.dataset.queries import Filter

HEAD = "question,answer\n"


def test_importing_twice_or_reordered_changes_no_file(store, add):
    rows = ["a,1\n", "b,2\n", "a,3\n", "a,3\n"]
    assert counts(add("a.csv", HEAD + "".join(rows))) == (4, 0, 0)
    before = store.files.cases.read_bytes(), store.files.revisions.read_bytes()
    assert counts(add("a.csv")) == counts(add("a.csv", HEAD + "".join(rows[::-1]))) == (0, 0, 4)
    assert (store.files.cases.read_bytes(), store.files.revisions.read_bytes()) == before


def test_a_corrected_answer_changes_its_own_case_among_namesakes(store, add):
    add("a.csv", HEAD + "a,1\na,2\n")
    assert counts(add("a.csv", HEAD + "a,9\na,1\n")) == (0, 1, 1)
    assert [(case.rev, case.expected) for case in store.cases()] == [(1, "1"), (2, "9")]


def test_files_of_one_name_do_not_overwrite_each_other(store, add):
    add("x/data.csv", HEAD + "a,1\nb,2\n")
    assert counts(add("y/data.csv", HEAD + "a,7\nb,2\nc,3\n")) == (2, 0, 1)
    assert counts(add("x/data.csv")) == (0, 0, 2) and counts(add("y/data.csv")) == (0, 0, 3)


def test_a_renamed_file_takes_over_its_cases(store, add, tmp_path):
    add("old.csv", HEAD + "a,1\nb,2\n")
    (tmp_path / "old.csv").unlink()
    assert counts(add("new.csv", HEAD + "a,1\nb,3\n")) == (0, 1, 1)
    assert {case.source.file for case in store.cases()} == {"new.csv"}


def test_a_row_in_both_train_and_test_files_is_two_contested_cases(store, add):
    add("train.csv", HEAD + "a,1\n", split="train")
    add("test.csv", HEAD + "a,1\n", split="test")
    assert [(entry.split, entry.contested) for entry in store.entries()] == [("train", True), ("test", True)]


def test_row_numbers_used_as_ids_in_two_files_do_not_clash_in_silence(store, add):
    add("train.csv", "id,input\n1,a\n")
    with pytest.raises(InputError, match=r"row 2: the id '1' belongs to another case, from train.csv.*--id-prefix"):
        add("test.csv", "id,input\n1,b\n")
    add("test.csv", id_prefix="t")
    assert [case.id for case in store.cases()] == ["1", "t1"]


def test_one_bad_file_stops_the_good_one_beside_it(store, tmp_path):
    (tmp_path / "good.csv").write_text(HEAD + "".join(f"q{n},a\n" for n in range(600)))
    (tmp_path / "bad.csv").write_text(HEAD + "a,1,2\n")
    with pytest.raises(InputError, match="Nothing was imported"):
        import_files(store, [tmp_path / "good.csv", tmp_path / "bad.csv"])
    assert not store.cases()


def test_a_dry_run_reports_and_writes_nothing(store, add):
    result = add("a.csv", "Text,Label,Customer Name\na,x,Ann\nb,x,Bo\n", dry_run=True)
    mapping = {"input": "text", "expected": "label", "class": "label", "variables": "customer_name"}
    assert (result.added, result.files[0].mapping) == (2, mapping)
    assert result.files[0].preview[0]["vars"] == {"customer_name": "Ann"}
    assert not store.cases() and not store.layout.dataset.exists()


@pytest.mark.parametrize(
    ("text", "options", "wanted"),
    [
        ("text,category\na,x\nb,y\n", {}, ("a", "x", "x")),
        ("text,category\na,x\nb,y\n", {"expected": ""}, ("a", None, "x")),
        ("text,answer\na,x\nb,y\n", {}, ("a", "x", "")),
        ("text,answer,label\na,x,k\n", {}, ("a", "x", "k")),
        ("Frage,Ziel,text\na,x,other\n", {"input": "frage", "var": ["text"], "expected": "Ziel"}, ("a", "x", "")),
        ("instruction,input,output\nAdd,1 2,3\n", {}, ("Add\n\n1 2", "3", "")),
        ("text,answer,class\na,1,Cards.\nb,2,cards\nc,3,cards\n", {}, ("a", "1", "cards")),
    ],
)
def test_columns_are_found_by_name_and_flags_override(store, add, text, options, wanted):
    add("a.csv", text, **options)
    case = store.cases()[0]
    assert (case.input, case.expected, case.class_) == wanted


def test_a_misspelt_column_gets_a_suggestion(add):
    with pytest.raises(InputError, match=r"no column 'anwser' for --expected. Did you mean 'answer'"):
        add("a.csv", HEAD + "a,1\n", expected="anwser")


def test_cells_hold_rubrics_tags_groups_and_images(store, add, tmp_path):
    (tmp_path / "cat.png").write_bytes(b"\x89PNG picture")
    add("a.csv", 'input,rubric,tags,group,difficulty,image\nWhat?,"- Short\n- True","a, b",g,hard,cat.png\n')
    case = store.cases()[0]
    assert ([line.text for line in case.rubric], case.tags) == (["Short", "True"], ["a", "b"])
    assert (case.group, case.complexity, case.text) == ("g", "hard", "What?")
    assert case.input[0].content[1]["image_url"]["url"].startswith("data:image/png")


def test_a_case_with_no_way_to_grade_it_is_stored_and_flagged(store, add):
    assert add("a.csv", HEAD + "a,\nb,0\n").ungradable == 1
    assert [entry.gradable for entry in store.entries()] == [False, True]


def test_flags_are_remembered_for_the_next_import(store, add):
    add("a.csv", "x,y\na,1\n", input="x", expected="y", split="test")
    assert counts(add("a.csv", "x,y\na,1\nb,2\n")) == (1, 0, 1) and sizes(store) == (0, 0, 2)


def test_a_hand_correction_outlasts_imports_until_told_otherwise(store, add):
    add("a.csv", HEAD + "a,one\n")
    edit(store.files.cases, '"one"', '"mine"')
    assert counts(add("a.csv")) == (0, 0, 1)
    assert add("a.csv", HEAD + "a,two\n").kept == 1 and pairs(store) == [("a", "mine")]
    require_no_drift(store)
    assert add("a.csv", overwrite=True).changed == 1 and pairs(store) == [("a", "two")]


def test_a_retired_case_stays_retired_unless_every_line_was_deleted(store, add):
    add("a.csv", "id,input\nx,a\ny,b\n")
    editing.update(store, Filter(ids=["x"]), {"status": "retired"})
    assert counts(add("a.csv")) == (0, 0, 2) and len(store.cases()) == 1
    store.files.cases.unlink()
    add("a.csv")
    assert len(store.cases()) == 2


def dated(spell):
    return "input,when\n" + "".join(f"q{day},{spell(day)}\n" for day in [*range(20, 10, -1), *range(1, 11)])


@pytest.mark.parametrize("form", ["2024-03-{:02}", "{}/3/2024", "3/{}/24 9:30 PM", "{} Mar 2024", "453{:02}"])
def test_split_by_holds_out_the_newest(store, add, form):
    add("a.csv", dated(form.format), split_by="When")
    assert sizes(store) == (12, 4, 4) and {case.input for case in store.cases("test")} == {"q17", "q18", "q19", "q20"}


def test_split_by_keeps_old_cases_where_they_are_and_refuses_to_guess(store, add):
    add("a.csv", text := dated("2024-03-{:02}".format), split_by="when")
    assert counts(add("a.csv", text + "".join(f"n{n},2025-01-0{n + 1}\n" for n in range(5)))) == (5, 0, 20)
    assert sizes(store) == (12, 4, 9)
    with pytest.raises(InputError, match="row 2: '01/02/2024' could have the day or the month first"):
        add("b.csv", "input,when\na,01/02/2024\nb,03/04/2024\n", split_by="when")


def test_drift_names_changed_vanished_and_new_rows_until_they_are_taken_in(store, add, tmp_path):
    add("a.csv", "id,input,expected\nx,a,1\ny,b,2\nz,c,3\n")
    (tmp_path / "a.csv").write_text("id,input,expected\nz,c,3\ny,b,2\nx,a,1\n")
    require_no_drift(store)
    (tmp_path / "a.csv").write_text("id,input,expected\nx,a,9\nz,c,3\nw,d,4\n")
    (found,) = drift(store)
    assert (found.changed, found.vanished, found.new) == (["x"], ["y"], [4])
    add("a.csv")
    with pytest.raises(InputError, match=r"a.csv: 1 case vanished\. .*--force"):
        require_no_drift(store)
    assert add("a.csv", prune=True).retired == 1
    require_no_drift(store)


def test_a_source_that_is_gone_only_warns_and_a_broken_one_stops(store, add, told, tmp_path):
    add("a.csv", HEAD + "a,1\n")
    (tmp_path / "a.csv").write_text(HEAD + '"a\n')
    with pytest.raises(InputError, match="unreadable"):
        require_no_drift(store)
    (tmp_path / "a.csv").unlink()
    require_no_drift(store)
    assert "These imported files are missing" in told[0]
    forget(store, tmp_path / "a.csv")
    assert drift(store) == [] and len(store.cases()) == 1


@pytest.mark.parametrize(
    "row",
    [
        {"id": "x", "input": "What?", "image": "cat.png"},
        {"id": "x", "messages": [{"role": "user", "content": [{"type": "image_url", "image_url": "cat.png"}]}]},
    ],
)
def test_a_replaced_image_is_drift(store, add, tmp_path, row):
    (tmp_path / "cat.png").write_bytes(b"\x89PNG cat")
    add("a.jsonl", [row])
    require_no_drift(store)
    (tmp_path / "cat.png").write_bytes(b"\x89PNG dog")
    assert drift(store)[0].changed == ["x"]


def test_a_file_that_a_source_comes_to_refer_to_is_drift(store, add, tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/a.yaml").write_text("- vars: {question: a}\n")
    add("config.yaml", "prompts: [x]\ntests: [file://more/*.yaml]\n")
    add("set.json", [{"id": "s", "question": [[{"role": "user", "content": "Go"}]], "function": [{"name": "f"}]}])
    require_no_drift(store)
    (tmp_path / "more/b.yaml").write_text("- vars: {question: b}\n")
    (tmp_path / "possible_answer").mkdir()
    (tmp_path / "possible_answer/set.json").write_text('{"id": "s", "ground_truth": [{"f": {}}]}')
    assert [one.state for one in drift(store)] == ["drifted", "drifted"]
