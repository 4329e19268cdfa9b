"""An export's README.md: the card in words, and how to use the files without tuner."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

from tuner.core.answers import AnswerSet
from tuner.core.config.agents import Agent
from tuner.core.config.models import Route
from tuner.core.messages import Params
from tuner.core.places import is_place
from tuner.core.text import count
from tuner.models.local.plain import TEMPLATE, PlainUse
from tuner.models.local.source import Source
from tuner.project.shipping.card import Card, Claim, Training
from tuner.project.shipping.encoder import encoder_usage
from tuner.project.shipping.release import Release

Form = Literal["prompts", "adapter", "merged"]

SECOND = "second"
"""The folder of a cascade's second agent."""
_TITLES = {"prompts": "prompt files", "adapter": "LoRA adapter", "merged": "merged model"}
_METHODS = {"head": "A head fitted", "fine-tuning": "Fine-tuning"}
_ROLES = {
    "test": "held out",
    "dev": "used to choose between candidates",
    "train": "learnt from",
    "all": "includes cases that were learnt from",
}
_ASK = """\
messages = json.loads(Path("messages.json").read_text(encoding="utf-8"))
{labels}

def ask(text):
    chat = [*messages, {{"role": "user", "content": text}}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False){lead}
    inputs = tokenizer(prompt, add_special_tokens=False, return_token_type_ids=False, return_tensors="pt")
    start = inputs["input_ids"].shape[1]
{allowed}    output = model.generate({options})
    return tokenizer.decode(output[0, start:], skip_special_tokens=True)"""
_LABELS = """\
labels = json.loads(Path("labels.json").read_text(encoding="utf-8"))
end = {end}  # the token that closes a reply
spelt = [[*tokenizer.encode(label, add_special_tokens=False), end] for label in labels]
"""
_ALLOWED = """
    def allowed(_, tokens):
        said = tokens[start:].tolist()
        return [each[len(said)] for each in spelt if each[:-1][: len(said)] == said] or [end]

"""


@dataclass(frozen=True)
class Contents:
    """What an export holds, as far as its README must know."""

    form: Form
    release: Release
    agent: Agent | None
    """None for the user's own application."""
    source: Source | None = None
    """The base model, if weights are exported. The fields after it are about those."""
    dtype: str = ""
    use: PlainUse | None = None
    answers: AnswerSet | None = None
    """What an exported encoder chooses from."""
    encoder: bool = False

    @property
    def route(self) -> Route | None:
        return self.release.system.config.routes[self.agent.model] if self.agent else None


