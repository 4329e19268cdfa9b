"""Compare tuner with gepa and with a single rewrite. All get the same agent, cases, feedback and analyst.

    python -m benchmarks.analyst run routing gepa-24 --data DATA --analyst-url URL --analyst-model NAME --out OUT
    python -m benchmarks.analyst run routing tuner --data DATA --analyst-url URL --analyst-model NAME --out OUT
    python -m benchmarks.analyst table --out OUT

DATA holds banking77/train.csv and banking77/test.csv (github.com/PolyAI-LDN/task-specific-datasets), and
facility/dataset.json (github.com/meta-llama/prompt-ops). The analyst is any OpenAI-compatible endpoint, with its key
in ANALYST_API_KEY. The agents run on this machine, and need torch and transformers.

An agent call is one run of a case. Test scores are taken outside the tools, and steer none of them.

    task        train, dev and test cases                  agent
    routing     160, 80, 800 of 20 related intents         all-MiniLM-L6-v2: the label of the prompt's nearest clause
    30 cases    20, 10, 200 of 5 intents                   SmolLM2-360M-Instruct, held to the labels
    facility    66, 66, 68 emails, scored by JSON field    the same encoder, with two prompts

For docs/benchmarks.md, the analyst was a strong model that answered through files. Each tool and run had its own
context, which saw only that run's requests; tuner's facility run had a second one for its last two steps. Tokens are
characters divided by four. gepa ran with minibatches of 3 and 24, and the page shows the better run. The others scored
77.0%, 62.5% and 70.7%. tuner ran with `levers: [prose]` and its defaults. All runs have seed 0. tuner was developed on
other seeds, except for the longer `patience`, which was added after the first steps of these runs.
"""

import argparse
import os
from pathlib import Path

from benchmarks.analyst import table, with_gepa, with_rewrite
from benchmarks.analyst.agents import Agent, Store
from benchmarks.analyst.run import Run
from benchmarks.analyst.tasks import TASKS


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="run one tool on one task, in place of any earlier such run")
    run.add_argument("task", choices=TASKS)
    run.add_argument("tool", choices=["tuner", "gepa-3", "gepa-24", "rewrite"])
    run.add_argument("--data", type=Path, required=True)
    run.add_argument("--analyst-url", required=True, help="such as http://localhost:8000/v1")
    run.add_argument("--analyst-model", required=True)
    run.add_argument("--seed", type=int, default=0, help="draws the intents and the splits, and seeds the tool")
    run.add_argument("--all-levers", action="store_true", help="let tuner use its default levers, not only prose")
    run.add_argument("--port", type=int, help="where tuner reaches the models; by default it follows from the run")
    run.add_argument("--gepa", type=Path, help="the folder that gepa is installed into; by default OUT/gepa")
    for command in (run, commands.add_parser("table", help="print the results")):
        command.add_argument("--out", type=Path, required=True)
    return parser.parse_args()


def main() -> None:
    options = parse()
    if options.command == "table":
        table.show(options.out)
        return
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    try:
        task = TASKS[options.task](options.data, options.seed)
    except FileNotFoundError as error:
        raise SystemExit(f"{error.filename} is missing. --help says what --data must hold.") from None
    options.out.mkdir(parents=True, exist_ok=True)
    tool = "tuner-all-levers" if options.tool == "tuner" and options.all_levers else options.tool
    agent = Agent(task, Store(options.out / "agent.db"))
    run = Run(agent, tool, options.seed, options.analyst_url, options.analyst_model, options.out)
    if options.tool == "tuner":
        from benchmarks.analyst import with_tuner

        with_tuner.tune(run, options.all_levers, options.port)
    elif options.tool == "rewrite":
        with_rewrite.tune(run)
    else:
        with_gepa.tune(run, int(options.tool.removeprefix("gepa-")), options.gepa or options.out / "gepa")
    run.save(finished=True)
    print(f"Wrote {run.path}.")


if __name__ == "__main__":
    main()
