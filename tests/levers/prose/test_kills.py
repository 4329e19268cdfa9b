"""Real SIGKILLs in a run of the prose lever. With EVERY_KILL=1, at each call and each durable write, not at a few."""

import os
import shutil
import signal
from collections import Counter
from itertools import count

import pytest

from tests import analyst
from tests.analyst import draft, edit, failures, whole
from tests.killed import forked
from tuner.cli.main import main

STRIDES = {"call": 31, "write": 97}
PADDING = "\nThink it over well." * 40


def write(shown):
    """Two steps of two drafts, a draft that is sent back, and a last pass."""
    if "<refused" in shown:
        return draft(edit("", search="See invoice-1."), kind="rewrite")
    if "<misses>" not in shown:
        return draft(whole(shown.partition('main.md">')[2].partition("</place>")[0].replace(PADDING, "")))
    rules = [f"{topic}={label}" for topic, label in failures(shown)]
    causes = "".join(map(analyst.cause, list(failures(shown).values())[:1]))
    return (
        causes
        + draft(edit("\n".join(rules[:2]) + PADDING + "\nSee invoice-1."), kind="rewrite")
        + draft(edit(rules[0]))
    )


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("at", STRIDES)
def test_a_kill_at_any_point_ends_at_the_unbroken_hash_and_repeats_no_answered_call(tuner, endpoint, tmp_path, at):
    new = analyst.project(tuner, endpoint, settings="workers: 1\n", folder="new", write=write)
    unbroken = tuner("-C", shutil.copytree(new, tmp_path / "whole"), "start", "--json").json
    assert [c["role"] for c in unbroken["candidates"] if c["state"] == "kept"] == ["main", "main", "trim"]
    asked, repeated, script = Counter(analyst.shown(endpoint)), Counter(), endpoint.script

    def start(root):
        (tmp_path / "pid").write_text(str(os.getpid()))
        main(["-C", str(root), "start", "--json"])

    stride = 1 if os.environ.get("EVERY_KILL") else STRIDES[at]
    for nth in count(stride // 2 + 1, stride):
        root, calls, answered = shutil.copytree(new, tmp_path / str(nth)), count(1), Counter()

        def answer(body, nth=nth, calls=calls, answered=answered):
            if next(calls) == nth and at == "call":
                os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
            elif body["model"] == "analyst":
                answered[body["messages"][1]["content"]] += 1
            return script(body)

        endpoint.script = answer
        if not forked(start, root, nth if at == "write" else 0):
            break
        resumed = tuner("-C", root, "start", "--json").json
        assert (resumed["hash"], resumed["candidates"]) == (unbroken["hash"], unbroken["candidates"])
        # A reply is still in flight at one write, which is the one that stores it.
        repeated += answered - asked
        assert answered.keys() == asked.keys() and max(repeated.values(), default=0) <= (at == "write")
        shutil.rmtree(root)
    print(f"{(nth - 1) // stride} kills")
    assert nth > 2 * stride
