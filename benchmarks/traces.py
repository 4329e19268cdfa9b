"""Checks the import of traces against expected values, and measures its memory on a large export.

python -m benchmarks.traces expected FOLDER    # a folder of exports with an EXPECTED.tsv
python -m benchmarks.traces scale [SPANS]      # model-written spans, as one JSON document and as JSON lines
"""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tuner.core.errors import InputError
from tuner.core.layout import Layout
from tuner.dataset.importing import import_files
from tuner.dataset.store import CaseStore


def short(text):
    return " ".join(text.split())[:60].strip()


def differences(folder, row):
    """Import one file into an empty project, and return what differs from its row of EXPECTED.tsv."""
    with tempfile.TemporaryDirectory() as root, closing(CaseStore(Layout(Path(root)))) as store:
        try:
            import_files(store, [folder / row["file"]])
        except InputError as error:
            told = [f"{row['traces']} of {row['traces']} traces", *row["tools_called"].split(",")]
            explained = not row["first_user_message"] and all(part in error.message for part in told)
            return {} if explained else {"error": error.message}
        cases = store.cases()
        again = import_files(store, [folder / row["file"]])
    found = {
        "traces": str(len(cases)),
        "first_user_message": short(cases[0].text),
        "final_reply": short(cases[-1].logged.reply),
        "tools_called": ",".join(sorted({name for case in cases for name in case.logged.tools})),
    }
    wrong = {name: value for name, value in found.items() if value != row[name]}
    if any(case.gradable for case in cases):
        wrong["expected"] = "a logged reply that no person approved became the answer"
    if again.added or again.changed:
        wrong["again"] = "a second import changed the cases"
    return wrong


def expected(folder):
    lines = [line for line in (folder / "EXPECTED.tsv").read_text().splitlines() if not line.startswith("#")]
    rows = list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))
    right = 0
    for row in rows:
        wrong = differences(folder, row)
        right += not wrong
        print("WRONG" if wrong else "ok   ", row["file"], wrong or "")
    print(f"{right} of {len(rows)} files are as expected.")
    return right == len(rows)


def spans(number):
    """Yield traces of four spans: a request, two model calls with a long system prompt, and a tool call."""
    draw = random.Random(0)
    words = ["".join(draw.choices("abcdefghilmnoprstu", k=draw.randint(2, 9))) for _ in range(5000)]

    def prose(length):
        return " ".join(draw.choices(words, k=length))

    def said(role, **part):
        return {"role": role, "parts": [part]}

    system = said("system", type="text", content=prose(400))
    for trace in range(1, number // 4 + 1):
        asked, result = said("user", type="text", content=prose(40)), prose(300)
        call = said("assistant", type="tool_call", id="c1", name="search", arguments={"query": prose(5)})
        told = said("tool", type="tool_call_response", id="c1", response=result)
        reply = said("assistant", type="text", content=prose(150))
        chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m1", "gen_ai.tool.definitions": prose(150)}
        steps = [
            {"http.route": "/chat"},
            chat | {"gen_ai.input.messages": [system, asked], "gen_ai.output.messages": [call]},
            {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search", "gen_ai.tool.call.result": result},
            chat | {"gen_ai.input.messages": [system, asked, call, told], "gen_ai.output.messages": [reply]},
        ]
        for place, attributes in enumerate(steps):
            attributes |= {f"app.field_{n}": f"value {n}" for n in range(10)}
            yield {
                "traceId": f"{trace:032x}",
                "spanId": f"{4 * trace + place:016x}",
                "parentSpanId": f"{4 * trace:016x}" if place else "",
                "startTimeUnixNano": str((1_700_000_000 + 4 * trace + place) * 10**9),
                "attributes": [
                    {"key": key, "value": {"stringValue": value if isinstance(value, str) else json.dumps(value)}}
                    for key, value in attributes.items()
                ],
            }


def scale(number):
    opening, closing_ = '{"resourceSpans": [{"scopeSpans": [{"spans": [', "]}]}]}\n"
    for name, between in (("one.json", ","), ("lines.jsonl", closing_ + opening)):
        with tempfile.TemporaryDirectory() as root:
            with (path := Path(root, name)).open("w") as file:
                for place, span in enumerate(spans(number)):
                    file.write((between if place else opening) + json.dumps(span))
                file.write(closing_)
            tuner = [sys.executable, "-m", "tuner"]
            subprocess.run([*tuner, "init", f"{root}/p", "--model", "gpt-4o"], check=True, capture_output=True)
            began = time.monotonic()
            command = [*tuner, "-C", f"{root}/p", "dataset", "add", path, "--json"]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                added = json.load(process.stdout)["added"]
                usage = os.wait4(process.pid, 0)[2]
            print(
                f"{name}: {number:,} spans in {path.stat().st_size >> 20} MB gave {added:,} cases. Peak memory "
                f"{usage.ru_maxrss >> 10} MB, {usage.ru_utime + usage.ru_stime:.0f} s of CPU, "
                f"{time.monotonic() - began:.0f} s in all."
            )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["expected", folder]:
            sys.exit(not expected(Path(folder)))
        case ["scale", *number]:
            scale(int(number[0]) if number else 100_000)
        case _:
            sys.exit(__doc__)
