"""`init --app`: makes a project of an application, by running it once and finding the prompts that it sent."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from tuner.agent.app.addresses import own_addresses, own_key_variable
from tuner.agent.app.blocks import PLAIN_PROMPTS
from tuner.agent.app.discovery import Findings, Found, find_prompts
from tuner.agent.app.preloading import sdks_to_preload
from tuner.agent.app.target import OwnApp
from tuner.agent.midway import Question
from tuner.core.config.document import Document
from tuner.core.config.models import split_name
from tuner.core.config.programs import App, is_url
from tuner.core.config.settings import Settings
from tuner.core.config.variables import load_environment
from tuner.core.errors import InputError, LimitError, OutsideError
from tuner.core.events import Event, Listener
from tuner.core.places import JAVASCRIPT, SOURCES
from tuner.core.protocols import Context
from tuner.core.scratch import scratch_folder
from tuner.core.stop import Stop
from tuner.core.system import System
from tuner.core.text import clip, some, strings_in
from tuner.core.tries import OverrunError, Trajectory
from tuner.evaluation.runner import FIRST_DRAW
from tuner.models.serving import ServingClient
from tuner.models.session import Session
from tuner.project.init import create, model_settings, require_no_project, scalar
from tuner.storage.objects import ObjectStore
from tuner.systems.prompts import project_files, source_files
from tuner.systems.tracking import tracked_files

_FUNCTION = re.compile(r"(?:.+\.py|[\w.]+):[\w.]+")
_FORMS = (
    "Give a Python function as FILE.py:FUNCTION, or a command in quotes, which gets the input on stdin. "
    'For a script that takes it as an argument, write "python FILE.py {input}".'
)
_MOST_SUGGESTED = 20
_SETTINGS = """
# By default, a reply must equal the expected answer. To accept one that only contains it:
# graders:
#   - type: contains

# A budget for the whole project, in dollars.
# budget:
#   max_cost: 20
"""
_NO_ANALYST = """
# The model that reads failures and rewrites the prompts. Without one, tuning only adds examples.
# analyst: anthropic/NAME
"""


class Attachment(Findings):
    """What `init --app` saw the application do, and where it found its prompts."""

    reply: str
    calls: int
    models: list[str]
    """Each model that answered, with its address if the application's own provider was kept."""
    output: str | None = None
    """If the reply is JSON around the model's answer: the path to that answer, for `app.output`."""


def attach(
    folder: Path,
    app: str,
    inputs: Sequence[str],
    emit: Listener,
    *,
    model: str | None,
    base_url: str | None,
    provider: str | None,
    analyst: str | None,
) -> Attachment:
    """Run the application on each input, and write both configs. Nothing is written unless a prompt is found."""
    root = folder.resolve()
    if not root.is_dir():
        raise InputError(f"There is no folder {folder}.", "Run this in the application's folder.")
    require_no_project(folder)
    if not inputs or not all(text.strip() for text in inputs):
        raise InputError("The application needs an input to run on.", 'Add one, as in --input "Where is my parcel?".')
    if (base_url or provider) and not model:
        raise InputError("--base-url and --provider need --model.", "With none of them, the application keeps its own.")
    load_environment(root)
    models, analyst_lines = model_settings(model, base_url, analyst, provider) if model else ("", "")
    agents = (
        _written_by_hand(root, bool(model))
        or (models + "\n" * bool(models) + _app_settings(root, app, bool(model))).encode()
    )
    left_out = _own_code(root)
    trajectories = _watch(root, agents, left_out, inputs, emit)
    calls: list[Any] = [call for each in trajectories for call in _calls(each)]
    found = find_prompts(root, calls, inputs, [app])
    _require_prompts(root, found, calls, agents)
    if analyst and not model:
        analyst_lines = _analyst(root, analyst, calls[0]["api"], Document("agents.yaml", agents))
    settings = _track(found, left_out) + _SETTINGS + (analyst_lines or _NO_ANALYST)
    create(folder, {"agents.yaml": agents, "tuner.yaml": settings.encode()}, [])
    served = (" at ".join(filter(None, [call["name"], call.get("base_url")])) for call in calls)
    names, first = list(dict.fromkeys(served)), trajectories[0]
    return Attachment(**dict(found), reply=first.text, calls=len(calls), models=names, output=_output(first))


