"""Each peer in an environment of its own, at the versions pinned under tools/. Installed once, on first use."""

import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.peers.bench import BenchError, say

TOOLS = Path(__file__).with_name("tools")


def python_with(home: Path, name: str) -> Path:
    """The Python of an environment that holds tools/NAME.txt."""
    folder, pins = home / name, TOOLS / f"{name}.txt"
    python = folder / "bin" / "python"
    steps = [[sys.executable, "-m", "venv", folder], [python, "-m", "pip", "install", "--quiet", "--requirement", pins]]
    _install(folder, pins.read_text(), steps)
    return python


def node_program(home: Path, package: str, version: str, *, node: tuple[int, int]) -> Path:
    """The program that an npm package is named after. `node` is the oldest Node.js that it runs on."""
    found = shutil.which("node") and subprocess.check_output(["node", "-p", "process.versions.node"], text=True)
    if not found or tuple(map(int, found.split(".")[:2])) < node:
        raise BenchError(
            f"{package} needs Node.js {node[0]}.{node[1]} or newer on PATH. Install it, or leave it out with --peers."
        )
    folder = home / package
    options = ["--prefix", folder, "--no-audit", "--no-fund", "--ignore-scripts", "--loglevel", "error"]
    _install(folder, json.dumps({package: version}), [["npm", "install", *options, f"{package}@{version}"]])
    return folder / "node_modules" / ".bin" / package


def conda_program(home: Path, package: str, version: str, program: str) -> Path:
    folder = home / package
    if not (shutil.which("micromamba") or (folder / "installed").exists()):
        raise BenchError(f"{package} is installed with micromamba. Install that, or leave it out with --peers.")
    create = ["micromamba", "create", "--quiet", "--yes", "--prefix", folder / "env", "--channel", "conda-forge"]
    _install(folder, json.dumps({package: version}), [[*create, f"{package}={version}"]])
    return folder / "env" / "bin" / program


def pinned(name: str, package: str) -> str:
    """The version of a package in tools/NAME.txt."""
    pins = (line.partition("==") for line in (TOOLS / f"{name}.txt").read_text().splitlines())
    return next(version for found, _, version in pins if found == package)


def _install(folder: Path, pins: str, steps: Sequence[Sequence[str | Path]]) -> None:
    done = folder / "installed"
    if done.exists() and done.read_text() == pins:
        return
    say(f"Installing {folder.name} in {folder}.")
    folder.mkdir(parents=True, exist_ok=True)
    for step in steps:
        if subprocess.run(step, stdout=sys.stderr).returncode:
            raise BenchError(f"{folder.name} could not be installed. Mend the above, or leave it out with --peers.")
    done.write_text(pins)
