"""`start --commit`: makes a git commit of each version that a run keeps."""

from collections.abc import Iterator
from contextlib import contextmanager

from tuner.core.errors import TunerError
from tuner.core.events import Event
from tuner.core.text import some
from tuner.loop.runs import Run
from tuner.loop.workspace import Workspace
from tuner.systems.commits import Committer


@contextmanager
def committing(workspace: Workspace, run: Run) -> Iterator[None]:
    """Commit each kept version to git. Raises at once if no commit could be made; later trouble is a warning."""
    committer = Committer(workspace.versions)

    def hear(event: Event) -> None:
        if event.kind == "version":
            _catch_up(workspace, committer, run)

    _catch_up(workspace, committer, run)
    with workspace.listening(hear):
        yield
    _catch_up(workspace, committer, run)


def _catch_up(workspace: Workspace, committer: Committer, run: Run) -> None:
    try:
        for commit in committer.catch_up(run.first):
            large = f" Left out, as 1 MB or more: {some(commit.too_large, 3)}." if commit.too_large else ""
            text = f"Committed {commit.version} as {commit.hash[:7]}.{large}"
            workspace.emit(Event("notice", text, {"version": commit.version, "commit": commit.hash}))
    except (TunerError, OSError) as error:
        text = f"A kept version is not committed yet. {error} The run tries again, and so does `tuner start --commit`."
        workspace.emit(Event("warning", text))
