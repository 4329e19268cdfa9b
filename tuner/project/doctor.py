"""`doctor`: try every configured model with the kinds of request that it will get, and say what is wrong."""

from collections.abc import Iterator
from dataclasses import replace

from tuner.agent.midway import Question
from tuner.core.config.agents import AgentsConfig
from tuner.core.config.models import Route
from tuner.core.config.variables import expand
from tuner.core.episodes import is_episode
from tuner.core.errors import OutsideError, StoppedError, TunerError
from tuner.core.messages import Message, Params, Reply, Request, ToolSpec
from tuner.core.record import Record
from tuner.core.system import System
from tuner.core.text import clip, count
from tuner.loop.engine import Engine
from tuner.loop.workspace import Workspace
from tuner.models.encoder.detect import is_encoder
from tuner.models.ledger import Spent
from tuner.models.presets import PRESETS
from tuner.models.refusals import QUIRKS
from tuner.models.session import Session
from tuner.models.structured import ask
from tuner.project.eval import fresh_draw

_TOOL = ToolSpec(name="get_time", description="Tells the time of day.")
_LOCAL_TOKENS = 48
_ANALYST_READS, _ANALYST_WRITES = 32_000, 4_000
"""The context and the `max_tokens` that an analyst needs to read many failures and write a whole prompt."""


class Health(Record):
    """How one model answered the doctor's calls."""

    role: str
    """`analyst`, `judge`, or `models.NAME`."""
    model: str
    provider: str
    problem: str = ""
    served_by: str = ""
    seconds: float | None = None
    notes: list[str] = []


class Checkup(Record):
    """The result of `doctor`."""

    ok: bool
    models: list[Health]
    app: str = ""
    """What the application did on a train case."""
    problems: list[str]
    """Those that are not one model's."""
    usage: Spent


class _Sum(Record):
    answer: int


def run_checkup(workspace: Workspace, engine: Engine) -> Checkup:
    _, system = workspace.resolve(None)
    engine.meter.step, config, problems, app = "doctor", system.config, [], ""
    routes = {f"models.{name}": route for name, route in config.routes.items()} | engine.roles
    # An endpoint may have changed since its quirks were learnt, so all are forgotten before any is learnt again.
    failures = {role: _problem_connecting(engine, _impatient(route)) for role, route in routes.items()}
    models = [_health(engine, role, route, _has_tools(config, role), failures[role]) for role, route in routes.items()]
    try:
        engine.target.check(system)
        engine.grading.check(workspace.cases.cases())
        app = _try_app(workspace, engine, system) if config.app else ""
    except StoppedError:
        raise
    except TunerError as error:
        problems.append(str(error))
    ok = not problems and not any(model.problem for model in models)
    return Checkup(ok=ok, models=models, app=app, problems=problems, usage=engine.meter.spent)


def _try_app(workspace: Workspace, engine: Engine, system: System) -> str:
    """Run the application on a train case, since only that tries its own provider and key. Episodes take too long."""
    case = next((case for case in workspace.cases.cases("train") if not is_episode(case)), None)
    if case is None:
        return "not run, for lack of a train case with one question. `tuner run TEXT` tries it."
    model = Session(engine.client, system.config.routes, fresh_draw(), "doctor")
    question = Question(id=case.id, input=case.input, vars=case.vars, setup=case.setup)
    trajectory = engine.target.run(system, question, model)
    calls = trajectory.state.get("calls")
    made = count(len(calls), "call") if isinstance(calls, list) else "no call"
    return f"answered {case.id} with “{clip(trajectory.text, 60)}”, after {made} through tuner."


def _impatient(route: Route) -> Route:
    return replace(route, provider=route.provider.model_copy(update={"retries": 0}))


def _has_tools(config: AgentsConfig, role: str) -> bool:
    return any(f"models.{a.model}" == role and (a.tools or a.skills or a.handoffs) for a in config.agents.values())


def _problem_connecting(engine: Engine, route: Route) -> str:
    try:
        engine.client.check(route)
        engine.client.replies.forget_quirks(engine.client.connect(route))
    except TunerError as error:
        return str(error)
    return ""


