"""The plainest baseline: one analyst call that sees 50 train cases. Its answer is kept, whatever it scores."""

import json
import re

from benchmarks.analyst.run import Run

REQUEST = """\
A system answers messages with the prompts below. After them come some messages, with its replies and the right answers.
Rewrite the prompts so that it answers new messages rightly as often as possible.

{prompts}

{cases}

Reply with each new prompt in full, inside the same <prompt name="..."> tags."""


def tune(run: Run) -> None:
    start, cases = run.task.prompts, []
    run.keep(start)
    for case in run.task.train[:50]:
        right = case["expected"] if isinstance(case["expected"], str) else json.dumps(case["expected"])
        cases.append(f"Message: {case['input']}\nReply: {run.answer(start, case)}\nRight answer: {right}")
    prompts = "\n\n".join(f'<prompt name="{name}">\n{text}\n</prompt>' for name, text in start.items())
    reply = run.ask(REQUEST.format(prompts=prompts, cases="\n\n".join(cases)))
    written = dict(re.findall(r'<prompt name="(\w+)">(.*?)</prompt>', reply, re.DOTALL))
    if not written.keys() & start.keys():
        raise SystemExit(f"The analyst's reply holds no prompt: {reply[:200]!r}")
    run.keep({name: written.get(name, text) for name, text in start.items()})
