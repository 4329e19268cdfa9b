"""The README's example of `optimize` in a Jupyter kernel. tests/manual runs it as a script."""

from pathlib import Path

import nbclient
import nbformat

from tests.manual import helpdesk
from tests.manual.pages import blocks

ROOT = Path(__file__).parents[2]
EXAMPLE = next(text for kind, text in blocks(ROOT / "README.md") if kind == "python")

USED_ASYNC_CLIENT = """
client = openai.AsyncOpenAI(max_retries=0, timeout=20)
async def task(prompt, input):
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": input}]
    return (await client.chat.completions.create(model="small", messages=messages)).choices[0].message.content
await task("", "warm")
again = tuner.optimize(result.prompt, cases[:2], task=task, workers=1)
print(again.proof.after, await task("", "A gift card"))
"""


def test_it_runs_in_a_jupyter_kernel_and_so_does_an_async_client_that_was_used_there(tuner, endpoint, monkeypatch):
    endpoint.script = helpdesk.script
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(Path("ipython").resolve()))
    tuner("samples")
    helpdesk.shorten(Path("tickets.csv"), 80)
    cells = [nbformat.v4.new_code_cell(code) for code in (EXAMPLE, "result", USED_ASYNC_CLIENT)]
    notebook = nbclient.NotebookClient(nbformat.v4.new_notebook(cells=cells), timeout=120).execute()
    (progress, printed), (view,), (_, again) = (cell.outputs for cell in notebook.cells)
    assert "<summary>better: " in progress.data["text/html"] and printed.text.endswith(" better\n")
    assert "better: v01 " in view.data["text/html"] and "<ins" in view.data["text/html"]
    assert again.text == "1.0 billing\n"
