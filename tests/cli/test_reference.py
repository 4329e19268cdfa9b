import re
from functools import cache
from pathlib import Path

import pytest

import tuner
from tuner.cli.reference import PAGES, REGENERATE
from tuner.core.config.schema import agents_schema, settings_schema
from tuner.graders.grading import grader_types

DOCS = Path(__file__).parents[2] / "docs"


@cache
def generated(name):
    return PAGES[name]()


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_current(name):
    assert (DOCS / name).read_text(encoding="utf-8") == generated(name), f"Run: {REGENERATE}"


def test_the_api_page_describes_every_public_name_and_method():
    methods = [name for name, member in vars(tuner.Project).items() if name[0] != "_" and callable(member)]
    headings = set(re.findall(r"^#+ (.*)", generated("api.md"), re.MULTILINE))
    assert {*tuner.__all__, *(f"Project.{name}" for name in methods)} - headings == set()
    assert re.findall(r"^#+ (.*)\n\n```python\n[^`]*```\n\nNone$", generated("api.md"), re.MULTILINE) == []


def test_every_key_of_both_config_files_is_on_a_page():
    schemas = [agents_schema(), settings_schema(grader_types())]
    parts = [part for schema in schemas for part in (schema, *schema["$defs"].values())]
    keys = {key for part in parts for key in part.get("properties", ())}
    settings, graders = generated("settings.md"), generated("api.md").partition("## Built-in graders")[2]
    listed = re.findall(r"^ *- \[?`(\w+)`", settings + graders, re.MULTILINE)
    sections = [key for heading in re.findall(r"^### (.*)", settings, re.MULTILINE) for key in heading.split(".")]
    assert keys - {*listed, *sections} == set()
