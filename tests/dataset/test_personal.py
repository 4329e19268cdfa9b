import json
import re
import socket

import pytest

from tests.dataset.trace_samples import chat, said
from tuner.core.errors import InputError
from tuner.dataset import drift, personal

NAME, MAIL = "Jane Doe", "jane.doe@example.com"


@pytest.fixture
def finder(monkeypatch):
    """Stands in for Presidio. It finds addresses, and a name only after "I am"."""

    def find(text):
        names = [(name, "PERSON") for name in re.findall(r"I am (\w+ \w+)", text)]
        return names + [(mail, "EMAIL_ADDRESS") for mail in re.findall(r"[\w.]+@\w+\.com", text)]

    monkeypatch.setattr(personal, "presidio", lambda: find)


def stored(root):
    return b"".join(path.read_bytes() for path in root.glob("*/**/*") if path.is_file()).decode(errors="replace")


def test_every_text_of_a_trace_is_masked_with_the_same_placeholders(store, add, tmp_path, finder):
    arguments = json.dumps({"to": f"x\n{MAIL}", "by": NAME, "phone": 2025550143})
    call = {"role": "assistant", "tool_calls": [{"id": "c1", "name": "send", "arguments": arguments}]}
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,cGFzc3BvcnQ="}}
    asked = said("user", [{"type": "text", "text": f"I am {NAME}."}, picture])
    others = [said("user", f"Mail {MAIL} and john.doe@example.com")]
    add(
        "a.jsonl",
        [chat([said("system", f"For {NAME}"), asked, call], "Sent, Jane."), chat(others, "", trace="a2")],
        mask=True,
    )
    assert not re.search("jane|doe|2025550143|cGFzc3BvcnQ", stored(tmp_path), re.IGNORECASE)
    first, second = store.cases()
    [name] = re.findall(r"<PERSON_\w+>", first.text)
    sent = json.loads(first.logged.messages[0].tool_calls[0].arguments)
    assert (first.logged.reply, sent["by"]) == (f"Sent, {name}.", name)
    same, other = re.findall(r"<EMAIL_\w+>", second.text)
    assert sent["to"] == f"x\n{same}" and other != same


def test_a_table_is_masked_too_and_the_flag_is_remembered(store, add, tmp_path, finder):
    rows = [{"id": MAIL, "input": f"I am {NAME}", "expected": NAME, "rubric": ["Greets Jane"], "group": MAIL}]
    add("a.jsonl", rows, mask=True)
    assert (add("a.jsonl", [*rows, {"input": MAIL, "expected": "ok"}]).added, add("a.jsonl").unchanged) == (1, 2)
    assert not re.search("jane|doe", stored(tmp_path), re.IGNORECASE)
    assert store.cases()[0].input == f"I am {store.cases()[0].expected}"
    assert [found.state for found in drift.drift(store)] == ["same"]


def test_a_clone_with_another_key_adds_no_case_twice(store, add, tmp_path, finder):
    add("a.jsonl", [{"input": MAIL, "expected": "ok"}], mask=True)
    (tmp_path / ".tuner/mask.key").unlink()
    assert (add("a.jsonl").added, len(store.cases())) == (0, 1)


def test_masking_is_refused_for_what_history_already_holds_unmasked(add, finder):
    add("a.jsonl", [{"input": MAIL, "expected": "ok"}])
    with pytest.raises(InputError, match="imported without --mask"):
        add("a.jsonl", mask=True)


def test_presidio_finds_personal_data_without_the_network(store, add, monkeypatch):
    pytest.importorskip("presidio_analyzer")
    pytest.importorskip("en_core_web_sm")
    tried = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: tried.append(address) or [])
    text = f"{NAME} here. Write to {MAIL} or call 202-555-0143. Card 4111 1111 1111 1111, at 12 Elm Street. Order 17."
    text += " SSN 123-45-6789, born 1990-04-12."
    add("a.jsonl", [{"input": text, "expected": "billing"}], mask=True)
    masked = "<PERSON> here. Write to <EMAIL_ADDRESS> or call <PHONE_NUMBER>. Card <CREDIT_CARD>, at <STREET_ADDRESS>."
    assert (re.sub(r"_[0-9a-f]{6}>", ">", store.cases()[0].input), tried) == (
        f"{masked} Order 17. SSN <US_SSN>, born <BIRTH_DATE>.",
        [],
    )
