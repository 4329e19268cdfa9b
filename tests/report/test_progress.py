from io import StringIO

from tuner.core.events import Event
from tuner.report.progress import Progress
from tuner.report.terminal import Terminal


def test_a_pipe_gets_an_occasional_plain_line_with_spend_and_time_left():
    pipe, now = StringIO(), [0]
    progress = Progress(Terminal(pipe), clock=lambda: now[0])
    for now[0] in range(31):
        progress.hear(Event("progress", "gate: c1", {"done": now[0], "total": 100, "usage": {"calls": now[0]}}))
    progress.hear(Event("notice", "[red]as typed[/red] \x1b[0m"))
    assert pipe.getvalue().splitlines() == [
        "gate: c1 20/100, about 1 min 20 s left; 20 calls, 0 tokens",
        "[red]as typed[/red] \\x1b[0m",
    ]