def _output(trajectory: Trajectory) -> str | None:
    """Find the model's last answer inside a reply in JSON."""

    def paths(value: Any, path: tuple[str, ...]) -> Iterator[str]:
        if isinstance(value, dict):
            yield from (found for key, item in value.items() for found in paths(item, (*path, key)))
        elif isinstance(value, list) and value:
            yield from paths(value[-1], (*path, "-1"))
        elif path and isinstance(value, str) and value.strip() in said:
            yield ".".join(path)

    replies = [call.get("reply", {}).get("content") for call in _calls(trajectory)[-1:]]
    said = [text.strip() for text in strings_in(replies)]
    with suppress(ValueError):
        return next(paths(json.loads(trajectory.text), ()), None)
    return None


def _written_by_hand(root: Path, has_model: bool) -> bytes:
    """Return the `agents.yaml` that is there, in which the user may have given the application what it needs to run."""
    if not (file := root / "agents.yaml").exists():
        return b""
    if "app" not in Document(file.name, data := file.read_bytes()).data:
        raise InputError(f"{file} exists, and tuner needs that name for its own settings.", "Rename or move it.")
    if has_model:
        raise InputError(f"{file} exists, and --model would replace it.", "Name the model in it, or remove it.")
    return data


def _app_settings(root: Path, app: str, has_model: bool) -> str:
    if is_url(app):
        raise InputError("An application behind a URL has no files to look in.", "Set `app.url` and `track:` by hand.")
    if not app.strip() or app.rpartition(":")[0].endswith(JAVASCRIPT) or re.fullmatch(r"\S+\.py", app):
        raise InputError(f"'{app}' is neither a Python function nor a command.", _FORMS)
    # `.venv` and `venv` need no setting.
    pythons = [path.relative_to(root).as_posix() for path in sorted(root.glob("*/bin/python"))]
    own = [path for path in pythons if (root / path).parents[1].joinpath("pyvenv.cfg").is_file()]
    python = own[0] if own and not {".venv/bin/python", "venv/bin/python"} & {*own} else ""
    if _FUNCTION.fullmatch(app):
        where, _, name = app.rpartition(":")
        file = (root / where).resolve()
        where = file.relative_to(root).as_posix() if where.endswith(".py") and file.is_relative_to(root) else where
        program = {"python": f"{where}:{name}"} | ({"interpreter": python} if python else {})
    else:
        # They would print the script's name on stdout, which is the reply.
        app = re.sub(r"^(p?npm|yarn) (?!.*(?:--silent|-s)\b)", r"\1 --silent ", app)
        program = {"command": re.sub(r"^python3?(?= )", shlex.quote(python), app) if python else app}
    lines = [f"{key}: {scalar(value)}" for key, value in program.items()]
    with suppress(ValueError):  # Reading the settings will say what is wrong with them.
        if sdks := sdks_to_preload(root, App.model_validate(program)):
            lines += [f"preload: [{', '.join(sdks)}]  # imported once, instead of for every case"]
    lines += ["model: main"] if has_model else []
    if addresses := own_addresses(root):
        lines += [
            "env:  # The provider that the application's own files name. In each try, the proxy stands in for it."
        ]
        lines += [f"  {name}: {scalar(url)}" for name, url in addresses.items()]
    return "app:\n" + "".join(f"  {line}\n" for line in lines)


def _own_code(root: Path) -> list[str]:
    """Take the application's files out of `agents/` and `adapters/`, which a version would otherwise hold whole."""
    paths = [Path(path) for path in tracked_files(root, ["agents", "adapters"])]
    return sorted({f"!{p.parts[0]}/**/*{p.suffix}" for p in paths if p.suffix not in ("", ".jsonl", *PLAIN_PROMPTS)})


