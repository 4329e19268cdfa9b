"""The report as its reader meets it, in headless Chromium."""

import json
import math
from pathlib import Path

import pytest

from tests import reports, routing
from tests.endpoint import Endpoint
from tuner import Project
from tuner.cli.main import main
from tuner.report.page import write_report

MARKUP = '</script><!--<script>alert(1)</script><img src="x.png" onerror="alert(2)"><b>$data</b>&amp;'
PIXEL = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
NO_OVERFLOW = "document.documentElement.scrollWidth <= innerWidth"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    endpoint, folder = Endpoint(), tmp_path_factory.mktemp("routing")
    try:
        return reports.tuned(lambda *arguments: main(list(map(str, arguments))), endpoint, folder)
    finally:
        endpoint.close()


@pytest.fixture(scope="module")
def file(root):
    with Project(root) as project:
        return Path(write_report(project, root / "out.html")["path"])


def ids(page):
    return page.locator("#cases td.id").all_inner_texts()


def test_the_page_gives_the_proof_scores_classes_history_and_spend(visit, file):
    page = visit(file)

    assert page.inner_text(".headline") == "0.0% → 75.0%"
    assert "Proven better" in page.inner_text("#summary")
    assert page.locator("[data-split=dev] .interval").count() == 2
    page.locator("#scores .column").last.hover()
    assert "dev: 75.0% (40.9% to 92.9%)" in page.inner_text("#tip")
    assert page.locator("#classes tbody tr").first.inner_text().split() == ["shipping", "2", "0", "0", "0"]
    assert page.locator("#history li.rejected").count() > 0
    page.locator("#scores .column").last.click()
    assert "invoice=billing" in page.locator("#history .patch .plus").all_inner_texts()
    assert {"train", "gate", "proof"} <= set(page.inner_text("#spend").split())


def test_search_finds_words_in_inputs_replies_and_ids_and_filters_narrow_it(visit, file):
    page = visit(file)
    assert page.inner_text("#found") == "1 to 20 of 40 cases"
    page.click("#page-on")
    assert ids(page)[0] == "password-0"

    page.keyboard.press("/")
    page.keyboard.type("N3 Parcel")
    assert ids(page) == ["parcel-3"]
    assert page.locator("#cases td.input mark").all_inner_texts() == ["parcel", "n3"]
    page.fill("#search", '"n3 parcel" (')
    assert "No case matches" in page.inner_text("#cases")
    page.fill("#search", "refund unknown")  # Only v01's replies have the second word.
    page.select_option("#filter-split", "dev")
    assert ids(page) == ["refund-3", "refund-4"]
    page.fill("#search", "")
    page.select_option("#filter-result", "misses")
    assert ids(page) == ["parcel-3", "parcel-4"]
    page.click("#classes >> text=billing")
    assert ids(page) == ["invoice-3", "invoice-4"]


def test_a_case_opens_onto_its_trajectories_and_its_link_opens_it_again(visit, file):
    page = visit(file)
    page.click("#cases >> text=invoice-3")

    latest, first = page.locator("#case .try").nth(0), page.locator("#case .try").nth(1)
    assert latest.locator("summary").first.inner_text().split()[:2] == ["v02", "passed"]
    assert latest.locator(".turn.user .text").inner_text() == "invoice question n3"
    assert latest.locator(".turn.assistant .text").inner_text() == "billing"
    latest.get_by_text("Prompt").click()
    assert "invoice=billing" in latest.locator(".turn.system").inner_text()
    first.locator("summary").click()
    assert first.locator(".turn.assistant .text").inner_text() == "unknown"
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#case-name") == "invoice-4"

    page.wait_for_url("**#case=invoice-4")
    assert visit(file, "#case=invoice-4").inner_text("#case-name") == "invoice-4"
    page.keyboard.press("Escape")
    page.wait_for_url(file.as_uri())
    assert not page.is_visible("#case")


