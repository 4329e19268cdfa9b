"""Reads Parquet files, through pyarrow."""

import base64
import json
import math
from collections.abc import Iterator
from typing import Any

from tuner.core.errors import InputError, install_extra
from tuner.dataset.chat import data_url
from tuner.dataset.readers import Row, Table, limits


def read(table: Table) -> Iterator[Row]:
    try:
        import pyarrow.parquet  # type: ignore[import-untyped, import-not-found, unused-ignore]
    except ImportError:
        raise table.error(None, "reading Parquet needs pyarrow.", install_extra("parquet")) from None
    number = 0
    try:
        with pyarrow.parquet.ParquetFile(table.path) as file:
            size = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
            limits.require_ratio(table.path, table.path.stat().st_size, size)
            limits.require_size(table.path, size)
            labels, size = _label_names(file.schema_arrow.metadata or {}), 0
            for batch in file.iter_batches(batch_size=256):
                limits.require_size(table.path, size := size + batch.nbytes)
                for row in batch.to_pylist():
                    yield (number := number + 1), _checked(table, number, row, labels)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        cause = f"not a Parquet file, or a damaged one ({str(error).strip().rstrip('.')})."
        raise table.error(None, cause, "Fetch or write it again.") from None


def _checked(table: Table, number: int, row: dict[str, Any], labels: dict[str, list[str]]) -> Any:
    for column, names in labels.items():
        if isinstance(label := row.get(column), int):
            row[column] = names[label] if 0 <= label < len(names) else None
    try:
        limits.require_shape(row)
    except InputError as error:
        raise table.error(number, error.message, error.hint) from None
    return _plain(row)


def _label_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """Return each column's class names, which Hugging Face stores beside a table of numbers."""
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {name: kind["names"] for name, kind in features.items() if isinstance(kind, dict) and "names" in kind}
    except (KeyError, ValueError, TypeError):
        return {}


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        if isinstance(value.get("bytes"), bytes):
            return _plain(value["bytes"])
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        try:
            return data_url(value) or value.decode()
        except UnicodeError:
            return base64.b64encode(value).decode()
    return str(value)
