import sys

# `python -m` puts the current folder first, where a project's `json.py` or `click.py` would stand in for the library.
if not sys.flags.safe_path:
    del sys.path[0]

from tuner.cli.main import main

sys.exit(main())
