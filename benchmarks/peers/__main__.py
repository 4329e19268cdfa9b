"""Run the comparisons and print their tables as Markdown: python -m benchmarks.peers [ROW]...

    make bench BENCH="--data DATA_DIR"                 # everything; DATA_DIR holds banking77/ and gsm8k/
    make bench BENCH="harness --peers dspy --sizes 1"  # one row, one peer, one size

Each row runs the tools in turn on the same work, and its file under rows/ describes the method. It is then run at ten
times the size, without the peers that would take longer than --patience. A figure is the median, and memory is the peak
of the largest process. The exit code is 1 if a target is missed.

The Python peers are installed under .bench/, each in its own environment, at the versions in tools/. promptfoo needs
Node.js 22.22, and llama.cpp comes from conda-forge through micromamba.
"""

import argparse
import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

from benchmarks.peers import rows
from benchmarks.peers.bench import Bench, BenchError
from benchmarks.peers.tables import hardware

HOME = Path(__file__).parents[2] / ".bench"
WITHOUT_DATA = ("harness", "versions")


def main() -> int:
    known = sorted(module.name for module in pkgutil.iter_modules(rows.__path__))
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.peers", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(known)} (default: all)")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each slow command; quick ones get five times")
    parser.add_argument("--sizes", type=float, nargs="+", default=[1, 10], help="multiples of each row's own size")
    parser.add_argument("--peers", nargs="*", metavar="NAME", help="only these peers (default: all)")
    parser.add_argument("--patience", type=float, default=600, help="leave out a run that would take more seconds")
    parser.add_argument("--home", type=Path, default=HOME, help="for the peers' environments and the work")
    parser.add_argument("--data", type=Path, help="the folder that holds banking77/ and gsm8k/")
    parser.add_argument("--llama-server", type=Path, help="a build for this processor, in place of conda-forge's")
    given = parser.parse_args()
    if unknown := set(given.rows) - set(known):
        parser.error(f"there is no row {min(unknown)}; choose from {', '.join(known)}")
    if given.repeats < 1 or min(given.sizes) <= 0:
        parser.error("--repeats and --sizes must be above 0")
    if given.data is None and (lacking := [name for name in given.rows or known if name not in WITHOUT_DATA]):
        parser.error(f"the row {lacking[0]} needs --data; without it, name {' or '.join(WITHOUT_DATA)}")
    home, missed = given.home.resolve(), False
    home.mkdir(parents=True, exist_ok=True)
    print(hardware(home), flush=True)
    for name in given.rows or known:
        row = importlib.import_module(f"{rows.__name__}.{name}")
        # Not in the system's temporary folder, which may be memory, where an fsync costs nothing.
        with tempfile.TemporaryDirectory(prefix="work-", dir=home) as work:
            options = given.repeats, sorted(given.sizes), given.peers, given.patience, given.data, given.llama_server
            for table in row.run(Bench(home, Path(work), *options)):
                print(f"\n{table.markdown()}", flush=True)
                missed |= table.missed
    return int(missed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
