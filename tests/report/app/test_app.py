"""The review page as a rater meets it, in headless Chromium."""

import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from tests import routing
from tuner import Case, Project
from tuner.dataset.ratings import RatingStore
from tuner.report.app import ReviewApp

MARKUP = '</script><img src="x.png" onerror="alert(1)"> ![chart](/chart.png)'
NOTE = "poor, expects a refund"
"""Most of its letters are keys of the page."""


@pytest.fixture
def visit(browser):
    """Opens the page. The test fails if it asks for anything but its own routes, throws or raises a dialog."""
    complaints = []

    def open_page(url):
        page = context.new_page()
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: "/api/" in sent.url or url.startswith(sent.url) or complaints.append(sent.url))
        assert "default-src 'none'" in page.goto(url).headers["content-security-policy"]
        page.wait_for_selector("#pass")
        return page

    with browser.new_context() as context:
        context.set_default_timeout(120_000)
        yield open_page
    assert complaints == []


@pytest.fixture
def project(tmp_path):
    def trace(n):
        call = {"role": "assistant", "tool_calls": [{"id": "1", "name": "track", "arguments": f'{{"order": {n}}}'}]}
        reply = {"role": "assistant", "content": f"It comes on **Friday**. {MARKUP}"}
        logged = {"messages": [call, {"role": "tool", "tool_call_id": "1", "content": "late"}, reply]}
        return Case(id=f"t{n}", input=f"Where is order {n}? {MARKUP}", logged=logged)

    with Project.init(tmp_path, model="scripted", base_url="http://127.0.0.1:1/v1") as project:
        project.dataset.add([trace(n) for n in range(25)])
        yield project


def saved(page):
    page.wait_for_selector("#saving >> text='Saved'")


def verdicts(project):
    return [(row.case, row.passed, row.note) for row in RatingStore(project.dataset).ratings()]


def test_twenty_ratings_typed_without_a_pause_reach_their_cases_and_outlast_the_server(project, visit):
    order = [row["id"] for row in project.review("first").queue()["rows"]]
    with ReviewApp(project, port=0, rater="first") as app:
        page = visit(app.url)
        assert page.inner_text("#case strong") == "Friday"
        assert page.inner_text("#case .call").startswith("track")
        assert MARKUP in page.inner_text("#case .turn.user")
        page.keyboard.type(f"pf{NOTE}\n" * 10 + "eshipping\nx")
        saved(page)
    expected = [(id, n % 2 == 0, NOTE * (n % 2)) for n, id in enumerate(order[:20])]
    assert verdicts(project) == expected
    assert (project.dataset.get(order[20]).expected, project.dataset.get(order[20]).status) == ("shipping", "retired")

    page.keyboard.type("ftyped while it was down\n")
    page.wait_for_selector("#unsaved >> text=typed while it was down")
    page.close()
    with Project(project.root) as again, ReviewApp(again, port=urlsplit(app.url).port, rater="first") as app:
        page = visit(app.url)
        assert verdicts(project) == [*expected, (order[21], False, "typed while it was down")]
        assert page.inner_text("#found") == "3 cases"
        page.keyboard.type("uuu")
        saved(page)
        assert page.inner_text("#case-name") == order[20]
        page.keyboard.type("?")
        assert "Edit the rubric" in page.inner_text("#keys")
    assert verdicts(project) == expected
    assert (project.dataset.get(order[20]).expected, project.dataset.get(order[20]).status) == (None, "active")


def test_an_audit_is_rated_without_the_browser_learning_a_version_or_a_grade(tuner, endpoint, visit):
    rows = [{"id": f"q{n}", "input": f"Quiz {n}", "expected": "yes", "split": "test"} for n in range(3)]
    root = routing.make_project(tuner, endpoint, rows)
    endpoint.script = lambda body: "yes" if "Agree." in body["messages"][0]["content"] else "no"
    (root / "agents/main.md").write_text("Agree.")
    tuner("snapshot")
    audit = tuner("audit", "v01", "v02", "--size", 6, "--json").json["id"]
    with Project(root) as project, ReviewApp(project, port=0, rater="first") as app:
        page, received = visit(f"{app.url}#audit"), []
        page.goto("about:blank")  # The first visit's responses cannot be read any more, so none may still be coming.
        page.on("response", lambda response: received.append(response))
        page.goto(f"{app.url}#audit")
        for _ in range(6):
            page.keyboard.type("p" if page.inner_text("#case .turn.assistant .text") == "yes" else "f\n")
        saved(page)
        sent = json.dumps([response.json() for response in received if "/api/" in response.url])
        hashes = [version.hash[:8] for version in project.workspace.versions.history.versions]
        assert "Quiz 1" in sent
        assert [word for word in ("v01", "v02", "score", "grade", "Expected", *hashes) if word in sent] == []
        page.click("#reveal")
        assert "+100.0 points" in page.inner_text("#result")
        assert page.inner_text("#result .badge") == "Not confirmed by people"
        assert len(RatingStore(project.dataset).ratings(audit)) == 6


def test_only_its_own_page_with_the_token_is_answered(project):
    with ReviewApp(project, port=0, rater="first") as app:
        base, _, token = app.url.partition("/?token=")

        def status(path="/api/queue", body="{}", **headers):
            headers = {"authorization": f"Bearer {token}", "origin": base} | headers
            with closing(HTTPConnection(urlsplit(base).netloc)) as connection:
                connection.request("POST" if body else "GET", path, body, headers)
                return connection.getresponse().status

        assert status() == status(f"/?token={token}", None) == 200
        assert status(authorization="") == status("/?token=old", None) == 401
        assert status(origin="http://127.0.0.1:1") == status(origin="null") == status(host="example.invalid") == 403
        assert status(body="[") == status("/api/rate", '{"case": "t1"}') == status(body='{"show": 1}') == 400
