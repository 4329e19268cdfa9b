"""How often the nearest few-shot example has the right label on Banking77, by TF-IDF and by embeddings.

python -m benchmarks.nearest DATA_DIR [MODEL]

Only train.csv is read: 10 rows of each intent are the examples, and the next 20 are the inputs.
"""

import sys
from pathlib import Path
from statistics import fmean

from benchmarks.weights.projects import banking77
from tuner.agent.retrieval import EmbeddingIndex, TextIndex
from tuner.core.config.models import EmbeddingSpec, Route, with_built_in
from tuner.core.events import ignore
from tuner.core.stop import Stop
from tuner.models.serving import ServingClient
from tuner.models.session import Session


def main(data: Path, name: str = "sentence-transformers/all-MiniLM-L6-v2") -> None:
    rows = banking77(data / "train.csv")
    shown, asked = ([(t, i) for i in rows for t in rows[i][part]] for part in (slice(10), slice(10, 30)))
    texts, spec = [text for text, _ in shown], EmbeddingSpec.model_validate(name)
    routes = {name: Route(with_built_in({})[spec.provider], spec)}
    model = Session(ServingClient(Stop(), ignore, Path()), routes, "", "nearest")
    words, meanings = TextIndex(texts), EmbeddingIndex(texts, name)
    for title, nearest in (("TF-IDF", words.nearest), (name, lambda *query: meanings.nearest(model, *query))):
        found = [[shown[n][1] == intent for n in nearest(text, 4)] for text, intent in asked]
        first, any_of = fmean(each[0] for each in found), fmean(map(any, found))
        print(f"{title}: the nearest is right for {first:.1%} of {len(asked):,} inputs, one of 4 for {any_of:.1%}")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), *sys.argv[2:])
