"""The application that `app:` in `agents.yaml` names."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import JsonValue

from tuner.agent.app.addresses import redirect_files
from tuner.agent.app.blocks import PLAIN_PROMPTS, prompt_for
from tuner.agent.app.copies import Sources, app_code, stamps, written
from tuner.agent.app.exchanges import Exchange
from tuner.agent.app.hosts import AppProcesses, AppReply, CrashError, post
from tuner.agent.app.proxy import Proxy
from tuner.agent.try_state import Setup, as_they_stand, named_paths
from tuner.core.case import Case
from tuner.core.config.programs import App
from tuner.core.errors import InputError, LimitError
from tuner.core.fingerprints import unknown
from tuner.core.hashing import digest
from tuner.core.layout import SYSTEM_ROOTS
from tuner.core.messages import Message, Usage
from tuner.core.places import is_place
from tuner.core.protocols import Context, Model
from tuner.core.scratch import scratch_folder
from tuner.core.system import System
from tuner.core.text import clip, decode
from tuner.core.thinking import joined
from tuner.core.tries import OverrunError, Trajectory
from tuner.sandbox.trusted import variables
from tuner.systems.prompts import Prompts

Ask = Callable[[Mapping[str, Any]], AppReply]


def prompt_files(system: System) -> list[str]:
    """List the files, and the prompts inside files, that `track:` brought into the system."""
    tracked = {path for path in system.files if is_place(path) or path.partition("/")[0] not in SYSTEM_ROOTS}
    # An application may have a folder `agents/` of its own, where a built-in agent may have left its prompt and skills.
    own = system.under("agents").keys() - system.under("agents/skills").keys() - {"agents/main.md"}
    return sorted(tracked | {path for path in own if path.endswith(PLAIN_PROMPTS) and system.config.app})


class OwnApp:
    """Runs a case on the user's own application, and records the model calls that it makes through the proxy."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._processes = AppProcesses(context.root)
        self._sources: WeakKeyDictionary[System, Sources] = WeakKeyDictionary()
        self._unknown = unknown()

    def run(self, system: System, case: Case, model: Model) -> Trajectory:
        app, setup = self._app(system), Setup.of(case)
        state: dict[str, JsonValue] = {}
        heard = case.messages or [Message(role="user", content=case.text)]
        turns = [message for message in heard if message.role != "system"]
        with (
            Proxy(system.config, app, model, self._context.root) as proxy,
            self._host(system, case, setup, model, proxy, state) as ask,
        ):
            for said in [None, *setup.turns]:
                added = [] if said is None else [Message(role="user", content=said)]
                heard, earlier = [*heard, *added], len(proxy.exchanges)
                try:
                    answer = _part(ask(_question(case, heard)), app.output)
                except (LimitError, CrashError) as error:
                    # Once the model has spoken, a crash is most likely the application choking on what it said.
                    if isinstance(error, CrashError) and len(proxy.exchanges) == earlier:
                        raise
                    turns += [*added, *_steps(proxy.exchanges[earlier:])]
                    _add_stderr(state, error.stderr if isinstance(error, CrashError) else "")
                    raise OverrunError(str(error), "", _trajectory(turns, proxy.exchanges, state, "limit")) from None
                heard.append(Message(role="assistant", content=answer.text.encode(errors="replace").decode()))
                turns += [*added, *_steps(proxy.exchanges[earlier:]), heard[-1]]
                state |= {"sent": list(answer.sent)} if answer.sent else {}
                _add_stderr(state, answer.stderr)
        return _trajectory(turns, proxy.exchanges, state, "stop")

    def check(self, system: System) -> None:
        app = self._app(system)
        variables(app.headers)
        if not app.url:
            self._processes.check(app)
            self._find(system)
            Prompts(self._context.root).written_in({path: system.read(path) for path in filter(is_place, system.files)})

    def fingerprint(self, system: System) -> str:
        if self._app(system).url:
            return self._unknown
        sources = self._find(system)
        code = app_code(system, sources, self._processes.argv(self._app(system))[0])
        return digest(sources.fingerprint(system), code.visible) + ("" if code.known else self._unknown)

    def close(self) -> None:
        self._processes.close()

    def _app(self, system: System) -> App:
        assert system.config.app
        return system.config.app

    def _find(self, system: System) -> Sources:
        found = self._sources[system] = Sources.find(
            self._context.root, self._app(system), self._context.settings.track
        )
        return found

    @contextmanager
    def _host(
        self, system: System, case: Case, setup: Setup, model: Model, proxy: Proxy, state: dict[str, JsonValue]
    ) -> Iterator[Ask]:
        app = self._app(system)
        shown = prompt_files(system) if app.url else system.files.keys() - {app.examples and app.examples.file}
        files = {path: system.read(path) for path in shown}
        files |= prompt_for(system, app.examples, case, model) if app.examples else {}
        if app.url and named_paths(case):
            cause = f"Case {case.id} has a `files` grader, and an application behind a `url` has no folder to look in."
            raise InputError(cause, "Grade its reply, or run it with `python` or `command`.")
        if app.url:
            yield partial(
                post, app, files={path: decode(data) for path, data in files.items()} | setup.files, proxy=proxy
            )
            return
        files |= {path: text.encode(errors="replace") for path, text in setup.files.items()}
        with scratch_folder("app") as scratch:
            folder = scratch / "app"
            folder.mkdir()
            sources = self._sources.get(system) or self._find(system)
            sources.copy_to(folder, files)
            if app.proxy:
                redirect_files(folder, sources.copied, app, proxy.urls)
            before = stamps(folder)
            yield partial(self._processes.ask, app, folder=folder, proxy=proxy)
            if left := written(folder, before, list(setup.files)):
                state["files"] = dict(left)
            if removed := sorted(before.keys() - stamps(folder).keys()):
                state["removed"] = list(removed)
            state |= as_they_stand(folder, case, [(sources.root / path).resolve() for path in sources.linked])


