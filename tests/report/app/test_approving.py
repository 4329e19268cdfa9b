"""The views of failure modes and of approval, in headless Chromium."""

from tests.report.app.test_app import MARKUP, visit  # noqa: F401
from tests.routing import cases, make_project
from tuner import Project
from tuner.report.app import ReviewApp


def test_a_kind_is_renamed_and_a_held_candidate_rejected_in_the_page(tuner, endpoint, visit):  # noqa: F811
    root = make_project(tuner, endpoint, cases(12, hard=1))
    with Project(root, on_event=lambda event: event.kind == "approval" and project.workspace.stop.ask()) as project:
        project.start(approve=True)
        with ReviewApp(project, port=0, rater="expert") as app:
            page = visit(app.url)
            page.click("#views >> text=Failure modes")
            page.click(".kind summary")
            page.click(".kind >> text=Rename")
            page.fill(".kind-form input", MARKUP)
            page.keyboard.press("Enter")
            page.wait_for_selector("text=is now called")
            assert page.inner_text(".kind summary .kind-name").strip() == project.modes().kinds[0].name == MARKUP

            page.click("#views >> text=Approval")
            page.fill("#reason", "Too long")
            assert "nearest: 4" in page.inner_text(".patch")
            assert "unknown" in page.inner_text("#gains .side")
            page.click("#reject")
            page.wait_for_selector("text=c2 is rejected")
        decision = project.workspace.runs.decision(project.workspace.runs.candidate(2))
    assert (decision.approved, decision.by, decision.reason) == (False, "expert", "Too long")
