"""Tries in which the agent samples, for a trainer to learn from. Their replies are stored; they are no outcomes."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

from tuner.core.case import Case
from tuner.core.errors import LimitError
from tuner.core.events import Event
from tuner.core.messages import Params, Reply, Request
from tuner.core.protocols import Model, Rollout, Sampling
from tuner.core.system import System
from tuner.core.text import count
from tuner.evaluation.jobs import Job, Together
from tuner.evaluation.runner import Runner, in_lockstep


def roll_out(
    runner: Runner, system: System, work: Sequence[tuple[Case, str]], sampling: Sampling, stage: str
) -> list[Rollout]:
    """A rollout for each case and draw, in order. The agent that cases go to has a local model."""
    if system.config.cascade:  # The model must not be rewarded for another's answer.
        system = system.with_key(("agents", system.config.entry, "cascade"), None)
    config = system.config
    agent = config.agents[config.entry]
    route = config.routes[agent.model]
    limits = [limit for limit in (sampling.max_tokens, route.model.max_tokens) if limit]
    params = Params(temperature=sampling.temperature, top_p=1, max_tokens=min(limits, default=None))
    own = system.adapter(agent.adapter) if agent.adapter else None

    def steered(request: Request) -> Request:
        if (request.model, request.adapter) != (agent.model, own):
            return request
        return request.model_copy(update={"params": params, "adapter": sampling.policy or own})

    def play(job: Job, together: Together | None) -> Rollout:
        calls: list[tuple[Request, Reply]] = []
        result = runner.maker.run(job, together, lambda model: _Recorder(model, steered, sampling.turns, calls))
        return Rollout(result, calls)

    jobs, width = (Job(system, case, draw, stage) for case, draw in work), 2 * route.provider.batch_size
    rollouts = []
    with closing(in_lockstep(play, jobs, runner.at_once, width, runner.maker.client.fetch_many)) as results:
        for rollout in results:
            rollouts.append(rollout)
            if sampling.label and (len(rollouts) % width == 0 or len(rollouts) == len(work)):
                runner.emit(Event("progress", sampling.label, {"done": len(rollouts), "total": len(work)}))
    return rollouts


@dataclass(frozen=True)
class _Recorder:
    model: Model
    steered: Callable[[Request], Request]
    turns: int | None
    calls: list[tuple[Request, Reply]]

    def complete(self, request: Request, usable: Callable[[Reply], bool] | None = None) -> Reply:
        if request.embed:
            return self.model.complete(request, usable)
        if len(self.calls) == self.turns:
            raise LimitError(f"The episode had not ended after {count(len(self.calls), 'turn')}.")
        request = self.steered(request)
        self.calls.append((request, self.model.complete(request, usable)))
        return self.calls[-1][1]
