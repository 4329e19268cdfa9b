"""The report as its reader meets it, in headless Chromium."""

import json
import math
import shutil
from pathlib import Path

import pytest

from tests import reports, routing
from tests.endpoint import Endpoint
from tuner import Project
from tuner.cli.main import main
from tuner.core.layout import Layout
from tuner.loop.watch.health import Attempt, write_attempt
from tuner.report.page import write_report

MARKUP = '</script><!--<script>alert(1)</script><img src="x.png" onerror="alert(2)"><b>$data</b>&amp;'
PIXEL = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
NO_OVERFLOW = "document.documentElement.scrollWidth <= innerWidth"
CUT_FILTERS = """() => [...document.querySelectorAll(".filters select")].filter((select) => {
    const given = select.offsetWidth;
    select.style.flex = "none";
    return select.offsetWidth > given;
}).map((select) => select.id)"""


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
    assert page.locator("#spend .stage").all_inner_texts().count("Writing and trying prompt drafts") == 1
    assert "by luck alone is under 0.01%. A proof needs 2.5% or less." in page.inner_text("#summary")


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
    assert ids(page) == []
    page.click("text=Also show 2 cases")
    assert ids(page) == ["refund-3", "refund-4"]
    assert page.locator("#cases .match").all_inner_texts() == ["reply of v01: unknown"] * 2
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


def test_a_link_shows_its_search_and_back_closes_the_open_case(visit, file):
    page = visit(file, "#q=question", viewport={"width": 1100, "height": 500})
    assert page.locator("#cases td.id").first.bounding_box()["y"] < 400
    page.click("#page-on")
    page.click("#cases td.id")
    page.keyboard.press("ArrowRight")
    page.go_back()

    assert (page.is_visible("#case"), ids(page)[0]) == (False, "password-0")
    page.go_forward()
    assert page.inner_text("#case-name") == "password-1"
    page.click("#case-close")
    page.wait_for_url("**#q=question")
    page.go_back()
    assert page.url == "about:blank"


def test_after_two_runs_and_a_restore_it_goes_first_to_last_and_explains_each_step(visit, tuner, endpoint):
    reports.tuned_twice(tuner, endpoint)
    tuner("restore", "v01")
    page = visit(reports.written(tuner))

    assert page.inner_text(".headline") == "0.0% → 100.0%"
    assert page.locator(".verdict .badge").all_inner_texts() == ["First to last", "Proven better", "Proven better"]
    assert "v04, which is the same as v01, is in place now" in page.inner_text("#summary")
    assert "Passes on v04" not in page.inner_text("#filter-result")
    added, removed = (page.locator(f"#compare .{kind}").all_inner_texts for kind in ("plus", "minus"))
    assert added() == ["invoice=billing", "password=account", "parcel=shipping", "refund=returns"]
    page.select_option("#compare-from", "v03")
    page.select_option("#compare-to", "v02")
    assert (added(), removed()) == ([], ["parcel=shipping", "refund=returns"])

    page.click("#history summary:has-text('was c3')")
    assert "No rule covers parcel." in page.inner_text("#history .why-box")
    page.click("#history li.rejected summary")
    page.click("#history li.rejected dt:text('Lost in train') + dd button")
    assert page.inner_text("#case .try summary").split()[:2] == ["c4", "missed"]
    assert page.inner_text("#case .turn.assistant .text") == "returns"


def test_a_gain_is_not_green_above_a_run_that_failed(visit, root, tuner, tmp_path):
    shutil.copytree(root, tmp_path, dirs_exist_ok=True)
    write_attempt(Layout(tmp_path), Attempt(ending="error", message="The endpoint answered 401."))
    page = visit(reports.written(tuner))

    assert "The endpoint answered 401." in page.inner_text("#status")
    assert "Proven better" in page.inner_text(".verdict")
    assert page.locator(".verdict .good").count() == 0


def test_markup_from_users_and_models_is_shown_as_text(visit, tuner, endpoint):
    pictures = [{"type": "image_url", "image_url": {"url": url}} for url in (PIXEL, f"{endpoint.url}/cat.png")]
    call = {"id": "1", "name": "find", "arguments": json.dumps({"what": "<u>"})}
    looked_up = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": MARKUP}]
    reply = f"**Bold** [link](javascript:alert(3)) ![cat]({endpoint.url}/cat.png)\n\n- {MARKUP}"
    logged = {"messages": [{"role": "assistant", "content": reply}], "feedback": [{"name": "stars", "value": 2}]}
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
    with (root / "dataset/cases.jsonl").open("a") as cases:
        cases.write(json.dumps({"id": "four", "input": "from a trace", "logged": logged}) + "\n")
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

    page.goto(f"{page.url.partition('#')[0]}#case=four")
    assert (page.text_content(".markdown strong"), page.text_content(".markdown li")) == ("Bold", MARKUP)
    assert page.locator("#case :is(a, img)").count() == 0
    assert all(words in page.inner_text("#case") for words in ("needs review", "stars: 2"))
    page.click("text=Show as written")
    assert page.inner_text(".turn.assistant .text") == reply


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
    assert page.evaluate(CUT_FILTERS) == []
    page.set_viewport_size({"width": 1200, "height": 700})
    page.evaluate("scrollTo(0, 600)")
    page.click("#theme")
    assert page.evaluate(brightness) > 200
    assert page.evaluate("scrollY") == 600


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
        page.evaluate("() => { for (const _ of [1, 2]) { byId('pause').focus(); byId('pause').click(); } }")
        page.evaluate("byId('search').focus({preventScroll: true})")
        assert page.evaluate(top) == before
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
