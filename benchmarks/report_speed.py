"""How quick the report is with 10,000 cases: writing it, opening it, searching it, and opening a case.

    python benchmarks/report_speed.py PATH/TO/banking77/train.csv [--cases 10000] [--versions 30] [--keep DIR]

The cases are Banking77's. The history is simulated, and no model runs: every case has a try on the first, the middle
and the last version, and 200 dev cases have one on every version and candidate. Needs Chromium and the `dev` extra.
"""

import argparse
import csv
import random
import statistics
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from dataset_scale import run
from playwright.sync_api import Page

from tuner import Case, Message, Project, Score, Trajectory
from tuner.core.messages import Usage
from tuner.core.protocols import Candidate
from tuner.core.system import System
from tuner.core.tries import Try
from tuner.evaluation.tries import TryStore
from tuner.report.page import write_report

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.browser import launched

REPEATS = 5
QUERIES = ("c", "card", "top up failed", "ticket 9876", "no such words")
# The clock stops after the frame that shows the result.
TIMED = """async (query) => {
    const began = performance.now(), search = document.getElementById("search");
    if (query === null) document.querySelector("#cases tbody tr").click();
    else (search.value = query), search.dispatchEvent(new Event("input"));
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - began;
}"""


def simulate(project: Project, system: System, cases: list[Case], skill: float, split: str | None = None) -> None:
    prompt, tries = Message(role="system", content=system.text("agents/main.md")), []
    for case in cases:
        draw = random.Random(case.id)
        passed = draw.random() + random.Random(system.hash + case.id).gauss(0, 0.1) < skill
        examples = [
            message
            for other in draw.sample(cases, min(4, len(cases)))
            for message in (*other.messages, Message(role="assistant", content=other.class_))
        ]
        reply = case.class_ if passed else draw.choice(cases).class_
        messages = [prompt, *examples, *case.messages, Message(role="assistant", content=reply)]
        named = {"case": case.id, "rev": 1, "key": case.key, "system": system.hash, "graders": "exact", "draw": "0"}
        score = Score(value=passed, feedback="Correct." if passed else f"Expected {case.class_}, got {reply}.")
        trajectory = Trajectory(messages=messages, start=1 + len(examples))
        tries.append(Try(**named, trajectory=trajectory, score=score, passed=passed, usage=Usage(input_tokens=300)))
    store = TryStore(project.workspace.database)
    with project.workspace.database.transaction():
        for result in tries:
            store.put(f"{system.hash}{result.case}", "eval", result)
    project.workspace.evidence().add_outcomes(tries, split)


def build(source: Path, folder: Path, size: int, versions: int) -> None:
    with source.open(newline="", encoding="utf-8") as file:
        rows = enumerate(islice(cycle(list(csv.reader(file))[1:]), size))
    with Project.init(folder, model="none", base_url="http://127.0.0.1:1/v1") as project:
        project.dataset.add(
            Case(id=f"q-{n:05}", input=f"{text} (ticket {n})", expected=label, class_=label)
            for n, (text, label) in rows
        )
        cases, store, draw = project.dataset.cases(), project.workspace.versions, random.Random(0)
        dev, tests = project.dataset.cases("dev"), project.dataset.cases("test")
        dev, number = draw.sample(dev, min(200, len(dev))), 0
        for step in range(versions):
            head, skill = store.history.head, 0.3 + 0.6 * (step / versions) ** 0.6
            system = store.system(head.hash)
            simulate(project, system, dev, skill, "dev")
            if step in (0, versions // 2, versions - 1):
                simulate(project, system, [case for case in cases if case.split != "test"], skill)
                simulate(project, system, tests, skill, "test")
            for state in [*["rejected"] * draw.randrange(3), "kept"] * (step < versions - 1):
                number, case = number + 1, draw.choice(cases)
                rule = f"{system.text('agents/main.md')}A message like {case.text!r} is {case.class_}.\n"
                child = system.changed({"agents/main.md": rule.encode()})
                child.objects.put(child.manifest)
                made = {"lever": "prose", "parent": head.hash, "hash": child.hash, "summary": f"a rule: {case.class_}"}
                project.workspace.evidence().add("candidate", Candidate(number=number, state=state, **made).compact())
                if state == "kept":
                    store.keep(head, child, lever="prose", candidate=f"c{number}", message=made["summary"])
                else:
                    simulate(project, child, dev, skill - 0.05)


def refresh(folder: Path) -> float:
    with Project(folder) as project:
        write_report(project)
        began = time.process_time()
        write_report(project)
        return time.process_time() - began


def read(page: Page, file: Path) -> dict[str, float]:
    page.goto(file.as_uri())
    times = {"open the page": page.evaluate("performance.now()")}
    times |= {f"search {query!r}": page.evaluate(TIMED, query) for query in QUERIES}
    page.evaluate(TIMED, "")
    return times | {"open a case": page.evaluate(TIMED, None)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--versions", type=int, default=30)
    parser.add_argument("--keep", type=Path, help="Build the project here, or use the one that is here.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch, "project")).resolve()
        if not folder.exists():
            build(options.data, folder, options.cases, options.versions)
        file, costs = folder / ".tuner" / "report.html", [run(folder, "report") for _ in range(REPEATS)]
        wall, cpu, megabytes = map(statistics.median, zip(*costs, strict=True))
        print(f"Medians of {REPEATS}. The file has {file.stat().st_size / 1e6:.1f} MB.")
        print(f"{'tuner report':<24}{wall:7.2f} s wall, {cpu:.2f} s CPU, {megabytes:.0f} MB")
        print(f"{'a refresh during a run':<24}{refresh(folder):7.2f} s CPU")
        with launched() as browser:
            readings = []
            for _ in range(REPEATS):
                with browser.new_page() as page:
                    readings.append(read(page, file))
        for name in readings[0]:
            print(f"{name:<24}{statistics.median(reading[name] for reading in readings):7.0f} ms")


if __name__ == "__main__":
    main()
