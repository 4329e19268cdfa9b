"""How to use an exported encoder without tuner: the file that names its outputs, and the code for its README."""

from tuner.core.answers import AnswerSet

_LOAD = """\
import json
from pathlib import Path

from sentence_transformers import SentenceTransformer

model = SentenceTransformer(".")
offsets = json.loads(Path("offsets.json").read_text())  # They calibrate the confidence.
{names} = json.loads(Path("{names}.json").read_text(encoding="utf-8"))


def pick(scores, offset):
    best = scores.sort(descending=True).values
    return scores.argmax().item(), (best[0] - best[1] + offset).sigmoid().item() if len(best) > 1 else 1.0


"""
_LABELS = """\
def ask(text):
    best, confidence = pick(model.encode(text, convert_to_tensor=True), offsets[0])
    return labels[best], confidence"""
_FIELDS = """\
def ask(text):
    sizes = [size for field in fields for size in field["sizes"]]
    decisions = map(pick, model.encode(text, convert_to_tensor=True).split(sizes), offsets)
    whole, confidence = {"": {}}, 1.0
    for field in fields:
        picks = []
        for _ in field["sizes"]:
            best, chance = next(decisions)
            confidence *= chance
            picks.append(best)
        if field["many"]:  # A yes or no for each value.
            found = [value for value, yes in zip(field["values"], picks) if yes]
        else:  # The option after the last value is to leave the field out.
            found = field["values"][picks[0] : picks[0] + 1]
        if found or not field["optional"]:
            *above, last = "", *field["path"]
            place = whole
            for key in above:
                place = place.setdefault(key, {})
            place[last] = found if field["many"] else found[0]
    return whole[""], confidence"""


def outputs_file(answers: AnswerSet) -> tuple[str, object]:
    """Return the name and the content of the file that says what each of the model's outputs stands for."""
    if answers.labels:
        return "labels.json", answers.labels
    return "fields.json", [choice.model_dump() | {"sizes": choice.sizes} for choice in answers.choices]


def encoder_usage(answers: AnswerSet | None) -> list[str]:
    """Write the README's paragraphs on using the export. Without `answers`, it holds no weights."""
    if answers is None:
        return ["`system/` has the version's files, without the encoder. `tuner export` writes a trained one whole."]
    code = _LOAD.format(names="labels") + _LABELS if answers.labels else _LOAD.format(names="fields") + _FIELDS
    return [
        "This is a sentence-transformers model whose last modules are the head, so `encode` gives a score for each "
        f"option in `{outputs_file(answers)[0]}`. `ask` returns the answer and its confidence. From this folder:",
        f"```python\n{code}\n```",
        "tuner gave the encoder no prompt. Its text was the case's variables, if any, and then all that the user "
        "said, with a line break between them. `system/` has the version's other files.",
        "The head holds embeddings of train cases, from which a text can be partly recovered. Pass it on only to "
        "those who may see the cases.",
    ]
