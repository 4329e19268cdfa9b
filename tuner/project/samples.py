"""`samples`: writes the tutorial's tickets, prompt and application into a folder."""

from pathlib import Path

from tuner.core.errors import InputError
from tuner.storage import durable

SAMPLES = {
    "tickets.csv": "Model-written support tickets, each with the team that should get it.",
    "prompt.txt": "A first prompt for routing them.",
    "app.py": "A small application with the same prompt in its source.",
}


def write_samples(folder: Path) -> None:
    """Write the sample files. If a different file has one of their names, write nothing."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file.", "Name a folder for the samples.")
    files = {folder / name: (Path(__file__).parents[1] / "samples" / name).read_bytes() for name in SAMPLES}
    for path, data in files.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == data):
            raise InputError(f"{path} exists, and a sample would replace it.", "Move it, or name another folder.")
    for path, data in files.items():
        durable.write_atomic(path.absolute(), data)
