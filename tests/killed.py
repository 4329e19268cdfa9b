"""Runs the command line and sends itself SIGKILL just before a chosen durable effect.

python -m tests.killed EFFECT PATTERN NTH ARGUMENTS...
"""

import os
import signal
import subprocess
import sys
import traceback
from fnmatch import fnmatch
from itertools import count
from pathlib import Path

from tuner.storage import durable

ROOT = Path(__file__).parents[1]


def run_killed(effect, pattern, nth, *arguments):
    """Whether the kill came before the command had ended."""
    command = [sys.executable, "-m", "tests.killed", effect, pattern, str(nth), *map(str, arguments)]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert ended.returncode in (0, -signal.SIGKILL), ended.stderr
    return ended.returncode != 0


def forked(action, argument, nth):
    """As `run_killed`, for `action(argument)` in a fork, and before its nth effect of any kind.

    Whether a small index is written depends on the clock, so those do not count.
    """
    if child := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (0, -signal.SIGKILL)
        return code != 0
    effects = count(1)

    def kill_when_due(effect, path):
        if not (path.name == "indexes" or path.match("indexes/*.json")) and next(effects) == nth:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        durable.hooks.append(kill_when_due)
        action(argument)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    from tuner.cli.main import main

    effect, pattern, nth, *arguments = sys.argv[1:]
    seen = []

    def kill_when_due(name, path):
        if fnmatch(name, effect) and fnmatch(path.as_posix(), pattern):
            seen.append(path)
            if len(seen) == int(nth):
                os.kill(os.getpid(), signal.SIGKILL)

    durable.hooks.append(kill_when_due)
    sys.exit(main(arguments))
