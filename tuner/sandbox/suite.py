"""Running a repo's tests many times over for a pass rate, and reading JUnit, `unittest -v` and TAP results."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal
from weakref import WeakValueDictionary
from xml.etree import ElementTree

from pydantic import ValidationError

from tuner.core.hashing import digest, hash_bytes
from tuner.core.record import Record
from tuner.sandbox.folder import sandbox_folder
from tuner.sandbox.repo import Repo
from tuner.sandbox.sandbox import Sandbox, sandbox_fingerprint, without_varying
from tuner.storage.durable import write_atomic

_REPORT = ".tuner-report.xml"
_ASK_FOR_REPORT = f"""export TUNER_REPORT="$PWD/{_REPORT}"
export PYTEST_ADDOPTS="$PYTEST_ADDOPTS --junitxml='$TUNER_REPORT'"
"""
_REPORT_BYTES = 16 << 20
_OUTPUT = 2500
_HANGS_TO_GIVE_UP = 3

_lock = threading.Lock()
_in_flight: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
Status = Literal["passed", "failed", "skipped"]
Results = dict[str, Status]

UNLOADED = "(a test file that does not load)"
"""Stands for a failure that is no test's own, and whose name goes away once it is mended."""

_BEGUN = re.compile(r"^(\w+) \(([\w.]+)\)(?=\n| \.\.\. )", re.MULTILINE)
_BLAMED = re.compile(r"^(?:FAIL|ERROR): (\w+) \(([\w.]+)\)", re.MULTILINE)
_SKIPPED = re.compile(r"(?:^|\.\.\. )(?:skipped ['\"]|expected failure$)", re.MULTILINE)
_TAP = re.compile(r"^ *(not )?ok\b(?: \d+)?(?: -)? *(.*?)(?: ?# *(skip|todo)\b.*)?$", re.MULTILINE | re.IGNORECASE)
_WORST_FIRST: tuple[Status, ...] = ("failed", "skipped", "passed")


class Run(Record):
    """What became of each test in one run of the suite."""

    ok: bool
    """It exited with 0, within the limits."""
    results: Results = {}
    times: int = 1
    """How many runs ended in just this way."""

    def having(self, status: Status) -> set[str]:
        return {name for name, found in self.results.items() if found == status}


class Measurement(Record):
    """All runs of a suite on one set of files."""

    runs: list[Run]
    output: str = ""
    """Of the first run that failed."""

    @property
    def total(self) -> int:
        return sum(run.times for run in self.runs)

    def ever(self, status: Status) -> set[str]:
        return {name for run in self.runs for name in run.having(status)}


def measure(
    repo: Repo,
    files: Mapping[str, bytes],
    sandbox: Sandbox,
    store: Path,
    accept: Callable[[Measurement], None] = lambda measurement: None,
) -> Measurement:
    """Run the tests many times, each on a new copy, or return the stored measurement of the same files.

    Equal files get one pass rate, so no system is luckier than another, nor a resumed run. One that `accept` raises
    for is not stored, since the user may mend what tuner cannot see, such as a package.
    """
    manifest, contents = repo.manifest, {name: [hash_bytes(data), type(data).__name__] for name, data in files.items()}
    how = (manifest.test, manifest.runs, manifest.seconds, sorted(repo.executable), sandbox.engine.name)
    key = digest(contents, how, sandbox_fingerprint(sandbox.settings))
    path = store / f"{key}.json"
    with _lock:
        alone = _in_flight.setdefault(key, threading.Lock())
    with alone:
        stored = _stored(path)
        measurement = stored or _measure(repo, files, sandbox)
        accept(measurement)
        if not stored:
            write_atomic(path, measurement.model_dump_json().encode())
        return measurement


def _stored(path: Path) -> Measurement | None:
    try:
        return Measurement.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None


def _measure(repo: Repo, files: Mapping[str, bytes], sandbox: Sandbox) -> Measurement:
    manifest, executable = repo.manifest, repo.executable
    endings: Counter[str] = Counter()
    output, limited = "", 0
    for number in range(1, manifest.runs + 1):
        env = {"TUNER_RUN": str(number), "PYTHONHASHSEED": str(number), "PYTHONDONTWRITEBYTECODE": "1"}
        with sandbox_folder(files, executable) as folder:
            outcome = sandbox.run(_ASK_FOR_REPORT + manifest.test, folder, seconds=manifest.seconds, env=env)
            printed = f"{outcome.stderr}\n{outcome.stdout}"
            run = Run(ok=outcome.ok, results=read_results(folder.read(_REPORT, _REPORT_BYTES), printed))
        endings[run.model_dump_json()] += 1
        if not output and (not run.ok or run.having("failed") or not run.having("passed")):
            ending = f"\nThe tests {sandbox.describe(outcome.limit, manifest.seconds)}." if outcome.limit else ""
            output = (without_varying(printed.strip()[-2 * _OUTPUT :])[-_OUTPUT:] + ending).strip()
        limited += outcome.limit is not None
        if limited == number == _HANGS_TO_GIVE_UP:  # A patch that always hangs is not waited for N times.
            break
    runs = [Run.model_validate_json(run).model_copy(update={"times": times}) for run, times in endings.items()]
    return Measurement(runs=runs, output=output)


def read_results(report: bytes, output: str) -> Results:
    """Read what became of each test: nothing unless the runner got as far as its summary."""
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
