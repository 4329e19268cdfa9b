"""Names of prompts that lie inside a source or config file, such as `app.py#SYSTEM`.

A system holds such a prompt as a plain text of its own, with the place as its path.
"""

import re

PYTHON = (".py",)
JAVASCRIPT = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
DATA = (".json", ".yaml", ".yml", ".toml")
SOURCES = (*PYTHON, *JAVASCRIPT, *DATA)

_PLACE = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, SOURCES))}))#([^/]+)")


def split_place(path: str) -> tuple[str, str]:
    """Return a path's file, and the name of the prompt in it. The name is empty if the path is a whole file."""
    found = _PLACE.fullmatch(path) if "#" in path else None
    return (found[1], found[2]) if found else (path, "")


def is_place(path: str) -> bool:
    return bool(split_place(path)[1])


def file_of(path: str) -> str:
    return split_place(path)[0]


def trimmed(text: bytes) -> bytes:
    """Return a prompt as a system holds it. The blank space around it is layout, which stays in the source."""
    return text.strip() + b"\n"
