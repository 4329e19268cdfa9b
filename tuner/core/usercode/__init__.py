"""Loads a user's function from `file.py:name` or `package.module:name`, and fingerprints the code behind it.

`source` reads one file, `search` follows its imports, and `packages` gives versions. `loading` imports the code anew
after a change, and `isolation` imports another version's copy beside it.
"""

import inspect
import os
import pkgutil
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from tuner.core.errors import InputError, suggest
from tuner.core.fingerprints import unknown
from tuner.core.hashing import digest
from tuner.core.system import System
from tuner.core.usercode import loading
from tuner.core.usercode.packages import search_path
from tuner.core.usercode.search import MAX_DATA, Code, Search

_PYTHON = re.compile(r"(python|pypy)[\d.]*w?(\.exe)?")
_built_in = cache(pkgutil.resolve_name)
SCRIPTS = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".lua", ".go", ".r", ".ps1", ".jar")


def source_hash(root: Path, reference: str) -> str:
    """Fingerprint a function without running it. `load_function` then gives that very code."""
    code = function_code(root, reference)
    # A file that needs nothing else goes by its own hash.
    visible = next(iter(files.values())) if len(files := code.files) == 1 and not code.facts else code.visible
    return visible if loading.refresh(code) and code.known else unknown(visible)


def code_hash(function: object) -> str:
    """Hash the code of a function that was given as an object, and none of its values."""
    return digest(_statements(function, []))


def function_code(root: Path, reference: str, system: System | None = None) -> Code:
    """Find the code behind a function that runs in this process."""
    where, _, name = reference.rpartition(":")
    module = sys.modules.get(where)
    function = vars(module).get(name) if module else None
    if function is not None and (where == "__main__" or not getattr(module, "__file__", None)):
        return Code(root, live=code_hash(function), known=False)
    search = Search(root, system)
    search.places = [Path(place).absolute() for place in sys.path if place not in loading.added]
    search.places += _folders(root, where)
    return search.finish(known=add_entry(search, root, where))


def add_entry(search: Search, root: Path, where: str) -> bool:
    """Add a function's file or module to the search, and tell whether it was found."""
    if not where.endswith(".py"):
        return search.add_module(where, entry=True)
    search.add_file(Path(os.path.normpath(root / where)))
    return True


def command_code(root: Path, argv: Sequence[str], variables: Iterable[str] = (), system: System | None = None) -> Code:
    """Find the code behind a command as the config spells it, which is given those variables."""
    search, granted = Search(root, system), list(variables)
    search.add_variables(granted, needed=False)
    pythonpath = os.environ.get("PYTHONPATH", "") if "PYTHONPATH" in granted else ""
    return search.finish(known=add_command(search, root, argv, pythonpath))


def add_command(search: Search, root: Path, argv: Sequence[str], pythonpath: str) -> bool:
    """Add a command to the search, and tell whether it is Python. Of other programs, only scripts are followed."""
    named = [file for word in argv[1:] if search.exists(file := Path(os.path.normpath(root / word)))]
    program = Path(os.path.normpath(root / argv[0]))
    if _PYTHON.fullmatch(program.name):
        python, arguments = argv[0], list(argv[1:])
    else:
        own = search.exists(program) and (program.is_relative_to(root) or program.suffix in SCRIPTS)
        scripts = [program] * own + [file for file in named if file.suffix.lower() in SCRIPTS]
        if not (own and (line := re.match(rb"#!.*?(\S*python[\d.]*)\s", search.read(program)[:300]))):
            search.places += [*(file.parent for file in scripts), root]
            _add_scripts(search, root, scripts)
            return False
        python, arguments = os.fsdecode(line[1]), [str(program), *argv[1:]]
    if python in ("python", "python3") and not {"VIRTUAL_ENV", "CONDA_PREFIX"} & os.environ.keys():
        python = sys.executable
    search.places += search_path(shutil.which(str(root / python) if "/" in python else python) or python, pythonpath)
    while arguments and re.fullmatch("-[bBOqu]+", arguments[0]):
        del arguments[0]
    match arguments:
        case ["-m", module, *_]:
            found = search.add_module(f"{module}.__main__", entry=True)
        case ["-c", text, *_]:
            search.add_text(text.encode(errors="replace"), root / "-c")
            found = True
        case _:
            scripts = [Path(os.path.normpath(root / word)) for word in arguments if word.endswith(".py")]
            found = bool(arguments) and not arguments[0].startswith("-")
            for script in [Path(os.path.normpath(root / arguments[0]))] if found else scripts:
                search.ahead.insert(0, script.parent)
                search.add_file(script)
    search.add_data(named)
    return found