def _question(case: Case, heard: Sequence[Message]) -> dict[str, Any]:
    said = next((message.text for message in reversed(heard) if message.role == "user"), "")
    return {"input": said, "messages": [{"role": m.role, "content": m.content} for m in heard], "vars": case.vars}


def _part(answer: AppReply, path: str | None) -> AppReply:
    """Take the part that `app.output` names out of a reply in JSON."""
    if not path:
        return answer
    try:
        value = json.loads(answer.text)
        for key in path.split("."):
            value = value[int(key) if isinstance(value, list) else key]
    except (ValueError, LookupError, TypeError):
        raise CrashError(f"The reply has no '{path}', which `app.output` names: {clip(answer.text, 200)}") from None
    return replace(answer, text=value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _add_stderr(state: dict[str, JsonValue], text: str) -> None:
    if text:
        state["stderr"] = f"{state.get('stderr', '')}\n{text}".strip()


def _steps(exchanges: Sequence[Exchange]) -> Iterator[Message]:
    """Yield the replies that called tools, each with the results that the application sent back."""
    for place, exchange in enumerate(exchanges, 1):
        if calls := {call.id for call in exchange.reply.tool_calls}:
            yield exchange.reply.message
            later = (e.request.messages for e in exchanges[place:])
            sent = next((messages for messages in later if any(m.tool_call_id in calls for m in messages)), [])
            yield from {m.tool_call_id: m for m in sent if m.tool_call_id in calls}.values()


def _trajectory(
    turns: list[Message], exchanges: Sequence[Exchange], state: dict[str, JsonValue], finish: str
) -> Trajectory:
    """Build the trajectory: the first call's prompt stands before the turns, and `calls` has every call in full."""
    first = next((exchange.request for exchange in exchanges if exchange.generates), None)
    prompt = list(first.messages) if first else []
    while prompt and prompt[-1] in turns:
        prompt.pop()
    calls: list[Any] = [exchange.record() for exchange in exchanges]
    return Trajectory(
        messages=[*prompt, *turns],
        start=len(prompt),
        tools=first.tools if first else [],
        thinking={len(turns) - 1: thought} if (thought := joined(*(e.reply.thinking for e in exchanges))) else {},
        finish=finish,
        state=state | ({"calls": calls} if calls else {}),
        usage=sum((exchange.reply.usage for exchange in exchanges), Usage()),
    )
