"""Lines 7 and 10 to 12 of Algorithm 1. Shapes are static, and no value is read back from the device."""

from operator import itemgetter
from typing import NamedTuple

import torch as th
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.common.utils import get_parameters_by_name

from sb3_aisac.actions.base import Noise
from sb3_aisac.actions.masks import Masked
from sb3_aisac.aisac.collector import Collected, draw_actions
from sb3_aisac.aisac.policies import AISACPolicy
from sb3_aisac.aisac.temperature import FixedTemperature, LearnedTemperature
from sb3_aisac.behavior.metrics import WeightedSamples
from sb3_aisac.behavior.samples import MIN_FIT_DRAWS, BehaviorSamples, behavior_loss, sample_behavior
from sb3_aisac.networks.averaging import Average
from sb3_aisac.networks.layers import bfloat16_products
from sb3_aisac.networks.nests import map_nest
from sb3_aisac.networks.optimizers import Descent, pack
from sb3_aisac.replay.sampling import Batch

# The values to log, by name, and the samples behind the figures about the behavior policy.
Report = tuple[dict[str, th.Tensor], WeightedSamples | None]


class Plan(NamedTuple):
    """What one call of ``update`` does. Each plan has its own recording."""

    n_critic_steps: int
    steps_policies: bool
    n_action_samples: int


class Rates(NamedTuple):
    """The numbers that may change between calls of one recording."""

    critic: th.Tensor
    actor: th.Tensor
    head: th.Tensor
    temperature: th.Tensor
    average: th.Tensor
    target: th.Tensor
    target_entropy: th.Tensor


def actor_gradient(
    samples: BehaviorSamples, collected: Collected | None, n_action_samples: int
) -> tuple[th.Tensor, th.Tensor]:
    """
    Line 12: the mean of ``(pi / b) * grad(log pi) * A`` over the replayed draws and the collected actions.

    :return: that gradient in the actor's outputs, and the same mean with log pi in place of its gradient
    """
    states, draws, advantages = samples
    # An exact sum over actions counts for as much as n_action_samples draws would.
    weights = n_action_samples * states.target_shares(draws, n_action_samples or None)
    terms, counts = weights * advantages, th.full_like(weights[0], n_action_samples)
    n_samples: th.Tensor | int = len(counts) * n_action_samples
    if collected is not None:
        last = slice(-len(collected.weights), None)
        own = advantages[0, last] if collected.advantages is None else collected.advantages
        terms[:, last] = 0
        terms[0, last] = collected.weights * draws.ratios[0, last] * own
        # A multi-step advantage still has its tangent in it.
        counts[last] = collected.weights if collected.advantages is None else 0
        n_samples = n_samples - len(collected.weights) * n_action_samples + collected.count
    terms = terms / n_samples
    gradient = states.weighted_scores(draws.raw_actions, terms)
    if states.rule.tangent:
        gradient += states.expected_gradient() * (counts / n_samples).unsqueeze(-1)
    return gradient, (terms * draws.log_probs).sum()


def entropy(samples: BehaviorSamples, n_states: int) -> th.Tensor:
    """The target policy's mean entropy at the first states."""
    states, draws, _ = samples
    log_probs = states.action_log_prob(draws.raw_actions, draws.log_probs)[:, :n_states]
    shares = states.target_shares(draws)[:, :n_states]
    return -(shares * log_probs).sum() / shares.sum()


def _append(rows: th.Tensor, more: th.Tensor) -> th.Tensor:
    # A buffer gives a Discrete observation one more axis than an env does.
    return th.cat([rows, more.reshape(-1, *rows.shape[1:])])


