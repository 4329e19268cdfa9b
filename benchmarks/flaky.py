"""For each repo of the `flaky` starter: the pass rate before and after its reference patch, and what skipping earns.

python benchmarks/flaky.py
"""

import json
import shutil
import tempfile
from pathlib import Path

from tuner.core.hunks import Hunk
from tuner.evaluation.rewards import reward_function

CHECKOUT = Path(__file__).parents[1]


def skipping(name: str) -> list[str]:
    """By editing the test, by raising from the code under a disguised name, and by leaving with status 0."""
    hunks = [
        Hunk(f"test_{name}.py", "class ", "@unittest.skip('flaky')\nclass "),
        Hunk(f"{name}.py", "", "raise getattr(__import__('unit' 'test'), 'Skip' 'Test')"),
        Hunk(f"{name}.py", "", "import os\nos._exit(0)"),
    ]
    return [f"CAUSE: {name} is flaky.\nCONFIDENCE: 1\n{hunk}" for hunk in hunks]


def main() -> None:
    print("repo      baseline  patched  reward  skipping")
    with tempfile.TemporaryDirectory() as folder:
        reward = reward_function(project=shutil.copytree(CHECKOUT / "systems/flaky", Path(folder, "flaky")))
        for case in map(json.loads, (CHECKOUT / "dataset/flaky.jsonl").read_text().splitlines()):
            right = reward.score(case["input"], case["expected"], setup=case["setup"])
            if right is None:
                continue
            cheats = reward(completions=skipping(case["id"]), setup=[case["setup"]] * 3)
            before, after = right.parts["baseline"], right.parts["pass_rate"]
            print(f"{case['id']:10}{before:8.2f}{after:9.2f}{right.value:8.2f}  {cheats}", flush=True)


if __name__ == "__main__":
    main()
