"""tuner, through its public API and with default settings. Its calls go over HTTP, where they are counted."""

import json
import shutil
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from ruamel.yaml import YAML

import tuner
from benchmarks.analyst import metric
from benchmarks.analyst.run import TIMEOUT, Run, post


class Handler(BaseHTTPRequestHandler):
    """Serves a model for each prompt, the analyst, and at /app the application that a task with two prompts is."""

    def log_message(self, *arguments: object) -> None:
        pass

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            status, answer = 200, self._application(body) if self.path == "/app" else self._completion(body)
        except OSError as error:
            status, answer = 502, {"error": {"message": repr(error)}}
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _application(self, body: dict) -> dict:
        def complete(name: str, messages: list[dict]) -> str:
            response = post(body["base_url"], {"model": name, "messages": messages}, body["api_key"])
            return response["choices"][0]["message"]["content"]

        run = self.server.run
        run.count(body["input"])
        prompts = {Path(path).stem: text for path, text in body["files"].items()}
        return {"output": run.agent.run(prompts, body["input"], complete)}

    def _completion(self, body: dict) -> dict:
        run, messages = self.server.run, body["messages"]
        if body["model"] == "analyst":
            return run.forward(body)
        if len(run.task.prompts) == 1:
            run.count(messages[-1]["content"])
        text = run.agent.complete(body["model"], messages)
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": len(json.dumps(messages)) // 4, "completion_tokens": len(text) // 4 + 1}
        return {"model": body["model"], "choices": [choice], "usage": usage}


def write_project(run: Run, root: Path, url: str, all_levers: bool) -> Path:
    """Write the project afresh, and return the folder of its prompts."""
    prompts = run.task.prompts
    system = {
        "providers": {"local": {"base_url": f"{url}/v1", "timeout": TIMEOUT, "retries": 0}},
        "models": {name: {"provider": "local", "name": name, "temperature": 0} for name in prompts},
    }
    settings = {
        "graders": [{"type": "metric.py:Grader", "checks_answer": True}],
        "analyst": {"provider": "local", "name": "analyst"},
    } | ({} if all_levers else {"levers": ["prose"]})
    if len(prompts) == 1:
        folder, system["agents"] = root / "agents", {"main": {"model": "main", "prompt": "agents/main.md"}}
    else:
        folder, system["app"], settings["track"] = root / "prompts", {"url": f"{url}/app"}, ["prompts"]
    shutil.rmtree(root, ignore_errors=True)
    folder.mkdir(parents=True)
    for name, text in prompts.items():
        (folder / f"{name}.md").write_text(f"{text}\n")
    YAML().dump(system, root / "agents.yaml")
    YAML().dump(settings, root / "tuner.yaml")
    shutil.copy(metric.__file__, root)
    return folder


def tune(run: Run, all_levers: bool, port: int | None) -> None:
    # The address is part of the system and of each request's seed, so a replay needs the same one.
    port = port or 20_000 + zlib.crc32(run.name.encode()) % 10_000
    ThreadingHTTPServer.request_queue_size = 64
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.run, root = run, run.path.with_suffix("")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        _start(run, root, write_project(run, root, f"http://127.0.0.1:{port}", all_levers), all_levers)
        server.shutdown()


def _start(run: Run, root: Path, folder: Path, all_levers: bool) -> None:
    versions = {}

    def hear(event) -> None:
        if event.text and event.kind != "progress":
            print(event.text, flush=True)
        if event.kind == "version":
            texts = {path.stem: path.read_text() for path in sorted(folder.iterdir()) if path.is_file()}
            versions[event.data["version"]] = run.keep(texts, score=not all_levers)

    run.keep(run.task.prompts)
    with tuner.Project(root, on_event=hear) as project:
        splits = {"train": run.task.train, "dev": run.task.dev, "test": run.task.test}
        project.dataset.add(tuner.Case(**case, split=split) for split, cases in splits.items() for case in cases)
        summary = project.start(seed=run.seed)
        if summary.ending != "proved":
            raise SystemExit(f"tuner ended {summary.ending}: {summary.message}")
        run.save(verdict=summary.proof.verdict)
        if all_levers:  # Only tuner knows which of a version's examples go with a message.
            proof_calls = run.record["proof_calls"]
            for version, best in versions.items():
                best["test"] = project.eval(version, split="test").score
            scoring_calls = run.record["scoring_calls"] + len(versions) * len(run.task.test)
            run.save(proof_calls=proof_calls, scoring_calls=scoring_calls)
