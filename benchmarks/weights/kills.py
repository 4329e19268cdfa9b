"""SIGKILL in each phase of a weights step on the real model, beside an unbroken run.

python benchmarks/weights/kills.py DATA_DIR WORK_DIR [sft|grpo]

It ends with 1 unless a run died in every phase and both projects have the same adapter.
"""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from projects import add, banking77, make, tuner
from rewards import INTENTS, PROMPT

PHASES = 9


def main(data: Path, work: Path, method: str = "sft") -> None:
    killed, rows = work / "killed", banking77(data / "train.csv")
    weights = {"steps": 1, "method": method, "sources": ["samples"], "epochs": 2, "grpo": {"steps": 8}}
    settings = {"levers": ["weights"], "weights": weights, "retention": {"classes": INTENTS[:1], "max_drop": 1}}
    make(killed, PROMPT, settings, max_tokens=8, labels=INTENTS)
    checks = {intent: [{"type": "exact", "value": intent}] for intent in INTENTS}
    add(killed, "cases", ({"input": t, "class": i, "checks": checks[i]} for i in INTENTS for t in rows[i][:12]))
    unbroken = shutil.copytree(killed, work / "unbroken")
    command = [sys.executable, "-m", "tests.killed_in_phase", str(killed)]
    died = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True).stdout.split()
    print(f"killed in: {', '.join(died)}")
    hashes = set()
    for folder in (killed, unbroken):
        tuner(folder, "start")
        adapter = hashlib.sha256((folder / "adapters/main/adapter_model.safetensors").read_bytes()).hexdigest()
        hashes.add(adapter)
        print(f"{folder.name}: adapter {adapter[:16]}")
    sys.exit(len(died) != PHASES or len(hashes) != 1)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]).resolve(), *sys.argv[3:])
