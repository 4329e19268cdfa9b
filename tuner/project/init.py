"""`init`: makes a new project, from a starter or around a model. No file that is already there is overwritten."""

import json
import os
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from urllib.parse import urlsplit

from tuner.agent.readable import read_prompt
from tuner.core.case import Case
from tuner.core.config.document import Document
from tuner.core.config.models import Provider, split_name
from tuner.core.config.variables import expand
from tuner.core.errors import InputError, suggest
from tuner.core.events import ignore
from tuner.core.layout import SETTINGS_FILES, SYSTEM_ROOTS, Layout, starters
from tuner.dataset.store import CaseStore
from tuner.loop.workspace import read_settings
from tuner.models.presets import PRESETS, checked_url, owner_of
from tuner.models.providers import PROVIDERS, traits
from tuner.storage import durable
from tuner.systems.store import VersionStore
from tuner.systems.tracking import is_litter

_PROMPT = "agents/main.md"
_MODELS = """\
providers:
  default:
{provider}
models:
  main:
    provider: default
    name: {model}
"""
_AGENTS = """\
# The model and the prompt. Each version holds this file, agents/ and adapters/.
{models}    temperature: 0

agents:
  main:
    model: main
    prompt: agents/main.md
"""
_ANALYST = "\n# The model that reads the wrong answers and rewrites the prompt.\nanalyst:\n"
_KEY = "api_key_env: {}  # the variable that holds the key, in .env or the environment"
_PATH = re.compile(r"[\w.~:/\\-]*([/\\][\w.-]+|\.[A-Za-z]\w{0,7})|(\S+ ){0,2}\S*\w[/\\][^\n/\\]*\.(md|txt)", re.ASCII)
_CASES_OF = {"support-lora": "support"}
"""The starters that share another's cases."""
_OLLAMA_PORT = 11434
_SETTINGS = """\
# How tuner grades replies and what it may change. Every setting is optional.

# By default, a reply must equal the expected answer. To accept one that only contains it:
# graders:
#   - type: contains

# By default, tuner tries every kind of change that it can. To only edit the prompt and add few-shot examples:
# levers: [prose, examples]

# How many cases run at once. Lower it if you hit rate limits.
workers: 4

# An LLM judge, for cases that have a rubric.
# judge: {provider: default, name: MODEL}

# A budget for the whole project, and each model's price in dollars per million tokens.
# budget:
#   max_cost: 20
#   prices:
#     MODEL: {input: 0.50, output: 2.00}
"""


def from_starter(folder: Path, name: str) -> None:
    """Make a project of a starter's files and cases."""
    if name not in starters():
        raise InputError(f"There is no example '{name}'.", suggest(name, starters()))
    source = starters()[name]
    paths = [path.relative_to(source) for path in sorted(source.rglob("*")) if path.is_file()]
    files = {path.as_posix(): (source / path).read_bytes() for path in paths if not any(map(is_litter, path.parts))}
    lines = (source.parents[1] / "dataset" / f"{_CASES_OF.get(name, name)}.jsonl").read_bytes().splitlines()
    create(folder, files, [Case.model_validate_json(line) for line in lines])


def around_model(
    folder: Path,
    model: str,
    base_url: str | None,
    analyst: str | None,
    prompt: str | PathLike[str] | None,
    kind: str | None = None,
) -> None:
    """Make a project with one agent on `model`, and no cases.

    `kind` is the type of provider. Without it, that follows from the address, or else from the model's name.
    """
    models, analyst_lines = model_settings(model, base_url, analyst, kind)
    files = {"agents.yaml": _AGENTS.format(models=models).encode(), "tuner.yaml": (_SETTINGS + analyst_lines).encode()}
    if prompt is not None:
        files[_PROMPT] = _prompt(prompt)
    elif not (folder / _PROMPT).exists():
        files[_PROMPT] = b"Reply with the answer and nothing else.\n"
    create(folder, files, [])


def model_settings(model: str, base_url: str | None, analyst: str | None, kind: str | None) -> tuple[str, str]:
    """Write the provider and the model `main` for `agents.yaml`, and the analyst for `tuner.yaml`."""
    kind, model = place_of(model, base_url, kind)
    if base_url is None and _runs_here(kind):
        provider, model = f"    type: {kind}\n", _local_name(model)
    else:
        provider = _endpoint(kind, base_url)
    models = _MODELS.format(provider=provider, model=scalar(model))
    return models, _analyst(analyst, kind, model, base_url) if analyst else ""


def place_of(model: str, base_url: str | None, kind: str | None) -> tuple[str, str]:
    """Return the type of provider for a model, and the model's name there."""
    shown, name = _split(model)
    if kind is None and base_url is not None:
        url = _known_url(base_url)
        kind = owner_of(url) or ("ollama" if urlsplit(url).port == _OLLAMA_PORT else "openai")
    kind = kind or shown or "local"
    return kind, name if shown == kind and not _is_gateway(kind, base_url) else model


