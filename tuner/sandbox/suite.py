"""Running a repo's tests many times over, each time on a new copy, for a pass rate."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from weakref import WeakValueDictionary

from pydantic import ValidationError

from tuner.core.hashing import digest, hash_bytes
from tuner.core.record import Record
from tuner.sandbox.repo import Repo
from tuner.sandbox.reports import Results, Status, read_results
from tuner.sandbox.sandbox import Sandbox, sandbox_fingerprint, steady
from tuner.sandbox.workspace import workspace
from tuner.storage.durable import write_atomic

_REPORT = ".tuner-report.xml"
_ASK_FOR_REPORT = f"""export TUNER_REPORT="$PWD/{_REPORT}"
export PYTEST_ADDOPTS="$PYTEST_ADDOPTS --junitxml='$TUNER_REPORT'"
"""
_REPORT_BYTES = 16 << 20
_OUTPUT = 2500
_HOPELESS = 3

_lock = threading.Lock()
_in_flight: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()


class Run(Record):
    ok: bool
    """It exited with 0, within the limits."""
    results: Results = {}
    times: int = 1
    """How many runs ended in just this way."""

    def having(self, status: Status) -> set[str]:
        return {name for name, found in self.results.items() if found == status}


class Measurement(Record):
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
    """Stored by content: equal files get one pass rate, so no system is luckier than another, nor a resumed run.

    One that `accept` raises for is not stored, since the user may mend what tuner cannot see, such as a package.
    """
    manifest, contents = repo.manifest, {name: hash_bytes(data) for name, data in files.items()}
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
        with workspace(files, executable) as space:
            outcome = sandbox.run(_ASK_FOR_REPORT + manifest.test, space, seconds=manifest.seconds, env=env)
            printed = f"{outcome.stderr}\n{outcome.stdout}"
            run = Run(ok=outcome.ok, results=read_results(space.read(_REPORT, _REPORT_BYTES), printed))
        endings[run.model_dump_json()] += 1
        if not output and (not run.ok or run.having("failed") or not run.having("passed")):
            ending = f"\nThe tests {sandbox.describe(outcome.limit, manifest.seconds)}." if outcome.limit else ""
            output = (steady(printed.strip()[-2 * _OUTPUT :])[-_OUTPUT:] + ending).strip()
        limited += outcome.limit is not None
        if limited == number == _HOPELESS:  # A patch that always hangs is not waited for N times.
            break
    runs = [Run.model_validate_json(run).model_copy(update={"times": times}) for run, times in endings.items()]
    return Measurement(runs=runs, output=output)
