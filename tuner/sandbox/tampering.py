"""Telling the changes to a repository's code from those that would go around its tests."""

import re
import sys
from collections.abc import Mapping

from tuner.core.text import decode
from tuner.sandbox.repo import Repo, matches
from tuner.sandbox.tree import Changes, Tree, overlaid

COMMENTS = re.compile(r"#.*|//.*|\"\"\".*")
_TAMPERING = re.compile(
    r"\b(?:unittest|_?pytest|SkipTest|conftest|TUNER_R[A-Z]+|PYTEST_[A-Z_]+|node:(?:test|assert))\b"
)
_CODE = (".py", ".js", ".mjs", ".cjs", ".ts")
_RUNNERS = {*sys.stdlib_module_names, "pytest", "_pytest", "pluggy", "iniconfig", "py"}
_PLUGINS = ("*.dist-info", "*.egg-info")


def tampering(before: Mapping[str, str], after: Mapping[str, str]) -> str | None:
    """Find a name by which the patched code newly reaches for the test runner."""
    for path, text in after.items():
        known = set(_TAMPERING.findall(COMMENTS.sub("", before.get(path, ""))))
        if new := set(_TAMPERING.findall(COMMENTS.sub("", text))) - known:
            return str(min(new))
    return None


def without_tampering(repo: Repo, start: Tree, changes: Changes) -> Changes:
    """Keep the changes that leave the tests, and the program that runs them, as they were."""
    modules = {_module(name) for name in start}
    runners = (_RUNNERS | set(re.findall(r"\s-m\s*(\w+)", repo.manifest.test))) - modules

    def fair(name: str, data: bytes | None) -> bool:
        if name in repo.manifest.edit:
            return True
        if repo.protects(name, is_new=name not in start) or matches(name, _PLUGINS) or _module(name) in runners:
            return False
        if name.endswith(_CODE) and tampering({name: decode(start.get(name, b""))}, {name: decode(data or b"")}):
            return False
        return not repo.manifest.edit or repo.allows(name)

    kept = {name: data for name, data in changes.items() if fair(name, data)}
    # A file or link in the place of a folder would take the tests in it along.
    displaced = start.keys() - overlaid(start, kept).keys() - kept.keys()
    return {name: data for name, data in kept.items() if not any(each.startswith(f"{name}/") for each in displaced)}


def _module(name: str) -> str:
    """Name the top-level Python module that a file would be imported as."""
    top, _, rest = name.removeprefix("src/").partition("/")
    if rest:
        return top if rest.startswith(("__init__.", "__main__.")) else ""
    stem, dot, ending = top.partition(".")
    return stem if not dot or ending.endswith(("py", "so")) else ""
