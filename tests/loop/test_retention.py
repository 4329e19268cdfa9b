from tests.routing import cases, learner, make_project

EXAMPLES = "levers: [examples]\nexamples: {nearest: 0, steps: 1}\n"


def forgetful(body):
    """It knows the `account` cases by itself, until examples distract it."""
    asked = body["messages"][-1]["content"]
    if asked.split()[-1].startswith("a"):
        return "unknown" if len(body["messages"]) > 2 else "account"
    return learner(body)


def test_a_drop_on_the_suite_vetoes_a_candidate_that_passed_the_gate(tuner, endpoint):
    make_project(tuner, endpoint, settings=EXAMPLES + "retention: {classes: [account, acount]}\n")
    endpoint.script = forgetful
    ran = tuner("start", "--json")
    (candidate,) = ran.json["candidates"]
    assert len(candidate["gained"]) > len(candidate["lost"])
    assert (candidate["state"], ran.json["version"]) == ("rejected", "v01")
    assert candidate["why"].startswith("vetoed: -100.0 points on the 20 cases of the retention suite")
    assert "no train or dev case matches acount" in ran.err


def test_a_drop_within_the_limit_is_borne_and_told(tuner, endpoint):
    rows = [row | {"tags": ["retain"]} if row["id"].endswith("0") else row for row in cases()]
    make_project(tuner, endpoint, rows, EXAMPLES + "retention: {max_drop: 0.5}\n")
    endpoint.script = forgetful
    (candidate,) = tuner("start", "--json").json["candidates"]
    assert candidate["state"] == "kept"
    assert "of the retention suite" in candidate["audit"]
