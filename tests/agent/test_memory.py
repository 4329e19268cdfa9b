import pytest

from tests.agent.harness import Scripted, call, case, system_of
from tuner.agent.builtin import BuiltinAgent
from tuner.agent.memory import Note, dump_notes, read_notes, recall
from tuner.core.config.agents import Memory
from tuner.core.errors import InputError

FILE = "agents/memory.jsonl"
CONFIG = "agents: {main: {model: small, memory: {tokens: 100}}}"


def with_notes(root, *notes):
    return system_of(root, CONFIG).changed({FILE: dump_notes(notes)})


def test_the_most_relevant_notes_that_fit_are_recalled(tmp_path):
    texts = ["Parcels leave on Monday.", "Refunds " + "take long " * 30, "Refunds go to the card.", "Be brief."]
    system = with_notes(tmp_path, *(Note(text=text) for text in texts))

    assert recall(system, Memory(tokens=11), case("my refunds")) == ["Refunds go to the card.", "Be brief."]
    assert recall(system, Memory(tokens=0), case("my refunds")) == []


def test_a_case_never_sees_a_note_made_from_it_or_its_duplicate(tmp_path):
    system = with_notes(tmp_path, Note.of("Say blue.", [case("What colour?", id="a")]), Note(text="Be brief."))

    assert recall(system, Memory(), case("since reworded", id="a")) == ["Be brief."]
    assert recall(system, Memory(), case("what  COLOUR", id="b")) == ["Be brief."]
    assert "Say blue." in recall(system, Memory(), case("Which colour?", id="c"))


def test_what_a_try_remembers_stays_in_its_trajectory(tmp_path):
    system, agent = with_notes(tmp_path, Note(text="Be brief.")), BuiltinAgent(tmp_path)
    model = Scripted(call("remember", text="Ask  first."), call("remember", text="Ask first."), "ok")

    first, second = agent.run(system, case(), model), agent.run(system, case(id="k2"), Scripted("ok"))

    assert model.requests[0].messages[0].text == "Notes from earlier work:\n- Be brief."
    assert first.state == {"memory": ["Ask first."], "recalled": ["Be brief."]}
    assert second.state == {"memory": [], "recalled": ["Be brief."]}
    assert not (tmp_path / FILE).exists()


def test_memory_without_a_file_is_empty_and_a_bad_line_is_named(tmp_path):
    system = system_of(tmp_path, CONFIG)
    assert read_notes(system, FILE) == []

    with pytest.raises(InputError, match="line 2, is not a note"):
        BuiltinAgent(tmp_path).check(system.changed({FILE: b'{"text": "a"}\nplain words\n'}))
