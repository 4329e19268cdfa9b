"""`export`: a version as plain files, in a new folder that appears whole or not at all."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import get_args

from tuner.agent.cascade import unfitted
from tuner.agent.labels import labels_of
from tuner.agent.midway import Question
from tuner.agent.prompt import opening
from tuner.core.adapters import CONFIG, WEIGHTS, adapter_hash
from tuner.core.config.agents import Agent
from tuner.core.errors import InputError, TunerError, suggest
from tuner.core.events import Event
from tuner.core.messages import Adapter
from tuner.core.record import Record
from tuner.core.system import System
from tuner.loop.workspace import Workspace
from tuner.models.connection import open_connection
from tuner.models.encoder.detect import is_encoder
from tuner.models.local.backend import LocalBackend
from tuner.models.local.hardware import ROUNDINGS
from tuner.models.local.plain import TEMPLATE, plain_use
from tuner.models.providers import traits
from tuner.models.wire import chat
from tuner.project.shipping.card import Card, make_card
from tuner.project.shipping.encoder import outputs_file
from tuner.project.shipping.readme import SECOND, Contents, Form, readme
from tuner.project.shipping.release import Release, take, warn_if_behind
from tuner.storage import durable
from tuner.systems.keys import refuse_keys
from tuner.systems.secrets import texts_of
from tuner.systems.tracking import covers

_DTYPES = ("float32", "bfloat16", "float16")


class Export(Record):
    """What `export` wrote, and where."""

    version: str
    hash: str
    form: Form
    folder: Path
    files: dict[str, int]
    """Each with its size in bytes."""
    card: Card


def export(
    workspace: Workspace,
    name: str | int | None,
    form: Form | None,
    out: Path | None,
    agent: str | None,
    dtype: str | None,
) -> Export:
    """Write a version into a new folder: its prompts, its adapter, or a merged model."""
    _check_choices(form, dtype)
    release = take(workspace, name, with_weights=form != "prompts")
    refuse_keys(release.root, texts_of(release.system), version=release.version.version)
    version, chosen = release.version, _agent(release, agent)
    wanted, form = form, form or _usual_form(release, chosen)
    folder = _destination(workspace, release, out or Path(f"{version.version}-{form}"))
    warn_if_behind(workspace, name, release)
    with durable.building(folder) as staging:
        card = _write_agent(workspace, release, chosen, form, dtype, staging)
        if chosen and (cascade := chosen.cascade):
            release.system.document.refuse(unfitted(release.system.config))
            second = release.system.config.agents[cascade.to]
            like_first = wanted == "prompts" or (second.adapter and not _is_encoder(release, second))
            its_form = wanted if wanted and like_first else _usual_form(release, second)
            _write_agent(workspace, release, second, its_form, dtype if like_first else None, staging / SECOND)
            durable.write_atomic(staging / "cascade.json", _json({"threshold": cascade.threshold, "second": SECOND}))
        files = {p.relative_to(staging).as_posix(): p.stat().st_size for p in sorted(staging.rglob("*")) if p.is_file()}
    if not card.scores:
        workspace.emit(
            Event("notice", f"The README has no score. Run `tuner eval {version.version}` and export again.")
        )
    return Export(version=version.version, hash=version.hash, form=form, folder=folder, files=files, card=card)


def _is_encoder(release: Release, agent: Agent | None) -> bool:
    return bool(agent and is_encoder(release.system.config.routes[agent.model], release.root))


def _usual_form(release: Release, agent: Agent | None) -> Form:
    return ("merged" if _is_encoder(release, agent) else "adapter") if agent and agent.adapter else "prompts"


def _write_agent(
    workspace: Workspace, release: Release, agent: Agent | None, form: Form, dtype: str | None, folder: Path
) -> Card:
    """Write one agent's weights, prompt files and README, and return the card in that."""
    card = make_card(workspace, release.version, _adapter_hash(release.system, agent))
    encoder = _is_encoder(release, agent)
    if form == "prompts":
        contents = Contents(form, release, agent, encoder=encoder)
    else:
        contents = _write_weights(form, release, agent, dtype or "float32", folder)
    for path, data in [
        *_prompt_files(release, None if encoder else agent),
        ("README.md", readme(contents, card).encode()),
    ]:
        runs = path.startswith("system/") and path.removeprefix("system/") in release.version.executable
        with durable.replacing(folder / path, executable=runs) as file:
            file.write(data)
    return card


def _check_choices(form: str | None, dtype: str | None) -> None:
    for noun, given, choices in (("form", form, get_args(Form)), ("dtype", dtype, _DTYPES)):
        if given is not None and given not in choices:
            raise InputError(f"There is no {noun} '{given}'.", suggest(given, choices))
    if dtype and form != "merged":
        raise InputError("Only a merged model has a dtype to choose.", "Add --as merged, or leave out --dtype.")


