import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from tests.experiments import rig
from tuner.core.case import Case
from tuner.core.config.document import Document
from tuner.experiments.overlap import OverlapFilter

LONG = "where is the parcel that I ordered from your shop last week"
REFUSALS = [
    ("conditions: {a: {levr: examples}}", "unknown key 'levr'. Did you mean 'lever'?"),
    ("conditions: {a: {lever: exampels}}", "Did you mean 'examples'?"),
    ("conditions: {a: {lever: weights}}", "weights cannot run"),
    ("conditions: {a: {lever: prose}}", "names no `analyst`"),
    ("conditions: {baseline: {}}", "is reserved for the untrained system"),
    ("conditions: {a: {data: {size: 2}}}", "`data` does nothing without a lever"),
    ("conditions: {a: {model: mian}}", "Did you mean 'main'?"),
    ("conditions: {a: {model: {temprature: 1}}}", "Did you mean 'temperature'?"),
    ("conditions: {a: {model: {provider: none}}}", "no provider 'none'"),
    ("conditions: {a: {lever: examples, settings: {pass_at: 0.5}}}", "cannot differ in `pass_at`"),
    ("conditions: {a: {lever: examples, settings: {weights: {epoch: 2}}}}", "Did you mean 'epochs'?"),
    ("conditions: {a: {lever: examples, data: {classes: biling}}}", "Did you mean 'billing'?"),
    ("conditions: {a: {lever: examples, data: {size: 9}}}", "there are 4 cases to draw from"),
    ("conditions: {a: {lever: examples, frame: x}}", "no frame 'x'"),
    (
        "frames: {a: {prompt: A}, b: {prompt: B}}\nconditions: {a: {lever: examples, data: [{frame: a}, {frame: b}]}}",
        "trained under only one `prompt`",
    ),
    ("frames: {a: {prompt_file: none.md}}\n" + rig.SHOWN, "no file none.md"),
    ("frames: {}\n" + rig.SHOWN, "`frames` is empty"),
    ('frames: {"a\\e[31m": x}\n' + rig.SHOWN, "cannot be shown in the results"),
    ("seeds: 1000000000000\n" + rig.SHOWN, "1 to 100 different seeds"),
    ("seeds: [1, 1]\n" + rig.SHOWN, "1 to 100 different seeds"),
    ("check: {keep: 0.4}\n" + rig.SHOWN, "`retrain` must not be above `keep`"),
    ("evaluate: {split: test}\n" + rig.SHOWN, "no test case matches"),
    ("evaluate: {split: all}\n" + rig.SHOWN, "every train case overlaps"),
    (rig.SHOWN + "primary: {p: {of: shwon}}", "Did you mean 'shown'?"),
    (rig.SHOWN + "primary: {p: {of: shown, against: shown}}", "compares shown with itself"),
    ("", "`conditions` is missing"),
]


def freeze(tuner):
    rig.run(tuner, "--max-calls", 0, code=1)
    return rig.plan()


def test_a_file_that_cannot_run_is_refused_with_its_line_before_anything_is_spent_or_frozen(tuner, endpoint):
    rig.project(tuner, endpoint)
    for text, said in REFUSALS:
        Path("study.yaml").write_text(text)
        error = rig.run(tuner, code=2)["error"]
        assert said in error and error.startswith("study.yaml, line "), text

    assert "There is no file" in tuner("experiment", "none.yaml", code=2).err
    assert (endpoint.calls, Path("experiments").exists()) == (0, False)


@pytest.mark.parametrize(
    ("train", "likeness", "why"),
    [
        ({"id": "scored", "input": "other words"}, 0.8, "same case"),
        ({"input": LONG.upper() + "?"}, "exact", "duplicate"),
        ({"input": "other words", "group": "ticket"}, "exact", "same group"),
        ({"input": LONG + " please"}, 0.8, "near-duplicate"),
        ({"input": LONG + " please"}, 0.95, None),
        ({"input": LONG + " please"}, "exact", None),
        ({"input": LONG + " please", "vars": {"page": "a b c d e f g"}}, 0.8, None),
    ],
)
def test_overlap_is_by_id_duplicate_group_or_wording(train, likeness, why):
    found = OverlapFilter([Case(id="scored", input=LONG, group="ticket")], likeness).find(Case(**{"id": "t"} | train))

    assert (found and found.why) == why


def test_a_train_case_that_overlaps_a_scored_one_never_reaches_a_lever(tuner, endpoint):
    alike = [
        {"id": "scored", "input": LONG, "expected": "shipping", "split": "dev"},
        {"id": "leak", "input": LONG + " please", "expected": "shipping", "split": "train"},
    ]
    rig.project(tuner, endpoint, "seeds: 1\n" + rig.SHOWN, rig.cases() + alike)

    report = rig.run(tuner)

    assert report["overlap"] == [{"id": "leak", "like": "scored", "why": "near-duplicate"}]
    assert "please" not in json.dumps(endpoint.requests)
    assert rig.means(report)["shown", "default"] == 0.8


def test_seeds_draw_their_own_cases_and_conditions_share_the_draw(tuner, endpoint):
    conditions = """\
conditions:
  one: {lever: examples, data: [{classes: billing, size: 3}]}
  mixed:
    lever: examples
    frame: calm
    data: [{classes: billing, size: 3}, {classes: returns, size: 2, frame: forgetful}]
"""
    rig.project(tuner, endpoint, rig.FRAMES + conditions, rig.cases(train=8))

    drawn = {(cell["arm"], cell["seed"]): set(map(tuple, cell["lesson"])) for cell in freeze(tuner)["cells"]}

    assert drawn["one", 0] != drawn["one", 1]
    for seed in (0, 1):
        added = drawn["mixed", seed] - drawn["one", seed]
        assert len(drawn["one", seed]) == 3 and len(drawn["mixed", seed]) == 5
        assert {(id.split("-")[0], frame) for id, frame in added} == {("refund", "forgetful")}


def test_the_plan_holds_no_case_text_and_what_it_trains_on_stays_train(tuner, endpoint):
    rig.project(tuner, endpoint, rows=rig.cases(train=8, dev=2))

    assert "question n" not in json.dumps(freeze(tuner))
    Path("moved.jsonl").write_text(json.dumps(rig.cases()[0] | {"split": "test"}))
    assert "stay in train" in tuner("dataset", "add", "moved.jsonl").err


def test_the_personas_starter_plans_and_fits_the_schema(tuner):
    tuner("init", "--example", "personas")
    schema = tuner("schema", "experiment").json

    preview = tuner("experiment", "spread.yaml", "--dry-run", "--json").json

    assert [(arm["condition"], arm["train_cases"]) for arm in preview["arms"]] == [
        ("baseline", 0),
        ("alone", 20),
        ("contrasted", 40),
    ]
    assert (len(preview["seeds"]), len(preview["frames"]), len(preview["overlap"])) == (3, 3, 2)
    Draft202012Validator.check_schema(schema)
    Draft202012Validator(schema).validate(Document("spread.yaml", Path("spread.yaml").read_bytes()).data)
    assert not Draft202012Validator(schema).is_valid({"conditions": {"a": {"levr": "weights"}}})
