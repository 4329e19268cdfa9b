"""A plain `init`, `dataset add` and `start` on all 77 intents of Banking77, beside a TF-IDF classifier.

python benchmarks/weights/banking77.py DATA_DIR PROJECT_DIR

DATA_DIR holds train.csv and test.csv. The project gets 10 train and 2 dev rows of each intent and the official test
rows, and no setting is touched. The classifier needs scikit-learn. Run again, it resumes the project.

The rows are drawn at random, and the model runs in float32. The recipe that tuner chooses for them was the best of
three, tried on 770 other rows of train.csv. The classifier is logistic regression on words and word pieces, with the
same train rows. The published results in docs/benchmarks.md also use 10 rows an intent, and were not run here.
"""

import sys
import time
from importlib.util import find_spec
from pathlib import Path

from projects import MODEL, add, banking77, tuner


def tf_idf(train: list[tuple[str, str]], test: list[tuple[str, str]]) -> float:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline, make_union

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    pieces = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    classifier = make_pipeline(make_union(words, pieces), LogisticRegression(C=100, max_iter=200))
    return classifier.fit(*zip(*train, strict=True)).score(*zip(*test, strict=True))


def main(data: Path, project: Path) -> None:
    train, test = banking77(data / "train.csv"), banking77(data / "test.csv")
    parts = {"train": (train, slice(10)), "dev": (train, slice(10, 12)), "test": (test, slice(None))}
    rows = {split: [(text, name) for name in of for text in of[name][part]] for split, (of, part) in parts.items()}
    began = time.monotonic()
    if not project.exists():
        project.parent.mkdir(parents=True, exist_ok=True)
        tuner(project.parent, "init", project, "--model", MODEL)
        add(project, "cases", ({"input": t, "expected": n, "split": s} for s in rows for t, n in rows[s]))
    proof = tuner(project, "start")["proof"]
    minutes = (time.monotonic() - began) / 60
    print(f"tuner: {proof['before']:.1%} to {proof['after']:.1%} on {proof['cases']} test rows, {minutes:.1f} minutes")
    if find_spec("sklearn"):
        print(f"TF-IDF with logistic regression: {tf_idf(rows['train'], rows['test']):.1%} on {len(rows['test'])}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]).resolve())