def _agent(release: Release, name: str | None) -> Agent | None:
    config = release.system.config
    if name is not None and name not in config.agents:
        raise InputError(f"{release.version.version} has no agent '{name}'.", suggest(name, config.agents))
    return config.agents.get(name or config.entry)


def _destination(workspace: Workspace, release: Release, out: Path) -> Path:
    folder, layout = out.expanduser().resolve(), workspace.layout
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} exists already.", "Name a new folder with --out, or remove this one.")
    if folder == Path.cwd() or folder.is_mount():
        raise InputError(f"An export cannot take the place of {folder}.", "Name a new folder inside it with --out.")
    inside = folder.relative_to(layout.root).as_posix() if folder.is_relative_to(layout.root) else None
    roots = [*workspace.roots, *release.version.roots]
    if any(map(folder.is_relative_to, (layout.dataset, layout.systems, layout.local))) or (
        inside and covers(roots, f"{inside}/file")
    ):
        raise InputError(
            f"Cannot export to {inside}, which is among the project's own files.", "Name another folder with --out."
        )
    return folder


def _write_weights(form: Form, release: Release, agent: Agent | None, dtype: str, folder: Path) -> Contents:
    """Write the adapter or the merged model, once the adapter has loaded, whole, on its base."""
    system = release.system
    if agent is None or agent.adapter is None:
        hint = "Export it with --as prompts, or look for a fine-tuned version in `tuner log`."
        raise InputError(f"{release.version.version} has no adapter.", hint)
    route, adapter = system.config.routes[agent.model], system.adapter(agent.adapter)
    backend = open_connection(route, release.root).batched if traits(route.provider, release.root).trainable else None
    if not isinstance(backend, LocalBackend):
        raise InputError(f"The adapter '{adapter.name}' needs a local model.", "Use --as prompts to export the rest.")
    if backend.is_encoder:
        return _write_encoder(Contents(form, release, agent, backend.source, dtype), backend, adapter, folder)
    if form == "merged":
        from tuner.models.local.merging import save_merged

        rounding = route.provider.dtype if route.provider.dtype in ROUNDINGS else ""
        base = save_merged(backend.source, rounding, adapter, backend.route.model.params, dtype, folder)
        return Contents(form, release, agent, base.source, dtype, plain_use(base, backend.route.model.params))
    backend.base.adapter(adapter)
    for name in (CONFIG, WEIGHTS):
        durable.write_atomic(folder / name, system.read(f"{agent.adapter}/{name}"))
    if template := backend.chat.template:
        durable.write_atomic(folder / TEMPLATE, template.encode())
    use = plain_use(backend.base, backend.route.model.params)
    return Contents(form, release, agent, backend.source, backend.placement.weights, use)


def _write_encoder(contents: Contents, backend: LocalBackend, adapter: Adapter, folder: Path) -> Contents:
    if contents.form != "merged" or contents.dtype != "float32":
        raise InputError("An encoder is exported whole, with its head, in float32.", "Leave out --as and --dtype.")
    backend.load(adapter)
    from tuner.models.encoder.saving import save_encoder

    labels = labels_of(contents.release.system, contents.agent) if contents.agent else []
    answers, offsets = save_encoder(backend.source, adapter, labels, folder)
    name, outputs = outputs_file(answers)
    durable.write_atomic(folder / name, _json(outputs))
    durable.write_atomic(folder / "offsets.json", _json(offsets))
    return replace(contents, answers=answers, encoder=True)


def _adapter_hash(system: System, agent: Agent | None) -> str | None:
    """Hash the agent's adapter without reading its weights, which a clone may lack and still export prompts."""
    if not (agent and agent.adapter):
        return None
    files = {path.removeprefix(f"{agent.adapter}/"): sha for path, sha in system.under(agent.adapter).items()}
    return adapter_hash(files, system.objects.read)


def _prompt_files(release: Release, agent: Agent | None) -> Iterator[tuple[str, bytes]]:
    system = release.system
    for path in system.files:
        if not covers(release.version.roots, path):
            raise TunerError(f"{release.version.version} holds {path}, which is outside its tracked paths.")
        if not path.startswith("adapters/"):
            yield f"system/{path}", system.read(path)
    if agent:
        fixed = agent.examples if agent.examples and not agent.examples.nearest else None
        same_for_all = agent.model_copy(update={"examples": fixed, "memory": None})
        messages, _ = opening(system, same_for_all, Question(id="(export)", input="{{input}}"))
        yield "messages.json", _json([chat.write_message(message) for message in messages])
        if labels := labels_of(system, agent):
            yield "labels.json", _json(labels)


def _json(value: object) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode()
