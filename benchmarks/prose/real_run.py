"""One real run of the `prose` lever through llama.cpp's server, on eight of 24 support cases.

    python benchmarks/prose/real_run.py LLAMA_SERVER AGENT.gguf ANALYST.gguf NEW_FOLDER

Afterwards the first and last version are scored on 80 cases that the run never saw.
"""

import argparse
import json
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
SETTINGS = """\
levers: [prose]
workers: 1
tries: 1
prose: {{edits: 2}}
providers:
  llama: {{base_url: "{url}", timeout: 1800}}
analyst: {{provider: llama, name: analyst, temperature: 0, max_tokens: 400}}
"""


@contextmanager
def serving(program: str, model: str, log: Path) -> Iterator[str]:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    options = ["-m", model, "--host", "127.0.0.1", "--port", str(port), "-c", "6144", "-np", "1", "-t", "1"]
    with log.open("w") as file, subprocess.Popen([program, *options], stdout=file, stderr=file) as server:
        try:
            while server.poll() is None:
                with suppress(OSError):
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/health").close()
                    break
                time.sleep(1)
            if server.poll() is not None:
                sys.exit(f"The server did not start; see {log}.")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("server", "agent", "analyst"):
        parser.add_argument(name)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    folder, project = options.folder.resolve(), options.folder.resolve() / "project"
    project.mkdir(parents=True)

    def tuner(*arguments: object) -> None:
        print("$ tuner", *arguments, flush=True)
        subprocess.run([sys.executable, "-m", "tuner", *map(str, arguments)], cwd=project, check=False)

    rows = (REPOSITORY / "dataset/support.jsonl").read_text().splitlines()
    (folder / "given.jsonl").write_text("\n".join(rows[:24]))
    (folder / "unseen.jsonl").write_text("\n".join(json.dumps(json.loads(r) | {"split": "test"}) for r in rows[24:104]))
    with (
        serving(options.server, options.agent, folder / "agent.log") as agent,
        serving(options.server, options.analyst, folder / "analyst.log") as analyst,
    ):
        tuner(
            "init", "--model", "agent", "--base-url", agent, "--prompt", REPOSITORY / "systems/support/agents/main.md"
        )
        config = project / "agents.yaml"
        short = config.read_text().replace("temperature: 0\n", "temperature: 0\n    max_tokens: 8\n")
        config.write_text(short.replace("type: openai\n", "type: openai\n    timeout: 1800\n"))
        (project / "tuner.yaml").write_text(SETTINGS.format(url=analyst))
        tuner("snapshot")
        tuner("dataset", "add", folder / "given.jsonl")
        tuner("start", "--limit", 8)
        tuner("diff", "v02")
        tuner("dataset", "add", folder / "unseen.jsonl")
        tuner("eval", "v02", "--split", "test")
        tuner("eval", "--split", "test")


if __name__ == "__main__":
    main()
