"""Runs the command line and sends itself SIGKILL just before a chosen durable effect.

python -m tests.killed EFFECT PATTERN NTH ARGUMENTS...
"""

import os
import signal
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run_killed(effect, pattern, nth, *arguments):
    """Whether the kill came before the command had ended."""
    command = [sys.executable, "-m", "tests.killed", effect, pattern, str(nth), *map(str, arguments)]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert ended.returncode in (0, -signal.SIGKILL), ended.stderr
    return ended.returncode != 0


if __name__ == "__main__":
    from tuner.cli.main import main
    from tuner.storage import durable

    effect, pattern, nth, *arguments = sys.argv[1:]
    seen = []

    def kill_when_due(name, path):
        if fnmatch(name, effect) and fnmatch(path.as_posix(), pattern):
            seen.append(path)
            if len(seen) == int(nth):
                os.kill(os.getpid(), signal.SIGKILL)

    durable.hooks.append(kill_when_due)
    sys.exit(main(arguments))