def test_markup_from_users_and_models_is_shown_as_text(visit, tuner, endpoint):
    pictures = [{"type": "image_url", "image_url": {"url": url}} for url in (PIXEL, f"{endpoint.url}/cat.png")]
    call = {"id": "1", "name": "find", "arguments": json.dumps({"what": "<u>"})}
    looked_up = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": MARKUP}]
    rows = [
        {"id": "<i>one", "input": MARKUP, "expected": MARKUP + "!", "class": MARKUP},
        {"id": "two", "input": "safe\u202egnp.exe \x1b[2J", "expected": "a", "class": "__proto__"},
        {"id": "three", "input": [{"role": "user", "content": pictures}, *looked_up], "expected": "a"},
    ]
    root = reports.few(tuner, endpoint, rows)
    endpoint.script = lambda body: MARKUP
    (root / "agents/main.md").write_text(MARKUP + "\n")
    tuner("snapshot", "-m", MARKUP)
    tuner("eval")
    page = visit(reports.written(tuner))

    assert page.locator("#cases td.input").all_text_contents()[:2] == [MARKUP, "safe\\u202egnp.exe \\u001b[2J"]
    assert MARKUP in page.locator("#classes th button").all_text_contents()
    page.locator("#history summary").first.click()
    assert page.text_content("#history .what") == page.text_content("#history .plus") == MARKUP
    page.fill("#search", "<img")
    page.click("#cases td.id")
    assert page.text_content("#case-name") == "<i>one"
    assert page.text_content(".turn.user .text") == page.text_content(".turn.assistant .text") == MARKUP
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)

    page.goto(f"{page.url.partition('#')[0]}#case=three")
    assert page.locator("#case img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 1
    assert page.text_content("#case pre") == 'find {"what": "<u>"}'
    assert page.text_content(".turn.tool .text") == MARKUP
    assert f"An image at {endpoint.url}/cat.png" in page.inner_text("#case")


def test_the_policy_refuses_requests_and_markup_even_from_the_pages_own_script(visit, file, endpoint):
    page = visit(file)
    post = "url => fetch(url, {method: 'POST', mode: 'no-cors', body: '{\"messages\": []}'}).then(() => 1, () => 0)"
    parse = "() => { try { document.body.innerHTML = '<b>'; } catch (error) { return error.name; } }"

    assert (page.evaluate(post, f"{endpoint.url}/chat/completions"), endpoint.calls) == (0, 0)
    assert page.evaluate(parse) == "TypeError"
    assert any("Content Security Policy" in complaint for complaint in page.complaints)
    page.complaints.clear()


def test_it_follows_the_readers_theme_and_fits_a_phone(visit, file):
    page = visit(file, color_scheme="dark", viewport={"width": 360, "height": 700})
    brightness = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])"

    assert page.evaluate(brightness) < 50
    page.locator("#history summary").first.click()
    assert page.evaluate(NO_OVERFLOW)
    page.set_viewport_size({"width": 1200, "height": 700})
    page.click("#theme")
    assert page.evaluate(brightness) > 200


def test_an_empty_project_says_what_to_do_first(visit, tuner, endpoint):
    tuner("init", "--model", "scripted", "--base-url", endpoint.url)
    assert "tuner dataset add FILE" in visit(reports.written(tuner)).inner_text("#summary")


def test_a_refresh_brings_the_training_curve_and_keeps_the_search_the_open_case_and_the_place(visit, tuner, endpoint):
    root = reports.few(tuner, endpoint, routing.cases(per_class=8))
    tuner("eval")
    live = root / ".tuner/levers/weights/live.json"
    live.parent.mkdir(parents=True)
    top = "Math.round(document.getElementById('cases').getBoundingClientRect().top)"

    def train(losses):
        live.write_text(json.dumps({"method": "grpo", "losses": losses, "rewards": [0.5] * len(losses), "total": 9}))
        write_report(project)
        page.wait_for_selector(f"text=Step {len(losses)} of 9")
        page.wait_for_load_state()

    with Project(root) as project, project.workspace.writing():
        page = visit(reports.written(tuner), viewport={"width": 1100, "height": 500})
        page.locator("#history summary").click()
        page.fill("#search", "parcel")
        page.evaluate("document.getElementById('cases').scrollIntoView()")
        before = page.evaluate(top)
        train([2.0, math.nan, 1.0])

        assert page.evaluate(top) == before
        assert page.is_visible("#history .patch")
        assert page.locator("#training figure h3").all_inner_texts() == ["Mean reward", "Loss"]
        assert "1 step not finite" in page.inner_text("#training")
        page.keyboard.type(" s3")
        assert ids(page) == ["shipping-03"]
        page.click("#cases td.id")
        train([2.0, 1.5, 1.0, 0.5])
        assert page.inner_text("#case-name") == "shipping-03"
