"""GRPO: the adapter plays each prompt several times, and moves towards the plays that scored above the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, pstdev

import torch
from torch import Tensor

from tuner.core.config.models import Route
from tuner.core.config.weights import GrpoSettings, WeightsSettings
from tuner.core.hashing import digest
from tuner.core.messages import Adapter
from tuner.core.protocols import Rollout
from tuner.core.text import count
from tuner.models.local.backend import LocalBackend
from tuner.models.local.chat import Chat
from tuner.models.training.learner import AdapterTrainer
from tuner.models.training.records import Example, NothingLearntError, Progress, StepMetrics, Trained
from tuner.models.training.schedule import peak_rate

Play = Callable[[int, Adapter], list[list[Rollout]]]
"""From a step's number and the policy to a group of scored rollouts for each of that step's prompts."""

_PACE = 0.2
"""Of the supervised rate. A policy that moves faster soon gives one answer to everything, and stops exploring."""
_EPSILON = 1e-4


@dataclass(frozen=True)
class Episode:
    """The policy's turns in one rollout, with their reward."""

    turns: list[Example]
    reward: float


def advantages(rewards: Sequence[float]) -> list[float]:
    mean, spread = fmean(rewards), pstdev(rewards)
    return [(reward - mean) / (spread + _EPSILON) if spread else 0.0 for reward in rewards]


def divergence(logprobs: Tensor, reference: Tensor) -> Tensor:
    """Estimate each token's KL from the base, in a way that is never negative."""
    return (reference - logprobs).exp() - (reference - logprobs) - 1


def token_losses(logprobs: Tensor, old: Tensor, reference: Tensor, advantage: Tensor, settings: GrpoSettings) -> Tensor:
    ratio = (logprobs - old).exp()
    gain = torch.minimum(ratio * advantage, ratio.clamp(1 - settings.clip, 1 + settings.clip) * advantage)
    return settings.kl * divergence(logprobs, reference) - gain


def train_policy(
    route: Route,
    play: Play,
    settings: WeightsSettings,
    *,
    seed: int,
    start: Adapter | None,
    checkpoints: Path,
    progress: Progress,
    task: str,
) -> Trained:
    """Train an adapter by GRPO. `task` identifies what `play` does. Called again with the same arguments, it resumes.

    Raises `NothingLearntError` unless rewards differed within a group, gave a gradient, and the weights moved.
    """
    backend, grpo = LocalBackend(route), settings.grpo
    base = backend.base
    trainer = AdapterTrainer(base, settings, seed, start)
    before = [tensor.detach().clone() for tensor in trainer.lora.tensors]
    rate = grpo.learning_rate or _PACE * peak_rate(settings, base.config.hidden_size)

    def take(earlier: list[StepMetrics]) -> StepMetrics:
        if len(earlier) >= grpo.patience:
            _require_mixed(earlier)
        with base.as_adapter(trainer.lora) as policy:
            played = play(len(earlier), policy)
        groups = [[_episode(rollout, backend.chat, policy) for rollout in group] for group in played]
        return learn(trainer, groups, settings, rate)

    key = digest(backend.identity, task, settings.recipe, seed, start and start.hash)
    trained = trainer.train(grpo.steps, take, checkpoints / f"{key}.pt", progress)
    _require_mixed(trained.steps)
    if not any(step.gradient for step in trained.steps):
        raise NothingLearntError("rewards differed, but not because of what the model said: every gradient was zero")
    if all(map(torch.equal, before, trainer.lora.tensors)):
        raise NothingLearntError("no tensor changed, so `weights.grpo.learning_rate` is too low")
    return trained


def learn(
    trainer: AdapterTrainer, groups: Sequence[Sequence[Episode]], settings: WeightsSettings, rate: float
) -> StepMetrics:
    """Take one step. Its loss is a mean over the reply tokens of groups with mixed rewards; the rest teach nothing."""
    grpo, rewards = settings.grpo, [episode.reward for group in groups for episode in group]
    fitting = [[e for e in group if all(t.length <= settings.max_length for t in e.turns)] for group in groups]
    mixed = [group for group in fitting if len({episode.reward for episode in group}) > 1]
    too_long = len(rewards) - sum(map(len, fitting))
    metrics = StepMetrics(
        reward=fmean(rewards), spread=max(rewards) - min(rewards), mixed=len(mixed), too_long=too_long
    )
    scored = [pair for group in mixed for pair in zip(group, advantages([e.reward for e in group]), strict=True)]
    if not (batch := [turn for episode, _ in scored for turn in episode.turns]):
        return metrics
    by_token = [gain for episode, gain in scored for turn in episode.turns for _ in turn.reply]
    advantage = torch.tensor(by_token, device=trainer.base.device)
    reference, old = trainer.reference(batch, grpo.temperature), torch.zeros_like(advantage)
    updates: list[StepMetrics] = []

    def loss(logprobs: Tensor, at: slice) -> Tensor:
        if not updates:  # The weights are still those that played.
            old[at] = logprobs.detach()
        return token_losses(logprobs, old[at].clone(), reference[at], advantage[at], grpo).sum() / len(advantage)

    for _ in range(grpo.updates):
        updates.append(trainer.update(batch, loss, rate, temperature=grpo.temperature))
    return metrics.model_copy(
        update={
            "loss": fmean(update.loss for update in updates),
            "gradient": max(update.gradient for update in updates),
            "kl": divergence(old, reference).mean().item(),
        }
    )


def _episode(rollout: Rollout, chat: Chat, policy: Adapter) -> Episode:
    """Collect the policy's own tokens as it sampled them, each turn behind the prompt that it saw."""
    turns = []
    for request, reply in rollout.calls:
        if request.adapter == policy and (tokens := reply.token_ids):
            turn = Example(chat.prompt(request.messages, request.tools), tokens)
            turns.append(turn.among(request.labels, chat).settled)
    return Episode(turns, rollout.result.value)


def _require_mixed(steps: Sequence[StepMetrics]) -> None:
    if any(step.mixed for step in steps):
        return
    rewards, taken = {round(step.reward or 0, 6) for step in steps}, count(len(steps), "step")
    if too_long := sum(step.too_long for step in steps):
        raise NothingLearntError(f"{count(too_long, 'episode')} exceeded `weights.max_length`, and no others differed")
    if len(rewards) > 1 or any(step.spread for step in steps):
        said, hint = "no group had mixed rewards", "raise `weights.grpo.temperature` or `group`"
    else:
        said = f"the reward was constant, at {rewards.pop():g},"
        hint = "give the grader partial credit, or begin with examples or answers so that some tries pass and some miss"
    raise NothingLearntError(f"{said} in {taken}, and GRPO learns only from differences; {hint}")
