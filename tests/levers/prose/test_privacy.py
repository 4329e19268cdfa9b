from tests import analyst


def test_the_analyst_gets_only_the_variables_that_the_agent_was_given(tuner, endpoint):
    variables = {"plan": "platinum", "customer_email": "someone@example.com"}
    root = analyst.project(tuner, endpoint, [row | {"vars": variables} for row in analyst.cases(topics=["invoice"])])
    (root / analyst.PROMPT).write_text("The plan is {{plan}}.")
    tuner("start")
    shown = analyst.shown(endpoint)
    assert shown and all("platinum" in text for text in shown) and "someone@" not in str(endpoint.requests)
