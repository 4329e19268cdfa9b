import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from tests.dataset.samples import counts, edit, made, splits
from tuner.core.case import Case, Check
from tuner.core.errors import InputError, TunerError
from tuner.core.layout import Layout
from tuner.dataset.lines import Draft
from tuner.dataset.store import CaseStore
from tuner.dataset.verify import check_cases
from tuner.storage import durable
from tuner.storage.formats import FORMAT


def test_a_change_makes_a_revision_and_the_old_one_stays(store):
    store.add(made(2))
    assert counts(store.add([made(1)[0].model_copy(update={"expected": "new"}), made(2)[1]])) == (0, 1, 1)
    assert (store.get("c0").rev, store.get("c0").expected, store.get("c0", 1).expected) == (2, "new", "a0")
    with pytest.raises(InputError, match="latest is 2"):
        store.get("c0", 3)
    with pytest.raises(InputError, match="Did you mean 'c1'"):
        store.get("c11")


def test_the_key_follows_input_and_grading_but_not_tags(store):
    case = made(1)[0]
    keys = []
    for update in ({}, {"tags": ["x"], "class_": "other"}, {"expected": "b"}, {"checks": [Check(type="number")]}):
        store.add([case.model_copy(update=update)])
        keys.append(store.entries()[0].key)
        assert keys[-1] == store.get("c0").key
    assert keys[0] == keys[1] and len(set(keys)) == 3


def test_adding_back_what_was_read_changes_nothing(store):
    store.add(made(50))
    stamp = store.stamp()
    assert counts(store.add(store.cases())) == (0, 0, 50)
    assert store.stamp() == stamp


def test_hand_edits_become_revisions_and_the_file_is_left_as_written(store, told):
    store.add(made(3))
    stamp, lines = store.stamp(), store.files.cases.read_text().splitlines()
    text = "\r\n".join([lines[0].replace("a0", "b0"), "", lines[1], '{ "input": "où", "rubric": ["Is kind"] }'])
    store.files.cases.write_bytes(text.encode("utf-16"))
    assert [(case.rev, case.expected) for case in store.cases()] == [(2, "b0"), (1, "a1"), (1, None)]
    assert (store.get("c2").status, store.get("c2").rev, store.cases()[2].rubric[0].id) == ("retired", 2, "r1")
    assert told == [
        "Recorded edits of dataset/cases.jsonl: 1 case added, 1 case changed, 1 case deleted, and so retired."
    ]
    assert store.stamp() != stamp and store.files.cases.read_bytes() == text.encode("utf-16")


def test_an_edit_of_the_same_size_straight_after_a_write_is_noticed(store):
    store.add(made(1))
    for digit in range(1, 6):
        edit(store.files.cases, f'"a{digit - 1}"', f'"a{digit}"')
        assert store.get("c0").expected == f"a{digit}"


def test_reformatting_the_file_makes_no_revision(store, told):
    store.add(made(3))
    rows = map(json.loads, store.files.cases.read_text().splitlines())
    store.files.cases.write_text("\n".join(json.dumps(row, sort_keys=True) for row in rows))
    assert [case.rev for case in store.cases()] == [1, 1, 1] and not told


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"input": "x"', "line 2: not valid JSON"),
        ('{"input": "x", "expectd": "y"}', "line 2: unknown key 'expectd'. Did you mean 'expected'"),
        ("<<<<<<< HEAD", "line 2: git left a conflict marker"),
        ('{"id": "c0", "input": "a copy"}', "'c0' on lines 1 and 2"),
        ('{"id": ["x"], "input": "y"}', "line 2: `id`"),
    ],
)
def test_a_broken_line_is_named_and_nothing_is_recorded(store, line, message):
    store.add(made(1))
    good, log = store.files.cases.read_text(), store.files.revisions.read_bytes()
    store.files.cases.write_text(good + line + "\n")
    with pytest.raises(InputError, match=message):
        store.cases()
    store.files.cases.write_text(good)
    assert len(store.cases()) == 1 and store.files.revisions.read_bytes() == log


@pytest.mark.parametrize("damage", ["delete", "header", "middle"])
def test_a_lost_or_damaged_index_is_rebuilt(store, damage):
    store.add(made(300))
    store.mark_seen(["c1"])
    before = store.cases()
    store.close()
    index = store.layout.indexes / "cases.db"
    data = index.read_bytes()
    index.unlink()
    if damage != "delete":
        index.write_bytes(b"\xff" * 8192 if damage == "header" else data[:8192] + b"\xff" * (len(data) - 8192))
    assert store.cases() == before


def test_a_note_with_a_token_is_written_once(store):
    store.add(made(2))
    for text in ("first", "again"):
        store.note("c0", text, once="round-2")
    store.note("c0", "free")
    assert [note.text for note in store.notes("c0")] == ["first", "free"] and not store.notes("c1")


def test_a_kill_at_any_write_leaves_the_old_or_the_new_cases(tmp_path, monkeypatch):
    class KilledError(BaseException):
        pass

    def state(root):
        store = CaseStore(Layout(root))
        found = store.cases(), splits(store), list(check_cases(store))
        store.close()
        return found

    def kill(effect, path):
        if next(effects) >= moment:
            raise KilledError

    start = CaseStore(Layout(tmp_path / "start"))
    start.add(made(30))
    start.close()
    outcomes = []
    for moment in count():
        root, effects = shutil.copytree(tmp_path / "start", tmp_path / str(moment)), count()
        store = CaseStore(Layout(root))
        store.stamp()
        monkeypatch.setattr(durable, "hooks", [kill])
        try:
            store.add([made(1)[0].model_copy(update={"expected": "new"}), *made(20, prefix="n")])
            break
        except KilledError:
            continue
        finally:
            monkeypatch.setattr(durable, "hooks", [])
            store.close()
            outcomes.append(state(root))
    old, new = state(tmp_path / "start"), outcomes[-1]
    assert old != new and all(outcome in (old, new) for outcome in outcomes)
    assert outcomes.count(old) > 1 and outcomes.count(new) > 1


def test_an_edit_saved_during_a_change_is_not_overwritten(store):
    store.add(made(1))
    with pytest.raises(TunerError, match="edit was kept"), store.changing("test") as change:
        change.put(Draft.of(Case(id="new", input="x")), None)
        edit(store.files.cases, "a0", "mine")
    assert [case.expected for case in store.cases()] == ["mine"]


def test_writers_side_by_side_lose_nothing(store):
    def write(prefix):
        other = CaseStore(store.layout)
        for case in made(4, prefix=prefix):
            other.add([case])
        other.close()

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, "xyz"))
    assert len(store.cases()) == 12


def test_verify_finds_an_altered_revision_and_a_newer_format_is_refused(store):
    store.add(made(2))
    assert not list(check_cases(store))
    edit(store.files.revisions, "a1", "b1")
    assert list(check_cases(store)) == ["A revision of case c1 in dataset/revisions.jsonl was altered."]
    edit(store.files.revisions, f'"format":{FORMAT}', '"format":99')
    with pytest.raises(TunerError, match="format 99"):
        store.cases()
