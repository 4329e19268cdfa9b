"""Measures the audit's interval, on people's ratings and on simulated graders.

    python -m benchmarks.audit FOLDER     # FOLDER holds EVOUNA's TQ.json
    python -m benchmarks.audit --simulate

EVOUNA (Wang et al., 2023, Apache-2.0) has five systems' answers to TriviaQA questions, each marked by people. A
scripted endpoint replays them into a real project, whose grader is `contains`. Every pair is audited through the
command line and a sheet once. The repeated draws then use that audit's own scores, sampler and estimator.
"""

import argparse
import csv
import io
import json
import math
import tempfile
from contextlib import closing, redirect_stderr, redirect_stdout
from itertools import combinations
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from tests.endpoint import Endpoint
from tuner import Project
from tuner.cli.main import main as command_line
from tuner.evaluation.audit import Population, Span, estimate, level, sampling_order, shuffled
from tuner.evaluation.statistics import paired_interval, z_score
from tuner.project.audit.draws import read_draws

SYSTEMS = ("fid", "gpt35", "chatgpt", "gpt4", "newbing")
PADDED = {"gpt4 padded": "gpt4"}
RATINGS = 200
GRADERS = {
    "good": {(1, 1): 0.08, (1, 0): 0.03, (-1, -1): 0.06, (-1, 0): 0.03, (0, 1): 0.02, (0, -1): 0.02},
    "perfect": {(1, 1): 0.15, (-1, -1): 0.1},
    "blind to losses": {(1, 1): 0.1, (0, -1): 0.1},
    "rarely backwards": {(1, 1): 0.5, (1, -1): 0.03},
    "backwards": {(1, -1): 0.2, (-1, 1): 0.2},
    "fooled": {(1, 0): 0.15, (1, -1): 0.02, (1, 1): 0.05, (0, -1): 0.05, (0, 1): 0.02},
    "blind": {(0, 1): 0.03, (0, -1): 0.03},
}
"""The share of cases with each gain by the grader and by people. In the rest, both see no change."""


class Simulated(NamedTuple):
    covered: float
    too_high: float
    """The share of intervals that lie above the true gain, which is how a false `better` comes about."""


