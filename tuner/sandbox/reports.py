"""What became of each test, from a JUnit report, or from the output of `unittest -v` or a TAP producer."""

import re
from typing import Literal
from xml.etree import ElementTree

Status = Literal["passed", "failed", "skipped"]
Results = dict[str, Status]

UNLOADED = "(a test file that does not load)"
"""Stands for a failure that is no test's own, and whose name goes away once it is mended."""

_BEGUN = re.compile(r"^(\w+) \(([\w.]+)\)(?=\n| \.\.\. )", re.MULTILINE)
_BLAMED = re.compile(r"^(?:FAIL|ERROR): (\w+) \(([\w.]+)\)", re.MULTILINE)
_SKIPPED = re.compile(r"(?:^|\.\.\. )(?:skipped ['\"]|expected failure$)", re.MULTILINE)
_TAP = re.compile(r"^ *(not )?ok\b(?: \d+)?(?: -)? *(.*?)(?: ?# *(skip|todo)\b.*)?$", re.MULTILINE | re.IGNORECASE)
_WORST_FIRST: tuple[Status, ...] = ("failed", "skipped", "passed")


def read_results(report: bytes, output: str) -> Results:
    """Empty unless the runner got as far as its summary."""
    results: Results = {}
    for name, status in _junit(report) or _unittest(output) or _tap(output):
        results[name] = min(status, results.get(name, "passed"), key=_WORST_FIRST.index)
    return results


def _junit(report: bytes) -> list[tuple[str, Status]]:
    try:
        cases = [] if b"<!ENTITY" in report else list(ElementTree.fromstring(report).iter("testcase"))
    except (ElementTree.ParseError, ValueError, LookupError):
        return []
    results: list[tuple[str, Status]] = []
    for case in cases:
        marks = {child.tag: child.get("message") for child in case}
        if name := ".".join(filter(None, (case.get("classname"), case.get("name")))):
            status: Status = "failed" if {"failure", "error"} & set(marks) else "passed"
            name = UNLOADED if marks.get("error") == "collection failure" else name
            results.append((name, "skipped" if "skipped" in marks and status == "passed" else status))
    return results


def _unittest(output: str) -> list[tuple[str, Status]]:
    if not re.search(r"^Ran \d+ tests? in ", output, re.MULTILINE):
        return []
    progress = re.split(r"^(?:={70}|-{70})$", output, maxsplit=1, flags=re.MULTILINE)[0]
    pieces = _BEGUN.split(progress)
    results: list[tuple[str, Status]] = [
        (_unittest_name(method, where), "skipped" if _SKIPPED.search(rest) else "passed")
        for method, where, rest in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True)
    ]
    return results and results + [(_unittest_name(*found), "failed") for found in _BLAMED.findall(output)]


def _unittest_name(method: str, where: str) -> str:
    if "_FailedTest" in where or re.fullmatch(r"(setUp|tearDown)(Class|Module)", method):
        return UNLOADED
    return where if where.endswith(f".{method}") else f"{where}.{method}"


def _tap(output: str) -> list[tuple[str, Status]]:
    if not re.search(r"^1\.\.\d+", output, re.MULTILINE):
        return []
    return [
        (name or f"test {number}", "skipped" if directive else "failed" if failed else "passed")
        for number, (failed, name, directive) in enumerate(_TAP.findall(output), 1)
    ]
