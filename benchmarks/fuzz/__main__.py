"""Fuzzes one target, and keeps the shortest input of each distinct finding.

pip install atheris
python -m benchmarks.fuzz readers --seconds 600
python -m benchmarks.fuzz readers --replay        # the findings again, with their tracebacks

A finding is a broken invariant, an exception that is not the parser's own, or an input that takes over two seconds
of CPU. The exit code is 1 if there is any. A later run goes on from the corpus in --out.
"""

import argparse
import importlib
import json
import os
import random
import re
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

TARGETS = ("readers", "hunks", "verdicts")
PATIENCE = 2.0
VALUES = (
    "null",
    "true",
    "0",
    "-1",
    "1.0",
    "1e3",
    '""',
    '" "',
    '"a"',
    '"**a"',
    "[]",
    "{}",
    "[null]",
    '["a"]',
    "[[]]",
    "[{}]",
)
KEY = re.compile(r'("?\w+"?): ')


class TooSlow(BaseException):
    """Not an Exception, so that no parser takes it for a fault in its input."""


def attempt(target, data):
    def give_up(*_):
        raise TooSlow

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
    try:
        target.check(data)
    except (Exception, TooSlow) as error:
        return error
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return None


def name_of(error):
    """Findings are the same if the same exception leaves the same line of tuner or of the target."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if {"tuner", "fuzz"} & set(Path(f.filename).parts) and f.filename != __file__]
    return f"{type(error).__name__}-{Path(own[-1].filename).stem}-{own[-1].lineno}"


class Session:
    def __init__(self, target, folder, seconds):
        self.target, self.folder, self.seconds = target, folder, seconds
        self.executions, self.hits, self.shortest = 0, Counter(), {}
        self.began, self.cpu = time.monotonic(), time.process_time()

    def __call__(self, data):
        self.executions += 1
        if error := attempt(self.target, data):
            self.hits[name := name_of(error)] += 1
            if len(data) < self.shortest.get(name, sys.maxsize):
                self.shortest[name] = len(data)
                (self.folder / "findings" / name).write_bytes(data)
        if time.monotonic() - self.began >= self.seconds:
            self.finish()

    def finish(self):
        """libFuzzer never returns to its caller, so the process ends here."""
        summary = {
            "seconds": round(time.monotonic() - self.began),
            "cpu_seconds": round(time.process_time() - self.cpu),
            "executions": self.executions,
            "corpus": len(list((self.folder / "corpus").iterdir())),
            "findings": dict(self.hits),
        }
        print(json.dumps(summary, indent=2), flush=True)
        os._exit(bool(self.hits))


def reshaped(data, chance):
    """With one JSON value, or one key, swapped for another. Changed bytes mostly just break the syntax."""
    text, values = data.decode("latin-1"), []
    for key in (keys := list(KEY.finditer(text))):
        try:
            values.append((key.end(), json.JSONDecoder().raw_decode(text, key.end())[1]))
        except (ValueError, RecursionError):
            values.append((key.end(), re.compile(r"[^,}\n]*").match(text, key.end()).end()))
    if not keys:
        return None
    if chance.random() < 0.2:
        (start, end), new = chance.choice(keys).span(1), chance.choice(keys)[1]
    else:
        (start, end), other = chance.choice(values), text[slice(*chance.choice(values))]
        new = chance.choice([*VALUES, other, other, f"[{text[start:end]}]"])
    return (text[:start] + new + text[end:]).encode("latin-1")


def fuzz(name, folder, seconds, seed):
    import atheris

    def mutate(data, most, seed):
        chance = random.Random(seed)
        return ((chance.random() < 0.4 and reshaped(data, chance)) or atheris.Mutate(data, most))[:most]

    with atheris.instrument_imports(include=["tuner"]):
        target = importlib.import_module(f"benchmarks.fuzz.{name}")
    for number, data in enumerate(target.SEEDS):
        (folder / "corpus" / f"seed-{number}").write_bytes(data)
    words = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in target.WORDS)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in words))
    flags = [f"-dict={folder}/words", f"-artifact_prefix={folder}/findings/", f"-seed={seed}", "-max_len=6000"]
    atheris.Setup(
        [sys.argv[0], str(folder / "corpus"), *flags], Session(target, folder, seconds), custom_mutator=mutate
    )
    atheris.Fuzz()


def replay(name, folder):
    target, left = importlib.import_module(f"benchmarks.fuzz.{name}"), 0
    for file in sorted((folder / "findings").iterdir()):
        if error := attempt(target, data := file.read_bytes()):
            left += 1
            print(f"{file.name}: {data[:600]!r}", "".join(traceback.format_exception(error, limit=-2)), sep="\n")
    print(f"{left} findings still stand.")
    return bool(left)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path(tempfile.gettempdir(), "tuner-fuzz"))
    parser.add_argument("--replay", action="store_true")
    options = parser.parse_args()
    folder = options.out.resolve() / options.target
    for part in ("corpus", "findings", "scratch"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    tempfile.tempdir = str(folder / "scratch")
    if options.replay:
        return replay(options.target, folder)
    return fuzz(options.target, folder, options.seconds, options.seed)


if __name__ == "__main__":
    sys.exit(main())