def simulate(kinds, cases, size, copies, draws, looks=1):
    """Audit fresh test sets, with `copies` of each case. Each further look rates `size` more cases."""
    random, gains = np.random.default_rng(0), np.array([*kinds, (0, 0)])
    shares = [*kinds.values(), 1 - sum(kinds.values())]
    truth, above, below = gains[:, 1] @ shares, 0, 0
    for seed in range(draws):
        predicted, judged = gains[np.repeat(random.choice(len(gains), cases // copies, p=shares), copies)].T
        population = Population(np.arange(cases) // copies, predicted, {})
        order = sampling_order(dict(enumerate(predicted.tolist())), str(seed))
        rated = [(place, Span(judged[place], judged[place])) for place in order[: size * looks]]
        found = [estimate(population, dict(rated[: size * k]), level(k)) for k in range(1, looks + 1)]
        above += any(each.low > truth for each in found)
        below += any(each.high < truth for each in found)
    return Simulated(1 - (above + below) / draws, above / draws)


def print_simulations(draws):
    designs = [(400, 10, 1, 1), (400, 30, 1, 1), (1000, 100, 1, 1), (60, 55, 1, 1), (400, 60, 20, 1), (600, 100, 1, 5)]
    print("covered (too high), by test cases/rated cases/copies/looks")
    print(f"{'grader':18}", *(f"{'/'.join(map(str, design)):>14}" for design in designs))
    for name, kinds in GRADERS.items():
        found = [simulate(kinds, cases, size, copies, draws, looks) for cases, size, copies, looks in designs]
        print(f"{name:18}", *(f"{each.covered:7.1%} ({each.too_high:.1%})" for each in found), flush=True)


def read_questions(folder):
    """Return the proper questions. A padded answer lists the right one beside another, and stays wrong to people."""
    rows = [row for row in json.loads((folder / "TQ.json").read_text(encoding="utf-8")) if not row["improper"]]
    for row in rows:
        for padded, system in PADDED.items():
            answer, right = row[f"answer_{system}"], row[f"judge_{system}"]
            extra = "" if right else f" Some say {row['golden_answer'].split('/')[0]}, but that is not so."
            row[f"answer_{padded}"], row[f"judge_{padded}"] = f"{answer}{extra or ' That is my answer.'}", right
    return {f"q{number}": row for number, row in enumerate(rows)}


def tuner(root, *arguments):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = command_line(["-C", str(root), *map(str, arguments), "--json"])
    assert code == 0, out.getvalue() + err.getvalue()
    return json.loads(out.getvalue())


def make_project(root, endpoint, questions):
    """Make a project with one tagged version for each system."""
    by_text = {row["question"].strip(): row for row in questions.values()}
    endpoint.script = lambda body: str(
        by_text[body["messages"][-1]["content"].strip()][f"answer_{body['messages'][0]['content'].strip()}"]
    )
    tuner(root, "init", root, "--model", "replay", "--base-url", endpoint.url)
    (root / "tuner.yaml").write_text("graders: [{type: contains, any: true}]\n")
    cases = (
        {"id": id, "input": row["question"], "expected": row["golden_answer"].split("/"), "split": "test"}
        for id, row in questions.items()
    )
    (root / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    tuner(root, "dataset", "add", root / "cases.jsonl")
    for system in (*SYSTEMS, *PADDED):
        (root / "agents/main.md").write_text(system)
        tuner(root, "tag", system.replace(" ", "-"))


def audit_by_sheet(root, questions, a, b):
    """Audit a pair as a user would, in a sheet that comes back sorted, with semicolons and only three columns."""
    names, sheet = [name.replace(" ", "-") for name in (a, b)], root / f"{a} {b}.csv"
    tuner(root, "audit", *names, "--size", RATINGS, "--out", sheet)
    labels = {
        (bare(row["question"]), bare(row[f"answer_{system}"])): row[f"judge_{system}"]
        for row in questions.values()
        for system in (a, b)
    }
    with sheet.open(newline="", encoding="utf-8-sig") as file:
        rows = sorted((row["input"], row["reply"]) for row in csv.DictReader(file))
    with sheet.open("w", newline="", encoding="utf-8-sig") as file:
        filled = [(*row, "yes" if labels[tuple(map(bare, row))] else "no") for row in rows]
        csv.writer(file, delimiter=";").writerows([("input", "reply", "verdict"), *filled])
    return tuner(root, "audit", *names, "--ratings", sheet)


def bare(text):
    return " ".join(str(text).split()).lstrip("'")


def repeat_audit(draw, gains, draws):
    """Yield, for each draw, the intervals of the audit and of three ways to use as many ratings without the grader."""
    places = {id: place for place, id in enumerate(draw.cases)}
    units, predicted = zip(*((case.unit, case.gain) for case in draw.cases.values()), strict=True)
    settled = {places[id]: Span(0, 0) for id in draw.same}
    differing, size = {id: case.gain for id, case in draw.cases.items() if places[id] not in settled}, RATINGS // 2

    def interval(predicted, order):
        sample = {places[id]: Span(gains[id], gains[id]) for id in order[:size]}
        return estimate(Population(units, predicted, settled), sample, level(1))[1:]

    for seed in map(str, range(draws)):
        uniform = shuffled(places, seed)
        plain = [gains[id] for id in uniform[:size]]
        spread = z_score(0.025) * stdev(plain) / math.sqrt(size)
        yield (
            interval(predicted, sampling_order(differing, seed)),
            interval([0] * len(units), [id for id in uniform if id in differing]),
            paired_interval([[gain] for gain in plain]),
            (fmean(plain) - spread, fmean(plain) + spread),
        )


def print_ratings(folder, draws):
    questions = read_questions(folder)
    print(f"{draws:,} draws of {RATINGS} ratings, on {len(questions):,} questions. Each method: covered, mean width.")
    methods = ("audit", "no grader", "Bonett-Price", "Wald")
    print(f"{'pair':22} people grader", *(f"{name:>12}" for name in methods), " better  by sheet")
    with tempfile.TemporaryDirectory() as name, closing(Endpoint()) as endpoint:
        make_project(root := Path(name), endpoint, questions)
        for a, b in [*combinations(SYSTEMS, 2), *((system, padded) for padded, system in PADDED.items())]:
            once = audit_by_sheet(root, questions, a, b)
            with Project(root) as project:
                draw = read_draws(project.workspace.evidence(), once["id"])[-1]
            gains = {id: questions[id][f"judge_{b}"] - questions[id][f"judge_{a}"] for id in draw.cases}
            truth, ends = fmean(gains.values()), np.array(list(repeat_audit(draw, gains, draws)))
            covered, widths = ((ends[..., 0] <= truth) & (truth <= ends[..., 1])).mean(0), np.diff(ends).mean(0)
            print(
                f"{a + ' → ' + b:22} {truth * 100:+6.1f} {once['grader_gain'] * 100:+6.1f}",
                *(f"{share:7.1%} {width * 100:4.1f}" for share, (width,) in zip(covered, widths, strict=True)),
                f"{(ends[:, 0, 0] > 0).mean():7.1%}  {once['low'] * 100:+.1f} to {once['high'] * 100:+.1f}",
                f"at {once['confidence']:.1%}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("folder", type=Path, nargs="?")
    source.add_argument("--simulate", action="store_true")
    parser.add_argument("--draws", type=int, default=1000)
    given = parser.parse_args()
    if given.simulate:
        print_simulations(given.draws)
    else:
        print_ratings(given.folder, given.draws)
