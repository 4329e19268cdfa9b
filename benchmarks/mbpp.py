"""Grade MBPP's reference solutions in the sandbox, and the same solutions with every function's body emptied.

python benchmarks/mbpp.py path/to/sanitized-mbpp.json
"""

import argparse
import ast
import json
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tuner.evaluation.rewards import reward_function


def emptied(code: str) -> str:
    tree = ast.parse(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.body = [ast.Pass()]
    return ast.unparse(tree)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    tasks = json.loads(arguments.data.read_text(encoding="utf-8"))
    checks = [[{"type": "code", "tests": task["test_list"], "setup": task["test_imports"]}] for task in tasks]
    reward = reward_function()
    for name, change, wanted in (("reference", str, 1), ("emptied", emptied, 0)):
        began, spent = time.monotonic(), processor_seconds()
        with ThreadPoolExecutor(arguments.workers) as pool:
            codes = [change(task["code"]) for task in tasks]
            scores = list(pool.map(lambda code, check: reward.score("", code, checks=check), codes, checks))
        passed = sum(score is not None and score.value == 1 for score in scores)
        cost = f"{time.monotonic() - began:.0f} s, {processor_seconds() - spent:.0f} s of processor time"
        print(f"{name}: {passed} of {len(tasks)} pass ({cost})")
        for task, score in zip(tasks, scores, strict=True):
            if score is None or score.value != wanted:
                print(f"  task {task['task_id']}: {score.feedback if score else 'not graded'}")


def processor_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


if __name__ == "__main__":
    main()