def _health(engine: Engine, role: str, route: Route, tools: bool, problem: str) -> Health:
    health = Health(role=role, model=expand(route.model.name, strict=False), provider=route.provider.type)
    if problem:
        return health.model_copy(update={"problem": problem})
    route = _impatient(route)
    model, notes = Session(engine.client, {role: route}, fresh_draw(), "doctor"), []
    try:
        if route.embeds:  # No reply to a text that was embedded before would be asked for again.
            reply = model.complete(Request(model=role, messages=[], embed=[fresh_draw()]))
            found = {"served_by": reply.served_by, "seconds": reply.seconds}
            return health.model_copy(update=found | {"notes": list(_remarks(engine, role, route))})
        reply = model.complete(hello := _question(engine, role, route, "Say hello in one word."))
        health = health.model_copy(update={"served_by": reply.served_by, "seconds": reply.seconds})
        if not reply.answer.strip():
            cause = (
                "It used up `max_tokens` before it said anything." if reply.finish == "length" else "It said nothing."
            )
            raise TunerError(cause, "Raise `max_tokens`: reasoning counts against it." * (reply.finish == "length"))
        notes += [] if reply.usage.tokens else ["reports no tokens, so only calls and time can be limited"]
        if reply.extra:
            _second_turn(model, hello, reply)
        if role in engine.roles:
            ask(model, _question(engine, role, route, "What is 2 + 3?"), _Sum)
        if tools:
            notes += _try_tool(model, _question(engine, role, route, "What time is it? Use the tool."))
        notes += _remarks(engine, role, route)
    except StoppedError:
        raise
    except TunerError as error:
        problem = str(error)
    return health.model_copy(update={"problem": problem, "notes": notes})


def _try_tool(model: Session, question: Request) -> Iterator[str]:
    asked = question.model_copy(update={"tools": [_TOOL]})
    reply = model.complete(asked)
    if not reply.tool_calls:
        yield "did not call a tool when asked to; the model or the server may not support tools"
    _second_turn(model, asked, reply)


def _second_turn(model: Session, asked: Request, reply: Reply) -> None:
    """Go on with the conversation. Only then does a provider check the signatures and thinking that it sent."""
    results = [Message(role="tool", content="12:00", tool_call_id=call.id) for call in reply.tool_calls]
    turns = [*asked.messages, reply.message, *(results or [Message(role="user", content="Thank you.")])]
    try:
        model.complete(asked.model_copy(update={"messages": turns}))
    except OutsideError as error:
        raise OutsideError(f"It answers once, but the second turn fails. {error.message}", error.hint) from None


def _question(engine: Engine, role: str, route: Route, text: str) -> Request:
    """Make a short request. An endpoint gets the configured parameters, since one of them may be what it refuses."""
    messages = [Message(role="system", content="Be brief."), Message(role="user", content=text)]
    params = Params(max_tokens=_LOCAL_TOKENS if engine.client.traits(route).trainable else None)
    picks = role not in engine.roles and is_encoder(route, engine.layout.root)
    return Request(model=role, messages=messages, params=params, labels=["hello", "goodbye"] if picks else [])


def _remarks(engine: Engine, role: str, route: Route) -> Iterator[str]:
    yield from sorted(QUIRKS.get(quirk, quirk) for quirk in engine.client.replies.quirks(engine.client.connect(route)))
    if engine.meter.price(route) is None:
        yield "has no price under budget.prices in tuner.yaml, so its cost cannot be limited"
    context = route.model.context
    if (preset := PRESETS.get(route.provider.type)) and preset.context and not context:
        context = preset.context
        yield f"is taken to have a context of {context:,} tokens; if the server has another, set `context`"
    if role == "analyst" and context and context < _ANALYST_READS:
        yield f"has a small context for an analyst, which reads many failures at once; {_ANALYST_READS:,} is enough"
    if role == "analyst" and (route.model.max_tokens or _ANALYST_WRITES) < _ANALYST_WRITES:
        yield f"may be cut off while it writes a whole prompt; raise `max_tokens` to {_ANALYST_WRITES:,} or more"
