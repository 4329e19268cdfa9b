"""Finding a user's Python function from `file.py:name` or `package.module:name`."""

import importlib
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from tuner.core.errors import InputError, suggest
from tuner.core.hashing import digest, hash_bytes

_importing = threading.RLock()


def source_hash(root: Path, reference: str) -> str:
    """Of the file that holds the function, without running it. Empty for an installed module.

    Line ends do not count, so that a CRLF checkout finds the scores that were recorded elsewhere.
    """
    file = _source_file(root, reference)
    return hash_bytes(file.read_bytes().replace(b"\r\n", b"\n")) if file else ""


def load_function(root: Path, reference: str) -> Callable[..., Any]:
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise InputError(f"'{reference}' does not name a function.", "Write it as file.py:function.")
    file = _source_file(root, reference)
    if file is None and where.endswith(".py"):
        raise InputError(f"There is no file {where}.", "Give its path from the project's folder.")
    with _importing:
        # At the end of the path, so that a user's file cannot stand in for a library that tuner imports late.
        folders = {str(root), str(file.parent if file else root)}
        sys.path.extend(sorted(folders - set(sys.path)))
        try:
            module = _from_file(file) if file and where.endswith(".py") else importlib.import_module(where)
        except (Exception, SystemExit) as error:
            raise InputError(f"{where} cannot be imported: {describe(error)}.", "Mend it, then run again.") from error
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        functions = [key for key, value in vars(module).items() if callable(value)]
        raise InputError(f"{where} has no function '{name}'.", suggest(name, functions))
    return function


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".rstrip(": .")


def _source_file(root: Path, reference: str) -> Path | None:
    where = reference.rpartition(":")[0]
    file = root / (where if where.endswith(".py") else where.replace(".", "/") + ".py")
    return file if file.is_file() else None


def _from_file(file: Path) -> ModuleType:
    source = file.read_bytes()
    name = f"tuner_user_{digest(str(file), source.hex())}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        try:
            # Compiled from the source, because cached bytecode can miss an edit made within the same second.
            exec(compile(source, file, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
