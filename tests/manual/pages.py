"""Runs the blocks of a page in order, as a reader would, and gives what each printed beside what the page shows."""

import contextlib
import io
import re
import shlex
import subprocess
from pathlib import Path

from markdown_it import MarkdownIt

from tuner.cli.main import main

NOT_RUN = ("uv tool install ", "pip install ", "make ")
"""These need the network, or run this very test."""
HOME = "/home/you"


def blocks(page):
    tokens = MarkdownIt("commonmark").parse(page.read_text(encoding="utf-8"))
    return [(token.info, token.content) for token in tokens if token.type == "fence"]


def matches(shown, printed):
    """Whether the page shows this output. `...` stands for omitted lines, or within a line for a word."""
    lines = (
        r"(?:.*\n)+?" if line == "..." else r"\S+".join(map(re.escape, line.split("..."))) + r"\n"
        for line in shown.splitlines()
    )
    return re.fullmatch("".join(lines), printed) is not None


class Reader:
    """Types a page's commands. `tuner` and Python run in this process, which saves starting each."""

    def __init__(self, monkeypatch):
        self._monkeypatch, self._home, self._status = monkeypatch, str(Path.cwd()), 0

    def follow(self, blocks):
        """Yield each command or program, what the page shows for it (or None), and what it printed."""
        for (kind, text), (next_kind, next_text) in zip(blocks, [*blocks[1:], ("", "")], strict=True):
            if kind == "console":
                steps = [step.split("\n", 1) for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
                for (line, shown), (following, _) in zip(steps, [*steps[1:], ("", "")], strict=True):
                    yield line, shown, self._printed(self._type, line)
                    assert self._status == 0 or following == "echo $?", f"{line} exited with {self._status}"
            elif kind == "sh":
                for line in (line for line in text.splitlines() if not line.startswith(NOT_RUN)):
                    yield line, None, (printed := self._printed(self._type, line))
                    assert self._status == 0, f"{line}\n{printed}"
            elif kind == "python":
                yield text, next_text if next_kind == "text" else None, self._printed(exec, text, {})
            elif kind == "yaml":
                with Path(re.match(r"# Add to (\S+)\n", text)[1]).open("a", encoding="utf-8") as file:
                    file.write(text)
            else:
                assert kind == "text", f"A block of kind '{kind}' would not be run."

    def _printed(self, action, *arguments):
        with contextlib.redirect_stdout(out := io.StringIO()), contextlib.redirect_stderr(out):
            action(*arguments)
        return "".join(f"{line.rstrip()}\n" for line in out.getvalue().replace(self._home, HOME).splitlines())

    def _type(self, line):
        program, *arguments = shlex.split(line, comments=True)
        before, self._status = self._status, 0
        if program == "tuner":
            self._status = main(arguments)
        elif program == "cd":
            self._monkeypatch.chdir(*arguments)
        elif program == "export":
            self._monkeypatch.setenv(*arguments[0].split("=", 1))
        else:
            ran = subprocess.run(f"(exit {before}); {line}", shell=True, capture_output=True, text=True, check=False)
            print(ran.stdout + ran.stderr, end="")
            self._status = ran.returncode
