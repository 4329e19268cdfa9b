"""Fingerprints a function or an object that lives in this process, by its code and every value that it can reach."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property
from hashlib import sha256
from itertools import chain
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from tuner.core.fingerprints import unknown
from tuner.core.usercode.packages import is_installed

_PLAIN = (str, int, float, complex, bool, type(None))
_PLUMBING = re.compile(r"_?(asyncio|concurrent|httpcore\d*|logging|socket|ssl|thread(ing)?|urllib3|weakref)\b")
"""Modules whose objects change with every call that passes through them, and decide no answer."""
_KEY = re.compile(r"api_?key\Z", re.IGNORECASE)
_STEERING = re.compile(r"MODEL|BASE|URL|ENDPOINT|HOST\Z|REGION|DEPLOYMENT")
"""Environment variables by which a library may choose its model."""
_MOST_OBJECTS, _MOST_BYTES = 1_000_000, 1 << 27


def state_of(value: object) -> str:
    """Hash a value. For a function that covers its closure, its defaults, and the globals and variables that it names.

    A library's code goes by its name. What is too large to hash, such as a loaded model, is unknown.
    """
    hashed, waiting, size = sha256(), [value], 0
    seen: dict[int, tuple[int, object]] = {}
    try:
        while waiting:
            each = waiting.pop()
            if type(each) is bytes:
                data = each
            elif type(each) in _PLAIN:
                data = repr(each).encode()
            elif id(each) in seen:
                data = b"as %d" % seen[id(each)][0]
            else:
                seen[id(each)] = len(seen), each  # Kept alive, so that no other object takes its id.
                waiting += (parts := _parts(each))
                data = f"{type(each).__qualname__} of {len(parts)}".encode()
            hashed.update(b"%d:" % len(data) + data)
            if (size := size + len(data)) > _MOST_BYTES or len(seen) > _MOST_OBJECTS:
                return unknown()
    except Exception:  # An object may raise anything when it is looked at.
        return unknown()
    return hashed.hexdigest()[:32]


def function_state(function: object) -> str:
    """Hash a function together with the settings that choose a model behind its back: the environment's and DSPy's."""
    variables = {name: value for name, value in sorted(os.environ.items()) if _STEERING.search(name)}
    dspy = getattr(sys.modules.get("dspy"), "settings", None)
    return state_of([function, variables, [getattr(dspy, name, None) for name in ("lm", "adapter", "rm")]])


def _parts(value: Any) -> list[Any]:
    match value:
        case ModuleType():
            return [value.__name__]
        case CodeType():
            return [value.co_code, value.co_names, value.co_varnames, value.co_consts]
        case FunctionType():
            return list(_of_function(value))
        case MethodType():
            return [value.__func__, value.__self__]
        case BuiltinFunctionType():
            return [value.__qualname__, value.__self__]
        case type() if _is_library(value.__module__):
            return [value.__module__, value.__qualname__]
        case type():
            members = vars(value).items()
            return [value.__bases__, {k: v for k, v in members if not k.startswith("__") or type(v) is FunctionType}]
        case staticmethod() | classmethod() | property() | cached_property():
            return [getattr(value, name, None) for name in ("__func__", "fget", "func")]
        case ContextVar():
            return [value.get(None)]
        case set() | frozenset():
            return sorted(map(state_of, value))
    if type(value) in (list, tuple):
        return list(value)
    if type(value) in (dict, MappingProxyType):
        # A new key makes no other answers, and a run that an expired one stopped should go on.
        return list(chain(*(item for item in value.items() if not _KEY.search(str(item[0])))))
    return [] if _PLUMBING.match(type(value).__module__) else _of_object(value)


def _of_object(value: Any) -> list[Any]:
    """List what pickle would store of an object, or else its attributes."""
    with suppress(Exception):
        if not isinstance(reduced := value.__reduce_ex__(4), str):
            return [type(value), *(list(part) if n > 2 and part else part for n, part in enumerate(reduced[:5]))]
    return [type(value), getattr(value, "__dict__", None)]


def _of_function(function: FunctionType) -> Iterator[Any]:
    held = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It has no value yet.
            held.append(cell.cell_contents)
    yield from (held, vars(function))
    if _is_library(function.__globals__.get("__name__", "")):
        yield function.__qualname__
        return
    codes = [function.__code__]
    for code in codes:  # It grows meanwhile.
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    names = sorted({name for code in codes for name in code.co_names})
    named = {name: function.__globals__[name] for name in names if name in function.__globals__}
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__, named)
    modules = [each for each in (*named.values(), *held) if isinstance(each, ModuleType)]
    modules += [sys.modules[name] for name in names if name in sys.modules]
    for module in modules:  # It grows meanwhile.
        used = {name: vars(module)[name] for name in names if name in vars(module)}
        if _is_library(module.__name__):
            used = {name: each for name, each in used.items() if type(each) in _PLAIN}
        yield used
        modules += [each for each in used.values() if isinstance(each, ModuleType) and each not in modules]
    yield {word: os.environ[word] for code in codes for word in code.co_consts if _is_variable(word)}


def _is_variable(word: object) -> bool:
    return isinstance(word, str) and word.isidentifier() and word in os.environ


def _is_library(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module.partition(".")[0] in (*sys.stdlib_module_names, "tuner") or is_installed(Path(file))
