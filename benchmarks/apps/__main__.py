"""Tunes each application with `init --app`, `dataset add` and `start`, on a scripted model on loopback.

    python -m benchmarks.apps [NAME ...] [--envs FOLDER]

It installs the frameworks under FOLDER, apart from tuner's own environment, and needs git, Node.js and npm. The model
is scripted, so this shows that tuning reaches each framework's prompts, and nothing about the gain on a real model.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.apps import model
from tests.provider import Provider
from tests.routing import write_cases
from tuner.systems.prompts import Prompts

APPS = ("openai_chat", "anthropic_messages", "openai_agents", "pydantic_ai_agent", "langgraph_agent", "node")
PACKAGES = ("openai", "anthropic", "openai-agents", "pydantic-ai-slim[openai]", "langgraph", "langchain-openai")
DOT_ENV = """\
OPENAI_BASE_URL={url}/v1
ANTHROPIC_BASE_URL={url}
OPENAI_API_KEY=scripted
ANTHROPIC_API_KEY=scripted
OPENAI_AGENTS_DISABLE_TRACING=1
LANGSMITH_TRACING=false
PYDANTIC_AI_NO_BANNER=1
"""
_PROVIDERS = ("OPENAI_", "ANTHROPIC_", "LANGSMITH_", "LANGCHAIN_")


def run(folder, *command):
    env = {name: value for name, value in os.environ.items() if not name.startswith(_PROVIDERS)}
    ran = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if ran.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed in {folder}:\n{ran.stdout}{ran.stderr}")
    return ran.stdout


def libraries(envs, name):
    """Install what an application needs, unless it is there. Return the folder to link into the application."""
    envs.mkdir(parents=True, exist_ok=True)
    place = envs / ("node_modules" if name == "node" else ".venv")
    if not place.exists() and name == "node":
        run(envs, "npm", "install", "--prefix", ".", "--no-audit", "--no-fund", "--no-update-notifier", "openai")
    elif not place.exists():
        run(envs, sys.executable, "-m", "venv", place)
        run(envs, place / "bin/pip", "install", "--disable-pip-version-check", *PACKAGES)
    return place


def tune(name, scratch, envs, url):
    folder = Path(shutil.copytree(Path(__file__).with_name(name), scratch / name))
    (folder / (place := libraries(envs, name)).name).symlink_to(place)
    (folder / ".env").write_text(DOT_ENV.format(url=url))
    source = "main.mjs" if name == "node" else "main.py"
    before = (folder / source).read_bytes()
    run(folder, "git", "init", "-q")
    run(folder, "git", "add", source)

    def tuner(*arguments):
        return json.loads(run(folder, sys.executable, "-m", "tuner", *arguments, "--json"))

    began, app = time.monotonic(), "node main.mjs" if name == "node" else "main.py:answer"
    places = [found["place"] for found in tuner("init", "--app", app, "--input", "Where is it?")["app"]["prompts"]]
    tuner("dataset", "add", write_cases(scratch / "cases.jsonl", model.cases()))
    verdict, seconds = tuner("start")["proof"]["verdict"], time.monotonic() - began
    diff, prompts = run(folder, "git", "diff"), Prompts(folder)
    only_prompts = bool(diff) and prompts.surroundings(places) == prompts.surroundings(places, before)
    tuner("restore", "v01")
    restored = not run(folder, "git", "diff")
    print(f"{diff}\n{name}: {verdict} in {seconds:.0f} s; found {', '.join(places)}")
    print(f"  only prompts changed: {only_prompts}; restore leaves no diff: {restored}\n", flush=True)
    return verdict == "better" and only_prompts and restored


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(APPS))
    parser.add_argument("--envs", type=Path, default=Path(tempfile.gettempdir(), "tuner-benchmark-apps"))
    options = parser.parse_args()
    with Provider() as provider, tempfile.TemporaryDirectory() as scratch:
        provider.script = model.reply
        results = [tune(name, Path(scratch), options.envs.resolve(), provider.url) for name in options.names or APPS]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
