"""Rewrites the rows of well-known public sets: BFCL, HumanEval, MBPP and Alpaca; and those of repository tasks."""

import ast
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tuner.core.errors import InputError
from tuner.dataset.readers import Table, open_table
from tuner.dataset.readers.cells import unpack, unpacked

Rewrite = Callable[[dict[str, Any]], dict[str, Any] | list[dict[str, Any]]]


MAPPINGS = {
    "BFCL": {"id": "id", "input": "question", "tools": "function", "checks": "possible_answer/"},
    "HumanEval": {"checks": "test, entry_point"},
    "MBPP": {
        "id": "task_id",
        "input": "prompt, with the function's signature",
        "expected": "code",
        "checks": "test_list",
    },
    "Alpaca": {"input": "instruction, then input"},
    "Repository tasks": {"setup": "repo, its test command and commits"},
}
_SETUP = {"repo": "repo", "test": "test", "test_command": "test", "commit": "commit", "tests_from": "tests_from"}


def recognise(table: Table, first: dict[str, Any], inputs: list[str]) -> tuple[str, Rewrite] | None:
    """Return the name and the rewriter of the set that a row is from. The user named `inputs` as the input."""
    if {"prompt", "entry_point", "test"} <= first.keys() and first.get("language", "python") == "python":
        return "HumanEval", _humaneval
    if inputs:
        return None
    if {"id", "question", "function"} <= first.keys() and isinstance(first["question"], list):
        return "BFCL", _bfcl(table)
    if {"code", "test_list"} <= first.keys() and isinstance(unpacked(first["test_list"]), list):
        return "MBPP", _mbpp
    if first.keys() & {"test", "test_command"} and _is_folder(first.get("repo"), table):
        return "Repository tasks", _repository_task
    if {"instruction", "input"} <= first.keys():
        return "Alpaca", _alpaca
    return None


def _is_folder(name: object, table: Table) -> bool:
    """Whether a `repo` is on this machine. In other sets, that column tells where a piece of code came from."""
    places = [at / name for at in (Path(), table.path.parent)] if name and isinstance(name, str) else []
    return any(map(os.path.isdir, places))


def _repository_task(row: dict[str, Any]) -> dict[str, Any]:
    setup = {key: str(row[name]) for name, key in _SETUP.items() if row.get(name)}
    setup |= {"hidden": unpack(row["hidden"])} if row.get("hidden") else {}
    rest = {name: value for name, value in row.items() if name not in (*_SETUP, "hidden")}
    return rest | {"setup": setup | (unpack(row.get("setup")) or {})}


def _bfcl(table: Table) -> Rewrite:
    path = table.path.parent / "possible_answer" / table.path.name
    answers = {}
    table.linked.append(path)
    if path.is_file():
        rows = (row for _, row in open_table(path).rows if isinstance(row, dict))
        answers = {row.get("id"): row.get("ground_truth") for row in rows}
    else:
        table.note(f"BFCL keeps its answers in {path}, which is not there.")

    def rewrite(row: dict[str, Any]) -> dict[str, Any]:
        if len(row["question"]) != 1:
            raise InputError("it is a BFCL case of several turns.", "Only single-turn BFCL files can be imported.")
        case = {"id": row["id"], "input": row["question"][0], "tools": row["function"]}
        if truth := answers.get(row["id"]):
            calls = [{"name": name, "accepted": accepted} for call in truth for name, accepted in call.items()]
            case["checks"] = [{"type": "tool_calls", "calls": calls}]
        return case

    return rewrite


def _humaneval(row: dict[str, Any]) -> dict[str, Any]:
    stub, test, name = (row[key].replace("\r\n", "\n") for key in ("prompt", "test", "entry_point"))
    if re.search(r"(?m)^def check\(", test) and not re.search(r"(?m)^check\(", test):
        test = f"{test.rstrip()}\n\ncheck({name.strip()})"
    case = {key: value for key, value in row.items() if key not in ("test", "entry_point")}
    check = {"type": "code", "tests": [test.strip("\n")]}
    if re.search(rf"(?m)^(async )?def {re.escape(name.strip())}\b", stub):  # Some sets of this layout ask in prose.
        check["stub"] = stub
        if (body := row.get("canonical_solution")) and body.lstrip("\r\n").startswith((" ", "\t")):
            case["canonical_solution"] = stub.rstrip() + "\n" + body.replace("\r\n", "\n")
    return case | {"checks": [check]}


def _mbpp(row: dict[str, Any]) -> dict[str, Any]:
    tests = unpack(row["test_list"])
    setup = unpack(row.get("test_imports")) or list(filter(None, [row.get("test_setup_code")]))
    return {
        "id": f"mbpp-{row['task_id']}",
        "input": f"{row.get('prompt') or row['text']}\n{_signature(row['code'], tests)}",
        "expected": row["code"].replace("\r\n", "\n"),
        "checks": [{"type": "code", "tests": tests, **({"setup": setup} if setup else {})}],
    }


def _signature(code: str, tests: list[str]) -> str:
    """Say how to define the function: the task does not name it, and the tests would give their answers away."""
    called = set(re.findall(r"(\w+)\s*\(", "\n".join(tests)))
    try:
        functions = [node for node in ast.parse(code).body if isinstance(node, ast.FunctionDef) and node.name in called]
    except (SyntaxError, ValueError, RecursionError):
        functions = []
    if not functions:
        return f"It is used like this: {tests[0]}"
    return "Define it in Python as " + " and ".join(f"`{f.name}({ast.unparse(f.args)})`" for f in functions) + "."


def _alpaca(row: dict[str, Any]) -> dict[str, Any]:
    rest = {name: value for name, value in row.items() if name != "instruction"}
    return rest | {"input": "\n\n".join(str(text) for text in (row["instruction"], row.get("input")) if text)}
