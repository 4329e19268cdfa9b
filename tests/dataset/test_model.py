"""The store of cases against a model that is, for each id, the list of states that the case has had."""

import json
import shutil
from typing import NamedTuple

from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

from tests.machines import InFolder, explore
from tuner.core.case import Case
from tuner.core.layout import Layout
from tuner.dataset import editing, exporting
from tuner.dataset.importing import import_files
from tuner.dataset.queries import Filter
from tuner.dataset.store import CaseStore
from tuner.dataset.verify import check_cases

IDS = st.sampled_from(["a", "a-1", "é 1", "f0", "f1"])
INPUTS = st.sampled_from(["one", "One.", "two\u2028lines", "three"])
ANSWERS = st.sampled_from(["x", "y", 'é\n"'])
GIVEN = st.sampled_from(["", "", "train", "dev", "test"])


class State(NamedTuple):
    input: str
    expected: str
    given: str = ""
    retired: bool = False

    def fields(self, id):
        marks = {"split": self.given, "status": "retired" * self.retired}
        return {"id": id, "input": self.input, "expected": self.expected} | {k: v for k, v in marks.items() if v}


class Cases(InFolder):
    def __init__(self):
        super().__init__()
        self.states, self.seen, self.splits, self.log = {}, set(), {}, b""
        self.may_move = False
        self.store = CaseStore(Layout(self.root))

    def teardown(self):
        self.store.close()
        super().teardown()

    def become(self, id, state):
        states = self.states.setdefault(id, [])
        # Splits may be dealt again when one is given, when a case comes or goes, or when it gains a duplicate.
        self.may_move |= not states or state._replace(expected="") != states[-1]._replace(expected="")
        if revised := not states or states[-1] != state:
            states.append(state)
        return revised

    @property
    def active(self):
        return {id: states[-1] for id, states in self.states.items() if not states[-1].retired}

    @initialize(number=st.sampled_from([2, 38, 42]))
    def begin_on_either_side_of_forty(self, number):
        for n in range(number):
            self.become(f"f{n}", State(f"filler {n}", "x"))
        self.store.add(Case(**state.fields(id)) for id, state in self.active.items())

    @rule(id=IDS, input=INPUTS, expected=ANSWERS, given=GIVEN)
    def add(self, id, input, expected, given):
        known = self.states.get(id)
        added = self.store.add([Case(**State(input, expected, given).fields(id))])
        new = not known
        revised = self.become(id, State(input, expected, given or (known[-1].given if known else "")))
        assert (added.added, added.changed, added.unchanged) == (new, revised and not new, not revised)

    @rule(id=IDS, expected=ANSWERS, retired=st.booleans())
    def update(self, id, expected, retired):
        if id in self.states:
            fields = {"expected": expected, "status": "retired" if retired else "active"}
            edited = editing.update(self.store, Filter(ids=[id], status="all"), fields)
            revised = self.become(id, self.states[id][-1]._replace(expected=expected, retired=retired))
            assert edited.changed == [id] * revised

    @rule(id=IDS, state=st.none() | st.builds(State, INPUTS, ANSWERS, GIVEN), end=st.sampled_from(["\n", "\r\n"]))
    def edit_by_hand(self, id, state, end):
        rows = {row["id"]: row for row in map(json.loads, self.store.files.cases.read_bytes().splitlines())}
        if state:
            rows[id] = state.fields(id)
            self.become(id, state)
        elif rows.pop(id, None):
            self.become(id, self.states[id][-1]._replace(retired=True))
        self.store.files.cases.write_bytes("".join(json.dumps(row) + end for row in rows.values()).encode())

    @rule(format=st.sampled_from(["jsonl", "csv"]))
    def import_its_own_export(self, format):
        if cases := self.store.cases():
            (file := self.home / f"export.{format}").write_bytes(b"".join(exporting.FORMATS[format](cases)))
            assert import_files(self.store, [file]).unchanged == len(cases)

    @rule(id=IDS)
    def show_to_a_lever(self, id):
        if self.splits.get(id) == "train":
            self.store.mark_seen([id])
            self.seen.add(id)

    @rule()
    def settle(self):
        self.may_move |= bool(self.store.settle())

    @rule(moved=st.booleans(), cloned=st.booleans())
    def reopen(self, moved, cloned):
        assert not list(check_cases(self.store, rebuild=False))
        self.store.close()
        if moved:
            self.move()
        if cloned:
            shutil.rmtree(self.root / ".tuner")
        self.store = CaseStore(Layout(self.root))

    @invariant()
    def cases_and_revisions_are_the_models(self):
        found = {case.id: (case.input, case.expected, case.rev) for case in self.store.cases()}
        assert found == {id: (state.input, state.expected, len(self.states[id])) for id, state in self.active.items()}
        history = {}
        for revision in self.store.history():
            history.setdefault(revision.id, []).append(revision.case)
        assert history == {id: [state.fields(id) for state in states] for id, states in self.states.items()}
        log = self.store.files.revisions.read_bytes()
        assert log.startswith(self.log)
        self.log = log

    @invariant()
    def splits_keep_their_promises(self):
        entries, active = self.store.entries(), self.active
        splits = {entry.id: entry.split for entry in entries}
        for entry in entries:
            state = active[entry.id]
            if entry.id in self.seen or state.given:
                assert entry.split == ("train" if entry.id in self.seen else state.given)
            twins = [
                id for id, other in active.items() if other.input.lower().strip(".") == state.input.lower().strip(".")
            ]
            if entry.split != "train" and not entry.contested:
                assert {splits[id] for id in twins} == {entry.split}
        assert self.may_move or splits == self.splits
        self.splits, self.may_move = splits, False


def test_any_course_of_changes_and_hand_edits_agrees_with_the_model(monkeypatch):
    explore(Cases, monkeypatch, runs=15, steps=20)
