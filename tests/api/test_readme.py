"""The README's example of `optimize`, as it stands there, on a loopback model."""

import csv
import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

from tests import analyst as scripted
from tests.api.routing import serve

ROOT = Path(__file__).parents[2]
BLOCKS = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
EXAMPLE = next(block for block in BLOCKS if "tuner.optimize(" in block)

USED_ASYNC_CLIENT = """
client = openai.AsyncOpenAI(max_retries=0, timeout=20)
async def task(prompt, input):
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": input}]
    return (await client.chat.completions.create(model="small", messages=messages)).choices[0].message.content
await task("", "warm")
again = tuner.optimize(result.prompt, cases[:2], task=task, workers=1)
print(again.proof.after, await task("a=b", "a"))
"""


@pytest.fixture(autouse=True)
def world(endpoint, monkeypatch):
    endpoint.script = lambda body: serve(body | {"model": "analyst" if body["model"] == "gpt-5" else "small"})
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(Path("ipython").resolve()))
    with Path("tickets.csv").open("w", newline="") as file:
        rows = [(row["input"], row["expected"]) for row in scripted.cases()]
        csv.writer(file).writerows([("question", "answer"), *rows])


def test_it_is_under_ten_lines_and_runs_as_a_script():
    assert len(EXAMPLE.splitlines()) < 10
    Path("example.py").write_text(EXAMPLE)
    ran = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True, check=True)
    assert ran.stdout.startswith("Name the team") and ran.stdout.endswith(" better\n")


def test_it_runs_in_a_jupyter_kernel_and_so_does_an_async_client_that_was_used_there():
    cells = [nbformat.v4.new_code_cell(code) for code in (EXAMPLE, "result", USED_ASYNC_CLIENT)]
    notebook = nbclient.NotebookClient(nbformat.v4.new_notebook(cells=cells), timeout=120).execute()
    (progress, printed), (view,), (_, again) = (cell.outputs for cell in notebook.cells)
    assert "<summary>better: " in progress.data["text/html"] and printed.text.endswith(" better\n")
    assert "better: v01 0.0%" in view.data["text/html"] and "<ins" in view.data["text/html"]
    assert again.text == "1.0 b\n"
