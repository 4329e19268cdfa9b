"""Opening a case's environment, and playing one episode in it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing

from tuner.agent.environments.openenv import OpenEnv
from tuner.agent.environments.python import PythonEnvironment
from tuner.agent.environments.repository import RepoEnvironment
from tuner.core.case import Case
from tuner.core.episodes import Environment, Step, episode_setup
from tuner.core.errors import InputError, LimitError
from tuner.core.hashing import derive_seed
from tuner.core.layout import Layout
from tuner.core.messages import Message
from tuner.core.protocols import Context
from tuner.core.tries import OverrunError, Trajectory
from tuner.sandbox.repo import Repo
from tuner.sandbox.sandbox import open_sandbox

Player = Callable[[list[Message]], Trajectory | None]
"""From the conversation so far to a trajectory that ends in the next action, or None if it has no more."""


def open_environment(case: Case, context: Context, *, batched: bool = False) -> tuple[Environment, int]:
    """Return a case's environment, not yet started, and its limit on steps. Raise for a case that cannot run."""
    setup = episode_setup(case)
    if setup.repo:
        repo = Repo.of(context.root, case)
        if (manifest := repo.manifest).commit or manifest.hidden:
            hint = "Set `app.command` in agents.yaml to your coding agent's command."
            raise InputError(f"Case {case.id} names a `commit` or `hidden` tests, which need a coding agent.", hint)
        if not manifest.test:
            raise InputError(f"Case {case.id} has no test command.", "Put `test` in its `setup` or its repo.yaml.")
        sandbox = open_sandbox(context.settings.sandbox, context.root)
        sandbox.require(repo.manifest.test)
        return RepoEnvironment(repo, sandbox, Layout(context.root).local / "measurements"), repo.manifest.steps
    # From the case alone, so that both sides of a comparison meet the same episode.
    spec, seed = setup.environment, derive_seed(case.id) % 2**31
    if spec and spec.python:
        return PythonEnvironment(context.root, spec.python, spec.options, seed), spec.steps
    if spec and spec.url:
        return OpenEnv(spec.url, spec, seed, evict=batched), spec.steps
    raise InputError(f"Case {case.id} names no repo and no environment.", "Put one under its `setup`.")


def play(environment: Environment, limit: int, opening: Sequence[Message], player: Player) -> Trajectory:
    with closing(environment):
        steps = [environment.reset()]
        messages, played = _observed(list(opening), steps[0]), Trajectory()
        while not steps[-1].done and len(steps) <= limit:
            try:
                turn = player(messages)
            except LimitError as overrun:
                so_far = played if played.messages else Trajectory(messages=messages)
                raise OverrunError(
                    overrun.message, overrun.hint, so_far.model_copy(update={"finish": "limit"})
                ) from None
            if turn is None:
                break
            played = turn
            steps.append(environment.step(turn.text))
            asked = Case(id="episode", input=messages)
            messages = _observed([*messages, *turn.own_turns(asked)], steps[-1])
    return _with_rewards(played if played.messages else Trajectory(messages=messages), steps)


def _observed(messages: list[Message], step: Step) -> list[Message]:
    """Add an observation. The first joins the case's input, since some chat templates refuse two user turns."""
    last = messages[-1] if messages else None
    if last and last.role == "user" and isinstance(last.content, str):
        joined = "\n\n".join(filter(None, [last.content, step.observation]))
        return [*messages[:-1], Message(role="user", content=joined)]
    return [*messages, Message(role="user", content=step.observation or "(nothing to see)")]


def _with_rewards(played: Trajectory, steps: list[Step]) -> Trajectory:
    sums: defaultdict[str, float] = defaultdict(float)
    for step in steps:
        for name, part in {**step.parts, "reward": step.reward}.items():
            sums[name] += part
    episode = {
        "rewards": [round(step.reward, 12) for step in steps[1:]],
        "done": steps[-1].done,
        "observation": steps[-1].observation,
        "feedback": next((step.feedback for step in reversed(steps) if step.feedback), ""),
    }
    rewards = {name: round(total, 12) + 0.0 for name, total in sums.items()}
    return played.model_copy(update={"rewards": rewards, "state": {**played.state, "episode": episode}})
