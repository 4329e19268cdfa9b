"""Limits how much an import takes on. Past a limit it refuses before doing the work."""

from pathlib import Path

from tuner.core.errors import InputError

MB = 1 << 20
FILE = 4096 * MB
"""CSV, TSV, JSONL and Parquet, which are read as a stream."""
WHOLE = {"JSON": 200 * MB, "xlsx": 200 * MB, "YAML": 10 * MB, "Markdown": 10 * MB}
FIELD = 10 * MB
LINE = 20 * MB
DEPTH = 40
ALIASED_VALUES = 1_000_000
ALIASED_TEXT = 100 * MB
MERGED_CELLS = 1_000_000
MERGED_SHEET = 10_000_000
"""Rows times columns. A sheet with merged cells is held whole, the empty ones too."""
RATIO = 200
"""For a file that unpacks to more than `FIELD`."""

LONG_FIELD = f"a field is over the limit of {FIELD // MB} MB."
DEEP = f"values are nested past the limit of {DEPTH} levels."


def require_size(path: Path, size: int, format: str = "") -> None:
    if size > (limit := WHOLE.get(format, FILE)):
        raise InputError(
            f"{path} is over the limit of {limit // MB:,} MB{f' for {format}' if format in WHOLE else ''}.",
            "Split it into several files" + (", or save it as JSONL or CSV." if format in WHOLE else "."),
        )


def require_ratio(path: Path, packed: int, unpacked: int) -> None:
    if unpacked > max(FIELD, RATIO * packed):
        raise InputError(
            f"{path} unpacks to over {RATIO} times its size, which is more than tuner allows.",
            "If you trust it, unpack it or save it as CSV, and import that.",
        )


def require_shape(value: object, depth: int = 0) -> None:
    if isinstance(value, str):
        if len(value) > FIELD:
            raise InputError(LONG_FIELD, "Shorten it.")
    elif isinstance(value, dict | list):
        if depth >= DEPTH:
            raise InputError(DEEP, "Flatten them.")
        for item in value.values() if isinstance(value, dict) else value:
            require_shape(item, depth + 1)
