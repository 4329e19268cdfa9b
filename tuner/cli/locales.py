"""The C locale, where Python may take file names and arguments to be ASCII."""

import os
import sys

from tuner.core.paths import NAMES_ARE_ASCII


def restart_in_utf8() -> None:
    """Replaces the process, since the encoding is fixed at start-up. Every other locale is left as it is."""
    if NAMES_ARE_ASCII and sys.executable and "utf8" not in sys._xoptions:
        os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})
