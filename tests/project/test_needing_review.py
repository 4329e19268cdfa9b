import json
from pathlib import Path

import pytest

from tests.dataset.trace_samples import REPLY, langfuse
from tests.routing import make_project
from tuner.core.case import Check
from tuner.graders.grading import grades_traces


def add_trace(tuner):
    Path("traces.json").write_text(json.dumps(langfuse()))
    return tuner("dataset", "add", "traces.json")


@pytest.mark.parametrize("settings", ["", "graders: [{type: regex, pattern: '.'}]"])
def test_a_trace_is_counted_and_left_out_until_it_has_an_answer(tuner, endpoint, settings):
    make_project(tuner, endpoint, [{"id": "a", "input": "My invoice", "expected": "billing"}], settings)
    results = [add_trace(tuner), tuner("dataset", "list"), tuner("dataset", "stats"), tuner("eval")]
    results += [tuner("status"), tuner("start")]
    for result in results:
        assert "1 case needs review" in (said := " ".join((result.out + result.err).split())) and "tuner review" in said
    assert tuner("eval", "--json").json.items() >= {"cases": 1, "ungradable": 1}.items()
    assert tuner("status", "--json").json["splits"] == {"train": 1, "dev": 0, "test": 0, "ungradable": 1}
    [waiting] = tuner("dataset", "list", "--ungradable", "--json").json
    tuner("dataset", "update", waiting["id"], "--expected", "shipping")
    assert tuner("eval", "--json").json["cases"] == 2
    assert "order 17" in str(endpoint.requests) and REPLY not in str(endpoint.requests)


@pytest.mark.parametrize(
    ("check", "grades"),
    [
        ({"type": "judge", "rubric": ["Is polite."]}, True),
        ({"type": "judge", "rubric": ["Agrees with the reference answer."]}, False),
        ({"type": "judge"}, False),
        ({"type": "python", "function": "a.py:f"}, False),
        ({"type": "python", "function": "a.py:f", "checks_answer": True}, True),
        ({"type": "exact", "checks_answer": True}, False),
    ],
)
def test_only_a_grader_that_needs_no_answer_grades_a_trace(check, grades):
    assert grades_traces(Check(**check)) is grades
