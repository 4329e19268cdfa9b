"""Generates docs/api.md from the signatures and docstrings of the public API."""

import ast
import inspect
import pkgutil
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from tuner.cli.reference.commands import EXIT_CODES
from tuner.cli.reference.settings import default_note, key_lists, records_in
from tuner.core.config.schema import attribute_docstrings
from tuner.evaluation.breakdown import Labelling
from tuner.experiments.spec import Spec
from tuner.graders.base import BaseGrader
from tuner.graders.grading import grader_types

SECTIONS = {
    "Optimize a function": (
        "tuner:optimize",
        "tuner:optimize_async",
        "tuner.api.arguments:OptimizeOptions",
        "tuner:Optimized",
    ),
    "Work on a project": (
        "tuner:Project",
        "tuner.project.options:StartOptions",
        "tuner.dataset.store:CaseStore",
        "tuner:Event",
        "tuner.report.page:write_report",
        "tuner.report.page:Written",
        "tuner.report.page.refresh:refreshing",
    ),
    "Use a tuned version": ("tuner:load", "tuner:Tuned", "tuner:Response"),
    "Cases and graders": (
        *("tuner:Case", "tuner:Message", "tuner:Trajectory", "tuner:Score"),
        *("tuner.core.protocols:Grader", "tuner.core.protocols:Context", "tuner:reward_function"),
    ),
    "Environments": (
        *("tuner.core.episodes:Environment", "tuner:Step", "tuner.core.episodes:EnvironmentSpec"),
        "tuner.sandbox.repo:Manifest",
    ),
    "Levers": (
        *("tuner:Lever", "tuner:LeverContext", "tuner:Proposal", "tuner:Draft", "tuner:Workload", "tuner:Cleanup"),
        *("tuner.core.protocols:Pruning", "tuner.core.system:System", "tuner.core.protocols:Miss"),
        *("tuner.core.tries:Try", "tuner.core.protocols:Model", "tuner.models.structured:ask"),
    ),
    "Providers": (
        *("tuner.models.backend:Remote", "tuner.models.backend:Backend", "tuner:Request"),
        *("tuner.core.messages:Reply", "tuner.core.messages:Usage"),
    ),
    "Errors": ("tuner:TunerError", "tuner:InputError", "tuner:LockedError", "tuner:OutsideError", "tuner:LimitError"),
}
_ONLY = {
    "CaseStore": ("add", "cases", "get", "note", "notes"),
    "System": ("hash", "read", "text", "changed", "with_key"),
    "Tuned": ("__call__", "usage", "close"),
}
"""The public members of classes whose other members are internal."""
_WIDTH = 88
_OPENING = """\
# Python API

This page is generated from tuner's docstrings. For examples, see [optimize](optimize.md),
[using a tuned version](using.md) and [extending tuner](extending.md).

A version can be named as `"v03"`, `3`, a tag or the start of its hash. Signatures call that a `Name`.
"""
_GRADERS = """\
## Built-in graders

Name a [grader](graders.md) by its `type` in `tuner.yaml`, in a case's `checks` or in `reward_function`. Defaults are in
parentheses. Every grader takes these options:
"""
_EXPERIMENTS = """\
## Experiment files

These are the keys of the YAML file that `Project.experiment` and [`tuner experiment`](experiments.md) take.
"""
_RESULTS = """\
## Results

These are the records that `Project`'s methods return. With `--json`, a command prints the same fields.
"""


def api_page() -> str:
    """Return the text of docs/api.md."""
    parts = [_OPENING]
    for title, paths in SECTIONS.items():
        parts += [f"## {title}\n", *(part for path in paths for part in _entry(path))]
    codes = "".join(f"| {code} | {meaning} |\n" for code, meaning in EXIT_CODES.items())
    parts += ["## Exit codes\n", f"| Code | Meaning |\n| --- | --- |\n{codes}", *_graders()]
    parts += [_EXPERIMENTS, *key_lists(Spec, "", {}), _RESULTS]
    for name, record in sorted(_results().items()):
        parts += [f"### {name}\n", f"{inspect.getdoc(record)}\n", _attributes(record, defaults=False)]
    return "\n".join(filter(None, parts))


def _entry(path: str) -> Iterator[str]:
    """Yield the heading, signature and docstring of a function or a class, and then a class's members."""
    found = pkgutil.resolve_name(path)
    module, name = path.split(":")
    node = _definition(found)
    yield f"### {name}\n"
    if isinstance(node, ast.ClassDef):
        made = next((each for each in _methods(node) if each.name == "__init__" and name not in _ONLY), None)
        yield _signature(f"class {module}.{name}", made)
    else:
        yield _signature(f"{module}.{name}", node)
    yield f"{ast.get_docstring(node)}\n"
    if isinstance(node, ast.ClassDef):
        yield _attributes(found)
        for method in _methods(node):
            if _is_public(name, method.name) and not _is_property(method):
                yield from (f"#### {name}.{method.name.strip('_')}\n", _signature(method.name, method))
                yield f"{ast.get_docstring(method)}\n"


