"""A whole `tuner start` with default settings on eight Banking77 intents.

python benchmarks/banking77_loop.py DATA_DIR PROJECT_DIR

DATA_DIR holds Banking77's train.csv and test.csv. Run again, it resumes the project.
"""

import csv
import subprocess
import sys
from pathlib import Path

INTENTS = (
    "card_arrival",
    "exchange_rate",
    "change_pin",
    "terminate_account",
    "lost_or_stolen_phone",
    "age_limit",
    "request_refund",
    "top_up_failed",
)
TRAIN_ROWS = 40
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = f"Classify the bank customer's message as one of: {', '.join(INTENTS)}. Reply with the intent only.\n"


def extract(source: Path, target: Path, most: int | None) -> Path:
    """Each intent's first rows."""
    with source.open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    with target.open("w", newline="", encoding="utf-8") as file:
        chosen = [row for intent in INTENTS for row in [row for row in rows if row[1] == intent][:most]]
        csv.writer(file).writerows([rows[0], *chosen])
    return target


def main(data: Path, project: Path) -> None:
    def tuner(*arguments: object) -> None:
        subprocess.run([sys.executable, "-m", "tuner", "-C", project, *map(str, arguments)], check=True)

    if not (project / "tuner.yaml").exists():
        project.mkdir(parents=True, exist_ok=True)
        (project / "prompt.txt").write_text(PROMPT)
        tuner("init", "--model", MODEL, "--prompt", project / "prompt.txt")
        # The untuned model rambles, and no intent is longer than this.
        agents = project / "agents.yaml"
        agents.write_text(agents.read_text().replace("temperature: 0\n", "temperature: 0\n    max_tokens: 16\n"))
    columns = ("--input", "text", "--expected", "category")
    tuner("dataset", "add", extract(data / "train.csv", project / "train.csv", TRAIN_ROWS), *columns)
    tuner("dataset", "add", extract(data / "test.csv", project / "test.csv", None), *columns, "--split", "test")
    tuner("start")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]).resolve())
