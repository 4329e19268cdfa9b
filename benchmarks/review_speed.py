"""How quick the review page is with 10,000 cases: opening it, going to the next case, saving, and searching.

    python benchmarks/review_speed.py PATH/TO/banking77/train.csv [--cases 10000]

The inputs are Banking77's. Half of the cases have their label, and half are made into traces whose logged reply is
that label, so that a pass also changes the case. No model runs. Needs Chromium and the `dev` extra.
"""

import argparse
import csv
import statistics
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from playwright.sync_api import Page

from tuner import Case, Message, Project
from tuner.core.case import Logged
from tuner.report.app import ReviewApp

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.browser import launched

# The clock stops after the frame that shows another case.
NEXT = """async (key) => {
    const name = () => document.getElementById("case-name").textContent;
    const [began, before] = [performance.now(), name()];
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
    do await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    while ((name() === before || !document.getElementById("pass")) && performance.now() - began < 10000);
    return performance.now() - began;
}"""


def build(project: Project, source: Path, size: int) -> None:
    with source.open(newline="", encoding="utf-8") as file:
        rows = enumerate(islice(cycle(list(csv.reader(file))[1:]), size))
    cases = []
    for n, (text, label) in rows:
        logged = None if n % 2 else Logged(messages=[Message(role="assistant", content=label)])
        cases.append(Case(id=f"q-{n:05}", input=f"{text} ({n})", expected=None if logged else label, logged=logged))
    project.dataset.add(cases)


def until(page: Page, selector: str, began: float) -> float:
    page.wait_for_function("(selector) => document.querySelector(selector)", arg=selector, polling=5)
    return (time.perf_counter() - began) * 1000


def measure(page: Page, url: str) -> dict[str, list[float]]:
    began = time.perf_counter()
    page.goto(url)
    times = {"open the page": [until(page, "#case-name", began)]}
    began = time.perf_counter()
    page.fill("#search", "top up")
    times["search"] = [until(page, "#case-name", began)]
    page.fill("#search", "")
    page.keyboard.press("Enter")
    page.select_option("#show", "trace")
    page.wait_for_selector("#pass")
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
    times["next case, skipping"] = [page.evaluate(NEXT, "j") for _ in range(100)]
    metrics = {metric["name"]: metric["value"] for metric in devtools.send("Performance.getMetrics")["metrics"]}
    times["  the page's mean CPU time for it"] = [metrics["TaskDuration"] * 1000 / 100]
    for name, keys in (("save a fail", "f\n"), ("save a pass that changes the case", "p")):
        for _ in range(5):
            began = time.perf_counter()
            page.keyboard.type(keys)
            times.setdefault(name, []).append(until(page, "#saving .good", began))
    return times | {"next case, after a pass": [page.evaluate(NEXT, "p") for _ in range(20)]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", type=int, default=10_000)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Project.init(folder, model="none", base_url="http://127.0.0.1:1/v1") as project,
    ):
        build(project, options.data, options.cases)
        with ReviewApp(project, port=0, rater="benchmark") as app, launched() as browser:
            times = measure(browser.new_page(bypass_csp=True), app.url)
    for name, each in times.items():
        print(f"{name:<36}{statistics.median(each):7.0f} ms median, {max(each):7.0f} ms at most, of {len(each)}")


if __name__ == "__main__":
    main()