def _signature(name: str, node: ast.FunctionDef | ast.AsyncFunctionDef | None) -> str:
    """Write a signature as a block of code, with one parameter on each line if it is long."""
    if node is None:
        return f"```python\n{name}\n```\n"
    given = node.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + list(given.defaults)
    parameters = [_parameter(*pair) for pair in zip(positional, defaults, strict=True)]
    parameters += [f"*{_parameter(given.vararg)}"] if given.vararg else ["*"] if given.kwonlyargs else []
    parameters += [_parameter(*pair) for pair in zip(given.kwonlyargs, given.kw_defaults, strict=True)]
    parameters += [f"**{_parameter(given.kwarg)}"] if given.kwarg else []
    parameters = [each for each in parameters if each not in ("self", "cls")]
    start = f"{'async ' if isinstance(node, ast.AsyncFunctionDef) else ''}{name}("
    end = f") -> {ast.unparse(node.returns)}" if node.returns and node.name != "__init__" else ")"
    if len(text := start + ", ".join(parameters) + end) > _WIDTH:
        text = "\n".join([start, *(f"    {each}," for each in parameters), end])
    return f"```python\n{text}\n```\n"


def _parameter(argument: ast.arg, default: ast.expr | None = None) -> str:
    return ast.unparse(argument) + (f" = {ast.unparse(default)}" if default else "")


def _attributes(kind: type, defaults: bool = True) -> str:
    """List the public fields and properties of a class, with those that it inherits."""
    items = {}
    fields = kind.model_fields if issubclass(kind, BaseModel) else {}
    body = [statement for node in _with_bases(kind) for statement in (*node.body, ast.Pass())]
    for statement, following in pairwise(body):
        match statement:
            case ast.AnnAssign(target=ast.Name(id=name), annotation=annotation, value=value):
                if name in fields and fields[name].exclude:
                    continue
                plain = defaults and isinstance(value, ast.Constant | ast.List | ast.Tuple | ast.Dict)
                default = f" = {ast.unparse(value)}" if value and plain else ""
                doc = ast.get_docstring(ast.Module([following], []))
                known = fields[name].annotation if name in fields else None
                shape = (
                    " | ".join(map(repr, get_args(known))) if get_origin(known) is Literal else ast.unparse(annotation)
                )
                items[name] = (shape + default, doc)
            case ast.FunctionDef(name=name, returns=ast.expr() as returns) if _is_property(statement):
                if doc := ast.get_docstring(statement):
                    items[name] = (ast.unparse(returns), doc)
    return "".join(
        f"- `{name}: {shape}`" + (f": {' '.join(doc.split())}\n" if doc else "\n")
        for name, (shape, doc) in items.items()
        if _is_public(kind.__name__, name)
    )


def _graders() -> Iterator[str]:
    shared = [name for name in BaseGrader.model_fields if name != "type"]
    yield from (_GRADERS, _options(BaseGrader, shared))
    for name, grader in grader_types().items():
        own = [option for option in grader.model_fields if option not in BaseGrader.model_fields]
        yield from (f"### type: {name}\n", f"{inspect.getdoc(grader)}\n", _options(grader, own))


def _options(model: type[BaseModel], names: Sequence[str], indent: str = "") -> str:
    """List a grader's options as YAML names them, each followed by the keys that it holds."""
    docs, text = attribute_docstrings(model), ""
    for name in names:
        field = model.model_fields[name]
        text += f"{indent}- `{field.alias or name}`{default_note(field)}"
        text += f": {docs[name]}\n" if name in docs else "\n"
        for inner in records_in(field.annotation) if not indent else ():
            text += _options(inner, list(inner.model_fields), "    ") if inner is not model else ""
    return text


def _results() -> dict[str, type[BaseModel]]:
    """Find the records that `Project`'s methods return, and the records directly inside those."""
    project = pkgutil.resolve_name("tuner:Project")
    imports = (node for node in ast.walk(_module(inspect.getfile(project))) if isinstance(node, ast.ImportFrom))
    homes = {alias.name: node.module for node in imports for alias in node.names}
    returned = [ast.unparse(m.returns) for m in _methods(_definition(project)) if m.returns and m.name[0] != "_"]
    names = {word for text in returned for word in re.findall(r"\w+", text) if word in homes}
    records = [kind for name in sorted(names) for kind in records_in(pkgutil.resolve_name(f"{homes[name]}:{name}"))]
    above = {pkgutil.resolve_name(path) for paths in SECTIONS.values() for path in paths}
    inner = [kind for each in records for field in each.model_fields.values() for kind in records_in(field.annotation)]
    kinds: set[type[BaseModel]] = {*records, *inner, Labelling}
    found = kinds - above
    uses = Counter(each.__name__ for each in (*above, *found))
    return {each.__name__ + f" ({each.__module__})" * (uses[each.__name__] > 1): each for each in found}


def _is_public(owner: str, name: str) -> bool:
    return name in _ONLY[owner] if owner in _ONLY else not name.startswith("_")


def _is_property(method: ast.FunctionDef) -> bool:
    return any(ast.unparse(decorator).endswith("property") for decorator in method.decorator_list)


def _methods(node: ast.ClassDef) -> list[ast.FunctionDef]:
    return [each for each in node.body if isinstance(each, ast.FunctionDef)]


def _with_bases(kind: type) -> list[ast.ClassDef]:
    """Return the definitions of a class and of its bases in tuner. A TypedDict has its bases only in the source."""
    node, names = _definition(kind), vars(inspect.getmodule(kind))
    bases = [names.get(ast.unparse(base)) for base in node.bases]
    return [*(n for base in bases if base and base.__module__.startswith("tuner.") for n in _with_bases(base)), node]


def _definition(found: Any) -> Any:
    """Find a class or a function in its source, which reads the same under every version of Python."""
    body = _module(inspect.getfile(inspect.unwrap(found))).body
    return next(node for node in body if getattr(node, "name", None) == found.__name__)


@cache
def _module(file: str) -> ast.Module:
    return ast.parse(Path(file).read_text(encoding="utf-8"))
