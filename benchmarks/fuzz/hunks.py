"""Search-and-replace hunks and unified diffs. An input is an edit and a file, or two files, with a NUL between."""

import difflib
from contextlib import suppress
from pathlib import PurePosixPath, PureWindowsPath

from tuner.core.errors import InputError
from tuner.core.hunks import FORMAT, Hunk, HunkError, apply_hunks, parse_hunks
from tuner.core.patches import parse_patch

SEEDS = [
    text.encode()
    for text in (
        f"{FORMAT}\0lines that are in the file now, exactly once\n",
        f"Like so:\n**File:** `./a/b.md`:\n```\n{Hunk('', 'b', 'c')}\n```\n{Hunk('c.py', '', 'new')}\0a\nb  \nc",
        str(Hunk("a.rst", "T\n=====", "U\n========")) + "\0T\n=====\n",
        "diff --git a/x b/x\n--- a/x\t2020\n+++ b/x\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n@@ -4,0 +5 @@\n+e\n\0a\nb\n\nd\n",
        '--- /dev/null\n+++ "b/\\303\\251"\n@@ -0,0 +1 @@\n+a\n\\ No newline at end of file\n\0',
        "a\nb\n\n-- c\nd\0a\n++ b\n\nd\n",
    )
]
WORDS = [
    *("<<<<<<< SEARCH\n", "=======\n", ">>>>>>> REPLACE\n", "```\n", "File: ", "../", "C:", "\\", "/dev/null", '"'),
    *("--- ", "+++ ", "@@ -1 +1 @@\n", "\\ No newline\n", "\r\n", " \n", "\ufeff", "\u2028", "\\x", "9" * 40),
]


def check(data):
    first, _, second = data.decode(errors="replace").partition("\0")
    with suppress(HunkError):
        _check_hunks(first, second.replace("\r", ""))
    with suppress(InputError):
        for patch in parse_patch(first):
            patch.apply(second)
    for context in (0, 3):
        patches = parse_patch(_diff(first, second, context))
        old, new = first.removeprefix("\ufeff"), second.removeprefix("\ufeff")  # As tuner reads a file.
        assert (patches[0].apply(old) if patches else old) == new, "a diff does not give its second text"


def _check_hunks(reply, text):
    hunks = parse_hunks(reply, "default.md")
    if "\r" not in reply:
        assert _parsed(reply.replace("\n", "\r\n")) == hunks, "CRLF changes the hunks"
    for hunk in hunks:
        for path in (PurePosixPath(hunk.path), PureWindowsPath(hunk.path)):
            assert path.parts and not path.anchor and ".." not in path.parts, "a path is not inside the folder"
        after = apply_hunks({hunk.path: text}, [hunk])[hunk.path]
        assert hunk.replace in after, "the replacement is not in the result"
        if not hunk.search.strip():
            assert after.startswith(text), "adding to a file changed it"
            continue
        bare, search, replace = ("".join(part.split()) for part in (text, hunk.search, hunk.replace))
        places = (n for n in range(len(bare)) if bare.startswith(search, n))
        allowed = (bare[:n] + replace + bare[n + len(search) :] for n in places)
        assert "".join(after.split()) in allowed, "more changed than the hunk names"
        if "\n" in text and "\r" not in reply:
            windows = apply_hunks({hunk.path: text.replace("\n", "\r\n")}, [hunk])[hunk.path]
            assert windows == after.replace("\n", "\r\n"), "a CRLF file is edited otherwise"


def _parsed(reply):
    with suppress(HunkError):
        return parse_hunks(reply, "default.md")
    return None


def _diff(old, new, context):
    """As git writes it."""
    lines = difflib.unified_diff(_lines(old), _lines(new), "a/x", "b/x", n=context)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _lines(text):
    *ended, last = text.split("\n")
    return [f"{line}\n" for line in ended] + [last] * bool(last)