def load_function(root: Path, reference: str, home: Path | None = None, code: Code | None = None) -> Callable[..., Any]:
    """Import a user's function. `home` is a copy of the project with another version's files, and `code` its code."""
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise InputError(f"'{reference}' does not name a function.", "Write it as file.py:function.")
    home = home or root
    with loading.importing:
        if (module := loading.imported(root, home, where)) is None:
            if where.endswith(".py") and not (home / where).is_file():
                raise InputError(f"There is no file {where}.", "Give its path from the project's folder.")
            loading.refresh(code := code or function_code(root, reference))
            try:
                module = loading.import_entry(code, home, where, _folders(root, where))
            except (Exception, SystemExit) as error:
                cause = f"{where} cannot be imported: {describe(error)}."
                raise InputError(cause, "Fix it, then run again.") from error
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        functions = [key for key, value in vars(module).items() if callable(value)]
        raise InputError(f"{where} has no function '{name}'.", suggest(name, functions))
    return function


def load_plugin(kind: str, name: str, built_in: Mapping[str, str], root: Path) -> Any:
    """Import the class of a lever, provider or grader, by its built-in name or from the user's `file.py:Class`."""
    if name in built_in:
        return _built_in(built_in[name])
    if ":" not in name:
        own = "Name one of your own as file.py:Class."
        raise InputError(f"There is no {kind} '{name}'.", f"{suggest(name, built_in)} {own}")
    return load_function(root, name)


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".rstrip(": .")


def _folders(root: Path, where: str) -> list[Path]:
    """List where a function's own imports are looked for, after all that is installed."""
    file = root / (where if where.endswith(".py") else where.replace(".", "/") + ".py")
    return [root, Path(os.path.normpath(file.parent))] if where.endswith(".py") or file.is_file() else [root]


def _statements(function: Any, seen: list[object]) -> list[object]:
    """List the bytecode of a function that no file holds, as in a notebook, and of those beside it that it names."""
    function = inspect.unwrap(function)
    if not isinstance(function, FunctionType) or function in seen:
        return []
    seen.append(function)
    found: list[object] = []
    codes = [function.__code__]
    for code in codes:  # It grows meanwhile.
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
        constants = [repr(each) for each in code.co_consts if not isinstance(each, CodeType | frozenset)]
        named = (function.__globals__.get(name) for name in code.co_names)
        beside = [each for each in named if isinstance(each, FunctionType) and each.__module__ == function.__module__]
        found += [code.co_code.hex(), code.co_names, constants, *(_statements(each, seen) for each in beside)]
    return found


def _add_scripts(search: Search, root: Path, scripts: list[Path]) -> None:
    """Add scripts, and those that their text names, as `source lib.sh` and `require("./lib")` do."""
    for script in scripts:  # It grows meanwhile.
        if script.is_file() and script.stat().st_size > MAX_DATA:
            search.add_data([script])
            continue
        text = search.add_file(script, python=script.suffix == ".py")
        for word in dict.fromkeys(re.findall(rb"[\w./-]{3,200}", b"" if b"\0" in text else text)):
            if b"." in word:
                names = [os.fsdecode(word).lstrip("/") + end for end in ("", script.suffix)]
                files = (Path(os.path.normpath(base / name)) for base in (script.parent, root) for name in names)
                scripts += [file for file in files if file.suffix in SCRIPTS and search.exists(file)]