def _watch(root: Path, agents: bytes, track: list[str], inputs: Sequence[str], emit: Listener) -> list[Trajectory]:
    context = Context(root, Settings(track=[*track, "!agents", "!adapters"]))
    with scratch_folder("init") as scratch, closing(OwnApp(context)) as target:
        system = System({}, ObjectStore(scratch)).changed({"agents.yaml": agents})
        try:
            target.check(system)
        except InputError as error:
            how = " Put that in a new agents.yaml under `app:`, and run this again." if "`app." in error.hint else ""
            raise InputError(error.message, error.hint + how) from None
        model = Session(ServingClient(Stop(), emit, root), system.config.routes, FIRST_DRAW, "init")
        trajectories = []
        for text in inputs:
            try:
                trajectories.append(target.run(system, Question(id="(input)", input=text), model))
            except OverrunError as error:
                emit(Event("warning", f"The application did not finish, though it called its model. {error.message}"))
                trajectories.append(error.trajectory)
            except (OutsideError, LimitError) as error:
                hint = "Nothing was written. It runs on a copy of this folder, with the variables in .env."
                hint += _input_hint(agents, error.message)
                raise InputError(f"The application did not run. {error.message}", hint) from None
    return trajectories


def _input_hint(agents: bytes, error: str = "") -> str:
    """Say how the application is given its input, where it may have looked for it elsewhere."""
    if command := Document("agents.yaml", agents).data["app"].get("command"):
        return "" if "{input}" in str(command) else " The input is on its stdin: for an argument, write {input}."
    lacks_argument = re.search(r"missing \d+ required", error)
    return " If the function needs more than the input, name a small one that calls it." if lacks_argument else ""


def _calls(trajectory: Trajectory) -> list[Any]:
    calls = trajectory.state.get("calls")
    return [call for call in calls if isinstance(call, dict) and "path" not in call] if isinstance(calls, list) else []


def _require_prompts(root: Path, found: Findings, calls: Sequence[Any], agents: bytes) -> None:
    if not calls:
        raise InputError(
            "The application answered, but no model call came through tuner. Nothing was written.",
            "If this input needs no model, try another. Otherwise have its client take the address from "
            "OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL, as the makers' SDKs do by default."
            + _input_hint(agents),
        )
    if not found.prompts:
        first = clip(next(strings_in([message.get("content") for message in calls[0]["messages"]]), ""), 80)
        data = f" It did send {found.data[0].place}, which looks like data." if found.data else ""
        unread = sorted(
            {path for path in project_files(root) if path.endswith(SOURCES)} - dict(source_files(root)).keys()
        )
        data += f" These could not be parsed: {some(unread, 3)}." if unread else ""
        raise InputError(
            f"The application called its model, but no prompt was found in this folder. Nothing was written.{data}",
            f"Its first message began: “{first}”. If that comes from a database, a service or a library, keep it in a "
            "string or a text file here. If it sends only the input, give it a system prompt to tune.",
        )


def _track(found: Findings, left_out: Sequence[str]) -> str:
    def entries(texts: Sequence[Found], mark: str = "") -> list[str]:
        return [f"  {mark}- {scalar(text.place)}" + (f"  # {text.role}" if text.role else "") for text in texts]

    lines = ["# The prompts to tune. FILE#NAME is one string inside a file.", "track:", *entries(found.prompts)]
    for title, texts in (("Not sent for this input:", found.unseen), ("Sent, but like data:", found.data)):
        lines += [f"  # {title}", *entries(texts[:_MOST_SUGGESTED], "# ")] if texts else []
    lines += [f"  - {scalar(glob)}  # the application's own, which no version holds" for glob in left_out]
    return "\n".join(lines) + "\n"


def _analyst(root: Path, written: str, api: str, agents: Document) -> str:
    """Write the `analyst:` setting. It is at the application's provider, unless its name shows another."""
    kind, name = split_name(written)
    if kind is None and api == "gemini":
        kind, name = "litellm", f"gemini/{written}"
    own = "anthropic" if api == "anthropic" else "openai"
    env: Mapping[str, str] = agents.data["app"].get("env") or {}
    if (kind is None or (kind == own and "/" not in written)) and (url := env.get(f"{own.upper()}_BASE_URL")):
        key = own_key_variable(root, f"{own.upper()}_API_KEY")
        provider = f"  app:\n    type: {own}\n    base_url: {scalar(url)}\n"
        provider += f"    api_key_env: {key}\n" if key else "    # api_key_env: MY_API_KEY\n"
        return f"\nproviders:\n{provider}\nanalyst:\n  provider: app\n  name: {scalar(name)}\n"
    return f"\nanalyst:\n  provider: {kind or own}\n  name: {scalar(name)}\n"
