"""`load`: a version as an object that an application calls."""

import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import JsonValue, ValidationError
from pydantic_core import PydanticSerializationError

from tuner.agent.app.target import OwnApp
from tuner.agent.builtin import BuiltinAgent
from tuner.agent.midway import Question
from tuner.core.case import Case
from tuner.core.config.settings import Settings
from tuner.core.errors import InputError, StoppedError
from tuner.core.events import Listener
from tuner.core.messages import Message, Params, ToolCall, ToolSpec, Usage
from tuner.core.protocols import Context
from tuner.core.record import Record
from tuner.core.stop import Stop
from tuner.core.text import clip
from tuner.core.thinking import joined
from tuner.core.tries import Trajectory
from tuner.loop.workspace import Workspace
from tuner.models.local.backend import LocalBackend
from tuner.models.serving import ServingClient
from tuner.models.session import Session
from tuner.models.wire import chat
from tuner.project.eval import fresh_draw
from tuner.project.shipping.release import Release, outdated_warning, take
from tuner.project.shipping.streaming import Streaming

Input = str | Sequence[Message | Mapping[str, Any]]
"""Text, or a conversation in tuner's messages or OpenAI's."""
Tools = Sequence[ToolSpec | Mapping[str, Any]]


class Response(Record):
    """The reply of a loaded version. `str(response)` gives its text."""

    text: str
    """The final answer."""
    thinking: str = ""
    """The model's reasoning, if it shows any."""
    confidence: float | None = None
    """The answer's probability, for an agent with `labels` or the first agent of a cascade."""
    handed_on: bool | None = None
    """For a cascade: whether its second agent answered."""
    tool_calls: list[ToolCall] = []
    """Calls of the `tools` that you passed. It's up to you to run them."""
    finish: str
    """Why the reply ended, such as `stop` or `length`."""
    turns: list[Message]
    """All messages after the input, including the system's own tool calls and their results."""
    state: dict[str, JsonValue] = {}
    """The state that the system's tools left."""
    usage: Usage
    version: str

    def __str__(self) -> str:
        return self.text