def _analyst(written: str, kind: str, model: str, base_url: str | None) -> str:
    """Write the `analyst:` setting. It is at the agent's provider, unless its name shows another."""
    shown, name = _split(written)
    gateway = _is_gateway(kind, base_url) or kind in ("azure", "openrouter")
    # A gateway that knows the agent's model as `openai/NAME` will know the analyst by such a name too.
    known_there = gateway and ("/" not in written or kind == "openrouter" or ("/" in model and split_name(model)[0]))
    if shown == kind and not _is_gateway(kind, base_url):
        provider = "default"
    elif shown is None or known_there:
        provider, name = "default", written
    else:
        provider = shown
    name = _local_name(name) if provider == "default" and _runs_here(kind) else name
    return f"{_ANALYST}  provider: {provider}\n  name: {scalar(name)}\n"


def _split(model: str) -> tuple[str | None, str]:
    return (None, model) if Path(model).is_dir() else split_name(model)


def _is_gateway(kind: str, base_url: str | None) -> bool:
    """Whether this is a compatible server and not OpenAI's own. There, an `openai/` is part of a model's name."""
    return kind == "openai" and base_url is not None and owner_of(_known_url(base_url)) != kind


def _runs_here(kind: str) -> bool:
    return kind in PROVIDERS and traits(Provider.model_construct(type=kind), Path()).trainable


def _known_url(written: str) -> str:
    """Return an address with its variables expanded, or nothing if one is not set yet."""
    url = expand(written, strict=False)
    return "" if "${" in url else checked_url(url, "--base-url")


def _endpoint(kind: str, written: str | None) -> str:
    if kind == "litellm":
        return "    type: litellm\n" + (f"    base_url: {scalar(written)}\n" if written else "")
    if kind not in PRESETS:
        raise InputError(f"There is no endpoint of the type '{kind}'.", suggest(kind, [*PRESETS, "litellm"]))
    if written is None and not PRESETS[kind].url:
        raise InputError("Azure has no address of its own.", "Add --base-url https://NAME.openai.azure.com.")
    url = _known_url(PRESETS[kind].url if written is None else written)
    key = _KEY.format(PRESETS[kind].variable) if owner_of(url) == kind else "# " + _KEY.format("MY_API_KEY")
    lines = [f"type: {kind}", *([f"base_url: {scalar(written)}"] if written else []), key]
    return "".join(f"    {line}\n" for line in lines)


def _prompt(given: str | PathLike[str]) -> bytes:
    """Read the prompt from a file. A string is the prompt itself, unless it names a file or plainly means to."""
    if os.path.isfile(given):  # noqa: PTH113 (any length)
        name, data = str(given), Path(given).read_bytes()
    elif isinstance(given, str) and not _PATH.fullmatch(given):
        name, data = "The prompt", given.encode(errors="replace")
    else:
        raise InputError(f"There is no file {given}.", "--prompt takes the path of a text file.")
    read_prompt(name, data)
    return data


def _local_name(model: str) -> str:
    folder = Path(model).expanduser()
    if (folder / "config.json").is_file():
        return str(folder.resolve())
    if re.fullmatch(r"[\w./-]{2,}:[\w.-]+", model):
        hint = "If Ollama serves it, add --provider ollama; for another server, --base-url URL."
        raise InputError(f"'{model}' is neither a folder nor a hub name, so it cannot run here.", hint)
    return model


def scalar(text: str) -> str:
    """Write a text as a YAML value."""
    plain = re.fullmatch(r"[A-Za-z/][\w./:@#~-]*\w", text) and text.lower() not in ("true", "false", "null")
    return text if plain else json.dumps(text)


def require_no_project(folder: Path) -> None:
    if any((folder / name).exists() for name in SETTINGS_FILES):
        raise InputError(
            f"{folder} is a tuner project already.",
            "Name another folder, or run `tuner status` to see where it stands.",
        )


def create(folder: Path, files: Mapping[str, bytes], cases: list[Case]) -> None:
    """Write the files and the cases, and record `v01`.

    `tuner.yaml` comes last: until it is there this is no project, and `init` can be run again.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file.", "Name a folder for the project.")
    require_no_project(folder)
    for name, data in files.items():
        if (folder / name).exists() and (folder / name).read_bytes() != data:
            raise InputError(
                f"{folder / name} exists, and `init` would replace it.", "Move it, or name another folder."
            )
    track = read_settings(Document("tuner.yaml", files["tuner.yaml"])).track
    layout = Layout(folder.resolve())
    for name, data in files.items():
        if name != "tuner.yaml":
            durable.write_atomic(layout.root / name, data)
    VersionStore(layout, ignore).snapshot([*SYSTEM_ROOTS, *track])
    if cases:
        store = CaseStore(layout)
        store.add(cases, by="init")
        store.close()
    durable.write_atomic(layout.root / "tuner.yaml", files["tuner.yaml"])
