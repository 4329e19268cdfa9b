"""Chooses the libraries that `init --app` lists under `app.preload`."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from tuner.agent.app.addresses import code_files
from tuner.agent.app.hosts import AppProcesses
from tuner.core.config.programs import App
from tuner.core.errors import InputError
from tuner.core.text import decode

# Each takes about a second to import, starts no thread, and reads its address only when a client is made.
_IMPORT = re.compile(r"^(?:import|from) +(anthropic|openai)\b", re.MULTILINE)
# `openai` before 1.0 has no `_client.py`. It reads its address on import, so preloading it would bypass the proxy.
_INSTALLED = """
import importlib.util, os, sys
for name in sys.argv[1:]:
    spec = importlib.util.find_spec(name)
    if spec and spec.origin and os.path.isfile(os.path.join(os.path.dirname(spec.origin), "_client.py")):
        print(name)
"""


def sdks_to_preload(root: Path, app: App) -> list[str]:
    """Return the providers' SDKs that the application's files import, and that its Python has installed."""
    files = [Path(path) for path in code_files(root) if path.endswith(".py")]
    imported = {name for file in files for name in _IMPORT.findall(decode((root / file).read_bytes()))}
    # A preloaded library would hide the application's own module of that name.
    names = sorted(imported - {part for file in files for part in file.with_suffix("").parts})
    if names and app.runs_python:
        # If its Python can't start, running the application says why.
        with suppress(InputError, OSError):
            asked = [AppProcesses(root).argv(app)[0], "-c", _INSTALLED, *names]
            found = subprocess.run(asked, cwd=root, env=os.environ, input=b"", capture_output=True, check=False)
            return [name for name in names if name.encode() in found.stdout.split()]
    return []