class Tuned:
    """A loaded version, as `load` returns it. You can call it from any number of threads.

    Its `version`, `hash` and `tags` tell you what was loaded.
    """

    def __init__(self, release: Release, emit: Listener) -> None:
        self.version = release.version.version
        self.hash = release.version.hash
        self.tags = release.tags
        self._system = release.system
        config = release.system.config
        self._late = {config.agents[config.entry].model} if config.cascade else set()
        self._client = ServingClient(Stop(), emit, release.root)
        settings = Settings(track=release.version.roots, sandbox=release.sandbox)
        root, app = release.root, release.system.config.app
        self._target = OwnApp(Context(root, settings)) if app else BuiltinAgent(root, settings, live=True)
        # MCP servers and forked processes must end even if the application never calls `close`.
        self._ending = weakref.finalize(self, self._target.close)
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def __call__(
        self,
        input: Input = "",
        *,
        vars: Mapping[str, Any] | None = None,
        state: Mapping[str, Any] | None = None,
        tools: Tools = (),
        temperature: float | None = None,
        top_p: float | None = None,
        max_tokens: int | None = None,
        stop: str | Sequence[str] = (),
        seed: int | None = None,
        on_text: Callable[[str], None] | None = None,
    ) -> Response:
        """Answer a text, or a conversation in OpenAI's message format.

        `vars` fills the prompt's placeholders, and `state` is the state that the system's tools start with. `tools` are
        extra tools that you run yourself. Sampling settings default to the version's own. To stream, pass `on_text`,
        which is called with each piece of the answer.
        """
        if not self._ending.alive:
            raise StoppedError(f"{self.version} was closed.", "Load it again.")
        try:
            case, offered = _case(input, vars or {}, state or {}, tools)
            stops = [stop] if isinstance(stop, str) else list(stop)
            params = Params(temperature=temperature, top_p=top_p, max_tokens=max_tokens, stop=stops).compact()
        except chat.UNREADABLE as error:
            raise unreadable(error) from None
        routes = self._system.config.routes
        routes = {name: replace(route, model=route.model.model_copy(update=params)) for name, route in routes.items()}
        model = Session(self._client, routes, fresh_draw() if seed is None else f"seed-{seed}", "use")
        streaming = Streaming(model, on_text, offered, self._late) if on_text else None
        # What an application's models write is not its answer.
        heard = streaming if streaming and not self._system.config.app else model
        trajectory = self._target.run(self._system, case, heard).model_copy(update={"usage": model.usage})
        response = self._response(case, trajectory, offered)
        if streaming:
            streaming.finish(response.text)
        return response

    def __repr__(self) -> str:
        return f"<tuner.Tuned {self.version} {self.hash[:8]}>"

    def __enter__(self) -> "Tuned":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def usage(self) -> Usage:
        """The calls and tokens used since it was loaded."""
        return self._client.meter.total

    def close(self) -> None:
        """Stop any MCP servers and processes that it started. A `with` block does this for you."""
        self._ending()

    def _prepare(self) -> None:
        system, routes = self._system, self._system.config.routes
        self._target.check(system)
        for name in system.config.called:
            self._client.check(routes[name])
        for agent in system.config.agents.values():
            if isinstance(backend := self._client.connection(routes[agent.model]).batched, LocalBackend):
                backend.load(system.adapter(agent.adapter) if agent.adapter else None)

    def _response(self, case: Case, trajectory: Trajectory, offered: set[str]) -> Response:
        trajectory = trajectory.answered(case)
        turns = trajectory.own_turns(case)
        calls = turns[-1].tool_calls
        return Response(
            text=trajectory.text,
            thinking=joined(*trajectory.thinking.values()),
            confidence=trajectory.confidence,
            handed_on=trajectory.handed_on,
            tool_calls=[call for call in calls if call.name in offered] or calls,
            finish=trajectory.finish,
            turns=turns,
            state=trajectory.state.get("state", {}),
            usage=trajectory.usage,
            version=self.version,
        )


def load(workspace: Workspace, name: str | int | None) -> Tuned:
    """Load a version, by default the latest."""
    release = take(workspace, name)
    if warning := outdated_warning(workspace, release):
        warnings.warn(warning, stacklevel=3)  # Not an event, since an application seldom listens for those.
    return Tuned(release, workspace.emit)


def unreadable(error: Exception) -> InputError:
    """Explain why a request could not be read."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        cause = f"`{first['loc'][0]}`: {first['msg']}" if first["loc"] else first["msg"]
    elif isinstance(error, KeyError):
        cause = f"`{error.args[0]}` is missing"
    elif isinstance(error, UnicodeError | PydanticSerializationError):
        cause = "it holds text that is not valid Unicode"
    else:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else "a part of it has the wrong type"
    hint = 'Messages are a list such as [{"role": "user", "content": "…"}].'
    return InputError(f"The request cannot be read: {clip(cause, 200)}.", hint)


def _case(input: Input, values: Mapping[str, Any], state: Mapping[str, Any], tools: Tools) -> tuple[Case, set[str]]:
    """Turn a caller's input into a case, and return it with the names of the caller's tools."""
    said = (
        input
        if isinstance(input, str)
        else [m if isinstance(m, Message) else chat.read_message(dict(m)) for m in input]
    )
    specs = [tool if isinstance(tool, ToolSpec) else chat.read_tool(dict(tool)) for tool in tools]
    setup: dict[str, Any] = {"state": dict(state), "tools": [spec.compact() for spec in specs]}
    case = Question(id="(request)", input=said, vars=dict(values), setup={key: v for key, v in setup.items() if v})
    case.model_dump_json()  # Half of a surrogate pair would fail much later, in a tokenizer or an HTTP client.
    if not values and all(message.role == "system" for message in case.messages):
        raise InputError("There is nothing to answer.", "Pass text, a user message, or `vars`.")
    return case, {spec.name for spec in specs}
