from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from tuner.core.config.document import Document

STARTERS = Path(__file__).parents[2] / "systems"


@pytest.mark.parametrize("name", ["agents", "tuner"])
def test_every_starter_is_valid_under_the_schema(tuner, name):
    schema = tuner("schema", name).json
    Draft202012Validator.check_schema(schema)
    files = list(STARTERS.glob(f"*/{name}.yaml"))

    assert files
    for file in files:
        Draft202012Validator(schema).validate(Document(file.name, file.read_bytes()).data)


def test_the_schema_knows_each_graders_options_and_the_short_gate(tuner):
    schema = tuner("schema", "tuner").json
    valid = Draft202012Validator(schema).is_valid

    assert valid({"gate": "strict", "graders": [{"type": "limits", "turns": 3}]})
    assert not valid({"graders": [{"type": "exact", "turns": 3}]})
    assert not valid({"graders": [{"type": "exactly"}]})
    assert not valid({"gate": "loose"})
    assert "train cases" in schema["properties"]["wave"]["description"]
