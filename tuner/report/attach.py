"""Shows what `init --app` found."""

from typing import TYPE_CHECKING

from tuner.core.text import clip, count, some
from tuner.report.terminal import Terminal

if TYPE_CHECKING:
    from tuner.project.attach import Attachment


def show_attachment(terminal: Terminal, found: "Attachment") -> None:
    terminal.line(f"The application made {count(found.calls, 'call')} to {some(found.models, 3)}.")
    terminal.line(f"It answered: {clip(found.reply, 100)}")
    if found.output:
        terminal.line(f"To grade the model's answer alone, add `output: {found.output}` under `app:` in agents.yaml.")
    elif found.reply.startswith("{"):
        terminal.line("To grade one field of this JSON, add `output: FIELD` under `app:` in agents.yaml.")
    terminal.line()
    rows = [(prompt.place, str(prompt.line), prompt.role or "", prompt.start) for prompt in found.prompts]
    terminal.table(["Prompt", "Line", "Sent as", "Text"], rows, right=["Line"])
    terminal.line()
    for texts, why in ((found.unseen, "this input did not send them"), (found.data, "they look like data")):
        if texts:
            terminal.line(f"Not tracked, since {why}: {some([text.place for text in texts], 4)}.")
    if found.unseen or found.data:
        terminal.line(("To tune one, remove its # under `track:` in tuner.yaml.", "dim"))
        terminal.line()