def readme(contents: Contents, card: Card) -> str:
    parts = [
        *_front_matter(contents),
        f"# {contents.release.version.version}: {_TITLES[contents.form]}",
        _listed(_identity(contents)),
        "## How it scored",
        *_scores(card),
        "## What it was trained on",
        *_origins(card, contents),
        "## Using it",
        *_cascade(contents),
        *_use(contents, card),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _front_matter(contents: Contents) -> Iterator[str]:
    if source := contents.source:
        library, task = "peft" if contents.form == "adapter" else "transformers", "text-generation"
        if contents.encoder:
            library, task = "sentence-transformers", "text-classification"
        base = f"base_model: {json.dumps(source.name)}\n" if source.from_hub else ""
        yield f"---\n{base}library_name: {library}\npipeline_tag: {task}\n---"


def _identity(contents: Contents) -> Iterator[str]:
    release, source, route = contents.release, contents.source, contents.route
    tags = f", tagged {', '.join(map(_code, release.tags))}" if release.tags else ""
    yield f"Exported by tuner from the system `{release.version.hash}`{tags}."
    if source:
        mark = "commit" if source.from_hub else "a folder, with the fingerprint"
        yield f"Base model: {_code(source.name)}, {mark} `{source.revision}`. Its licence applies."
    elif route:
        name = PurePath(route.model.name)
        yield f"Model: {_code(name.name if name.is_absolute() else route.model.name)}."
    if (
        route
        and not contents.encoder
        and (params := route.model.params.model_dump(exclude={"extra"}, exclude_defaults=True))
    ):
        yield f"Sampling: {', '.join(_code(f'{name}={json.dumps(value)}') for name, value in params.items())}."


def _scores(card: Card) -> Iterator[str]:
    first = card.changes[0].version
    if card.scores:
        rows = [
            (s.split, f"{s.cases:,}", _percent(s.score, s.passed), _percent(s.first, s.first_passed), _ROLES[s.split])
            for s in card.scores
        ]
        yield _table(("split", "cases", "this version", first, "these cases"), rows)
    else:
        yield "It has no score on the cases that the project was last measured on."
    yield from map(_proof, card.proofs)
    if not card.proofs:
        yield "No proof on held-out cases ended at this version, so it is not shown to be better than another."
    for audit in card.audits:
        yield " ".join([f"Audit against {audit.first}: **{audit.verdict}**.", audit.summary, *audit.remarks])


def _proof(claim: Claim) -> str:
    again = f" It was proof number {claim.number} on those cases, and held to a stricter level." * (claim.number > 1)
    means = f" (mean scores; {claim.passed['before']:,} → {claim.passed['after']:,} passed)" if claim.passed else ""
    digits = 1 if min(abs(claim.low or 1), abs(claim.high or 1)) >= 0.001 else 4
    low, high = (f"{end * 100:+.{digits}f}" if end else "0.0" for end in (claim.low, claim.high))
    return (
        f"Proof against {claim.first}: **{claim.verdict}**. From {claim.before:.1%} to {claim.after:.1%} on "
        f"{count(claim.cases, 'test case')}{means}; the {claim.confidence * 100:.4g}% interval of the change is "
        f"{low} to {high} points.{again}"
    )


def _origins(card: Card, contents: Contents) -> Iterator[str]:
    rows = [
        (c.version, f"the {c.lever} lever" if c.lever else "hand", f"{c.cases:,}" if c.cases else "-")
        for c in card.changes
    ]
    yield _table(("version", "made by", "from train cases"), rows)
    if card.trainings:
        start = "from the base model" if card.from_scratch else "from an adapter of which there is no record"
        yield f"The adapter comes of {count(len(card.trainings), 'training')}, starting {start}:"
        yield "\n".join(f"{number}. {_training(each)}" for number, each in enumerate(card.trainings, 1))
    elif contents.agent and contents.agent.adapter:
        yield "The project has no further record of how the adapter was trained."


def _training(training: Training) -> str:
    sources = ", ".join(f"{name} {number:,}" for name, number in training.sources.items())
    curve, ends = ("Mean reward", training.rewards) if training.rewards else ("Loss", training.losses)
    settings = training.settings | ({} if training.seed is None else {"seed": training.seed})
    sentences = [
        f"{_METHODS.get(training.method, training.method.upper())} on {count(training.cases, 'case')}"
        + (f" ({sources})" if sources else ""),
        ends and f"{curve} {ends[0]:.3g} at the first step, {ends[1]:.3g} at the last",
        training.ran_on and f"Ran on {training.ran_on}",
        settings and _code(" ".join(f"{name}={json.dumps(value)}" for name, value in settings.items())),
    ]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def _cascade(contents: Contents) -> Iterator[str]:
    if not (cascade := contents.release.system.config.cascade):
        return
    yield "**The scores are those of a cascade of two agents.**"
    if contents.agent and contents.agent.cascade:
        yield (
            f"This is the first. Use its answer if its confidence is above {cascade.threshold}, which `cascade.json` "
            f"has too, and otherwise ask the agent in `{SECOND}/`. A language model's confidence is the product of the "
            "probabilities of its reply's tokens."
        )
    else:
        yield "This one answered only where the first was not sure."


def _use(contents: Contents, card: Card) -> Iterator[str]:
    if contents.encoder:
        yield from encoder_usage(contents.answers)
        return
    text = "`system/` has the version's files at their paths, without adapters."
    if any(map(is_place, contents.release.system.files)):
        text += " One that is named `FILE#NAME` has the text of the string NAME in that file."
    if contents.agent:
        text += " `messages.json` has the messages that come before the user's."
    yield text
    if labels := bool(contents.agent and contents.agent.labels):
        yield _labels_note(card)
    if contents.source and contents.route and contents.use:
        base = contents.source if contents.form == "adapter" else None
        code = _snippet(base, contents.dtype, contents.route.model.params, contents.use, labels=labels)
        yield f"From this folder:\n\n```python\n{code}\n```"
    if gaps := list(_gaps(contents)):
        yield "These files alone do not do all that was scored. `tuner.load` and `tuner serve` do."
        yield _listed(gaps)
    config = contents.release.system.config
    if any(a.examples or a.memory for a in config.agents.values()) or (config.app and config.app.examples):
        yield "The worked examples and notes in these files may quote train cases. Read them before you pass them on."


def _snippet(base: Source | None, dtype: str, params: Params, use: PlainUse, *, labels: bool) -> str:
    """Write code that runs an adapter on `base`, or without one a merged model, on transformers and peft alone."""
    rounded = ", ".join(f"{name}={value!r}" for name, value in use.quantisation.items()) if base else ""
    imports = f"from transformers import {use.loader}, AutoTokenizer" + (", BitsAndBytesConfig" if rounded else "")
    place, note = '"."', ""
    if base:
        imports = f"from peft import PeftModel\n{imports}"
        place = json.dumps(base.name) + (f', revision="{base.revision}"' if base.from_hub else "")
        note = "" if base.from_hub else "  # the path to the base model's folder"
    options = ", ".join(["**inputs", *_options(params, use.longest, merged=base is None, labels=labels)])
    spelt, allowed = (_LABELS.format(end=use.end_token), _ALLOWED) if labels else ("", "")
    loading = f', device_map="cpu", quantization_config=BitsAndBytesConfig({rounded})' if rounded else ""
    own_template, lead = base and use.own_template, f" + {use.lead!a}" if labels and use.lead else ""
    lines = [
        f"import json\nfrom pathlib import Path\n\n{imports}\n",
        f"tokenizer = AutoTokenizer.from_pretrained({place}){note}",
        *([f'tokenizer.chat_template = Path("{TEMPLATE}").read_text(encoding="utf-8")'] if own_template else []),
        f'model = {use.loader}.from_pretrained({place}, dtype="{dtype}"{loading})',
        *(['model = PeftModel.from_pretrained(model, ".")'] if base else []),
        _ASK.format(labels=spelt, allowed=allowed, options=options, lead=lead),
    ]
    return "\n".join(lines)


def _options(params: Params, longest: int, *, merged: bool, labels: bool) -> Iterator[str]:
    """Yield the arguments of `generate`. A merged model has its length and sampling in its own generation config."""
    if labels:
        yield "prefix_allowed_tokens_fn=allowed, max_new_tokens=max(map(len, spelt))"
    elif not merged:
        yield f"max_new_tokens={longest}"
    if params.stop and not labels:
        yield f"stop_strings={params.stop!a}, tokenizer=tokenizer"
    if not merged:
        sampling = f"True, temperature={params.temperature}, top_p={params.top_p or 1.0}, top_k=0"
        yield f"do_sample={sampling if params.temperature else False}, repetition_penalty=1.0"


def _labels_note(card: Card) -> str:
    text = (
        "tuner held each reply to one of `labels.json`. By themselves, plain peft and transformers are not held to the "
        "labels, and give no confidence."
    )
    if any(training.settings.get("among_labels") for training in card.trainings):
        text += " **The adapter learnt only to choose among the labels, so it is of no use unless it is held to them.**"
    return text


def _gaps(contents: Contents) -> Iterator[str]:
    agent, system = contents.agent, contents.release.system
    if agent is None:
        return
    if agent.adapter and contents.form == "prompts":
        yield "The scores are with an adapter, which is not here. `tuner export --as adapter` has it."
    if (examples := agent.examples) and examples.nearest:
        by = f"the cosine of {_code(examples.embeddings.name)}'s embeddings" if examples.embeddings else "TF-IDF"
        yield f"Each input was shown the {examples.nearest} nearest of {_code(examples.file)} by {by}, nearest last."
    if agent.memory:
        yield f"Each input was shown the notes of {_code(agent.memory.file)} that bear on it."
    if agent.tools or agent.skills or agent.handoffs:
        yield "The agent had tools, skills or other agents to call on."
    if agent.prompt and "{{" in system.text(agent.prompt):
        yield "The prompt's `{{placeholders}}` were filled in for each input."
    if contents.source and contents.route and contents.route.model.stop and not agent.labels:
        yield "tuner cut a reply before the stop string. transformers leaves it in."
    if contents.use and contents.use.thinks:
        said = "The code above picks a label without thinking." if agent.labels else "transformers leaves it in."
        yield f"tuner let the model think, and took the thinking out of its reply. {said}"
    if contents.form == "merged" and contents.dtype != "float32":
        yield f"The merged weights were rounded to {contents.dtype}, which can change a reply."


def _percent(score: float | None, passed: int | None) -> str:
    if score is None:
        return "-"
    return f"{score:.1%}" if passed is None else f"mean {score:.1%}, {passed:,} passed"


def _code(text: str) -> str:
    return "`" + " ".join(text.replace("`", "'").split()) + "`"


def _listed(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headers, ["---"] * len(headers), *rows))
