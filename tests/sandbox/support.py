"""What the tests of sandboxed code share."""

import json
import os
from pathlib import Path

import pytest

from tuner.core.config.sandbox import SandboxSettings
from tuner.core.config.settings import Settings
from tuner.core.protocols import Context
from tuner.sandbox.engine import SandboxError
from tuner.sandbox.sandbox import open_sandbox

CHECKOUT = Path(__file__).parents[2]


def lacking(why):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(why)


def confined(root=CHECKOUT, **settings):
    try:
        return open_sandbox(SandboxSettings(engine="bubblewrap", **settings), root)
    except SandboxError as error:
        lacking(f"These tests need bubblewrap, which .ci/test-tools installs where it can. {error.message}")


def context(root, **settings):
    return Context(root, Settings(sandbox=confined(root, **settings).settings))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def starter_cases(name):
    return [json.loads(line) for line in (CHECKOUT / "dataset" / f"{name}.jsonl").read_text().splitlines()]


def project(tuner, folder, endpoint, cases, settings=""):
    tuner("init", "--model", "scripted", "--base-url", endpoint.url)
    lines = "".join(json.dumps(case) + "\n" for case in cases)
    write(folder, {"dataset/cases.jsonl": lines, "tuner.yaml": settings or "{}"})


def evaluate(tuner, code=0):
    return tuner("eval", "--split", "all", "--json", code=code).json