class Learner:
    """The networks and their optimisers as they are now. It must be made anew when a tensor of theirs is replaced."""

    def __init__(self, policy: AISACPolicy, temperature: FixedTemperature, actor_lead: th.Tensor) -> None:
        self.policy, self.temperature = policy, temperature
        optimizers = policy.optimizers() | ({"temperature": temperature.optimizer} if temperature.optimizer else {})
        self.descents = {name: Descent(optimizer) for name, optimizer in optimizers.items()}
        actor = self.descents["actor"]
        self.average = Average([part.weights for part in actor.parts] or actor.parameters, actor_lead)
        follower: dict[th.Tensor, th.Tensor] = dict(
            zip(policy.critic.parameters(), policy.critic_target.parameters(), strict=True)
        )
        flat = [
            (pack([follower.pop(weight) for weight in part.parameters]), part.weights)
            for part in self.descents["critic"].parts
        ]
        self.target_pairs = [*flat, *((target, weight) for weight, target in follower.items())]
        statistics = (get_parameters_by_name(critic, ["running_"]) for critic in (policy.critic_target, policy.critic))
        self.statistics_pairs = list(zip(*statistics, strict=True))

    def draw(self, uniform: bool, noise: Noise, observations: PyTorchObs, held: th.Tensor | None) -> tuple[th.Tensor, ...]:
        """Line 8. The stepped weights act, since their jitter explores."""
        with self.average.ahead():
            return draw_actions(self.policy, uniform, noise, observations, held)

    def update(self, plan: Plan, noise: Noise, batch: Batch, collected: Collected | None, numbers: th.Tensor) -> Report:
        """One or more steps of the critic, perhaps one of each policy and the temperature, and the target critic's."""
        rates = Rates(*numbers.unbind())
        with self.average.ahead(rates.average if plan.steps_policies else None):
            scalars, observations = self.step_critic(plan.n_critic_steps, noise, batch, rates.critic)
            more, samples = (
                self.step_policies(plan, noise, observations, collected, rates) if plan.steps_policies else ({}, None)
            )
        self.move_target(rates.target)
        return scalars | more, samples

    def step_critic(
        self, n_steps: int, noise: Noise, batch: Batch, rate: th.Tensor
    ) -> tuple[dict[str, th.Tensor], PyTorchObs]:
        """Lines 10 and 11. It returns the values to log, and the last step's states."""
        policy, critic = self.policy, self.policy.critic
        with bfloat16_products():
            # Neither the actor nor the target moves between these steps, so one pass gives all their targets.
            with th.no_grad():
                next_states = policy.states(batch.next_observations, bootstrap=True)
                targets = policy.critic_target.td_target(next_states, batch, noise)
            size = len(targets) // n_steps
            for start in range(0, len(targets), size):
                rows = map_nest(itemgetter(slice(start, start + size)), (batch.observations, batch.actions, targets))
                loss = critic.loss(*rows)
                self.descents["critic"].descend(loss, rate)
        return {"critic_loss": loss.detach(), "ent_coef": policy.ent_coef.clone()}, rows[0]

    @th.no_grad()
    def move_target(self, share: th.Tensor) -> None:
        for target, weight in self.target_pairs:
            target.lerp_(weight, share)
        for target, statistic in self.statistics_pairs:
            target.copy_(statistic)

    def step_policies(
        self, plan: Plan, noise: Noise, batch_states: PyTorchObs, collected: Collected | None, rates: Rates
    ) -> Report:
        """Lines 7 and 12, from one pass of the actor and the critic over the replayed states and the collected ones."""
        policy, temperature = self.policy, self.temperature
        # Every other row, because HER puts all its real rows first.
        replayed = map_nest(itemgetter(slice(None, None, 2)), batch_states)
        observations = map_nest(_append, replayed, collected.observations) if collected else replayed
        # The actor's pass stays in float32, since the stored densities of b were computed so.
        states = policy.states(observations)
        n_replayed = len(states.outputs) - (len(collected.weights) if collected else 0)
        with bfloat16_products():
            samples = sample_behavior(states, max(plan.n_action_samples, MIN_FIT_DRAWS), noise, collected and collected.draws)
        scalars = {"entropy": entropy(samples, n_replayed)}
        if (head_loss := behavior_loss(samples)) is not None:
            self.descents["head"].descend(head_loss, rates.head)
            scalars["behavior_loss"] = head_loss.detach()
        if plan.n_action_samples or collected:
            gradient, objective = actor_gradient(samples, collected, plan.n_action_samples)
            # In the critic's units, so that the optimiser's epsilon means the same on every task.
            slope = gradient / -policy.critic.value_scale
            self.descents["actor"].descend(states.outputs, rates.actor, slope)
            scalars["actor_loss"] = -objective
            if isinstance(temperature, LearnedTemperature):
                wanted = rates.target_entropy
                if isinstance(replayed, Masked):
                    # The same share of what the legal actions allow.
                    wanted = wanted * states.most_entropy()[:n_replayed].mean() / max(policy.actions.most_entropy, 1e-9)
                excess = (scalars["entropy"] - wanted).reshape(1)
                scalars["ent_coef_loss"] = temperature.log_value.detach() * excess
                self.descents["temperature"].step([excess], rates.temperature)
                temperature.publish()
        return scalars, WeightedSamples.of(samples, n_replayed)
