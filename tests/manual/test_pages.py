"""The README and the tutorial, run as they stand on a loopback model."""

import re
import tempfile
from pathlib import Path

import pytest

from tests.manual import helpdesk
from tests.manual.pages import Reader, blocks, matches

ROOT = Path(__file__).parents[2]
SET_UP, PROMPT, APPLICATION, FUNCTION, SUMMARY, MAKE = blocks(ROOT / "README.md")


@pytest.fixture
def reader(endpoint, tmp_path, monkeypatch):
    endpoint.script = helpdesk.script
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))  # `optimize` would resume a run that another test left.
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path / "home")
    return Reader(monkeypatch)


def last_output(reader, *parts):
    return list(reader.follow(parts))[-1][2]


def test_the_tutorial_prints_what_it_shows(reader):
    typed = []
    for command, shown, printed in reader.follow(blocks(ROOT / "docs/tutorial.md")):
        assert shown is not None and matches(shown, printed), f"{command}\n{printed}"
        typed.append(command)
    assert {"tuner restore prod", "echo $?"} < set(typed)
    assert Path("../helpdesk/agents/main.md").read_text().endswith("damaged go to billing.\n")


def test_the_readmes_prompt_and_csv_end_in_the_summary_that_it_shows(reader):
    printed = last_output(reader, SET_UP, PROMPT)
    assert matches(f"...\n{SUMMARY[1]}...\n", printed), printed


def test_the_readmes_application_has_its_prompt_tuned_in_its_source(reader):
    last_output(reader, SET_UP)
    helpdesk.shorten(Path("tickets.csv"), 3)  # Each try is a process.
    assert "Kept       v02" in last_output(reader, APPLICATION)
    assert any(rule in Path("app.py").read_text() for rule in helpdesk.RULES)


def test_the_readmes_function_is_under_ten_lines_and_proves_a_gain(reader):
    printed = last_output(reader, SET_UP, FUNCTION)
    assert len(FUNCTION[1].splitlines()) < 10
    assert printed.endswith(" better\n") and all(rule in printed for rule in helpdesk.RULES)


def test_the_readmes_make_targets_exist():
    targets = [line.split()[1] for line in MAKE[1].splitlines()]
    assert targets and all(f"\n{target}:" in (ROOT / "Makefile").read_text() for target in targets)


def test_the_messages_that_troubleshooting_quotes_are_in_the_source():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tuner").rglob("*.py"))
    quoted = re.findall(r"^\*\*`(.+?)`", (ROOT / "docs/troubleshooting.md").read_text(encoding="utf-8"), re.MULTILINE)
    quoted.remove("No module named 'tuner'")  # Python's own.
    filled_in = r"'\w+'|\d+(?: calls)?|[A-Z_]{5,}|expected"
    assert quoted and [part for text in quoted for part in re.split(filled_in, text) if part not in source] == []


@pytest.mark.parametrize(
    ("shown", "same"),
    [("a 1\nb\nc\n", True), ("a 1\n...\n", True), ("a 2\n...\n", False), ("a 1\nc\n", False), ("", False)],
)
def test_output_that_differs_is_noticed(shown, same):
    assert matches(shown, "a 1\nb\nc\n") == same
