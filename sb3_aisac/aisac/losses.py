"""Lines 10 to 12 as losses. Shapes are static, and no value is read back from the device."""

from typing import Any

import torch as th
from stable_baselines3.common.type_aliases import PyTorchObs

from sb3_aisac.aisac.policies import AISACPolicy
from sb3_aisac.aisac.rollout import Collected
from sb3_aisac.common.actors import map_observations
from sb3_aisac.common.behavior import MIN_FIT_DRAWS, BehaviorSamples, sample_behavior
from sb3_aisac.common.states import CategoricalStates, GaussianStates
from sb3_aisac.estimators.importance import score_function_terms

# The steps plus updates after which the penalty on the mean has halved.
PENALTY_HALF_LIFE = 20_000


@th.inference_mode()
def td_target(policy: AISACPolicy, batch: Any, gamma: float) -> th.Tensor:
    """Line 10: ``R + gamma * E_pi Q(s', .)``, where a time limit bootstraps and a termination does not."""
    next_values = policy.states(batch.next_observations, bootstrap=True).value(n_draws=1).unsqueeze(1)
    discounts = gamma if batch.discounts is None else batch.discounts
    return th.addcmul(batch.rewards, (1 - batch.dones) * discounts, next_values)


def critic_loss(policy: AISACPolicy, batch: Any, gamma: float) -> th.Tensor:
    """Line 11: half the squared TD error, summed over the critics, in units of the critic's value scale."""
    targets = td_target(policy, batch, gamma)
    errors = (policy.critic.stacked(batch.observations, batch.actions) - targets) / policy.critic.value_scale
    return errors.square().sum() * (0.5 / len(targets))


def draw_samples(
    policy: AISACPolicy, replayed: PyTorchObs, collected: Collected | None, n_action_samples: int
) -> BehaviorSamples:
    """One pass of the actor and the critic over the replayed states, and the collected ones after them."""
    observations, stored = replayed, None
    if collected is not None:
        observations = map_observations(lambda *parts: th.cat(parts), replayed, collected.observations)
        stored = collected.raw_actions, collected.behavior_log_probs
    n_draws = max(n_action_samples, MIN_FIT_DRAWS)
    return sample_behavior(policy.states(observations), policy.behavior_rule, policy.behavior_head, n_draws, stored)


def actor_loss(samples: BehaviorSamples, collected: Collected | None, n_action_samples: int) -> th.Tensor | None:
    """
    Line 12: minus the mean of ``(pi / b) * log pi * A`` over the replayed draws and the collected actions.

    It is None when there are neither.
    """
    n_collected = 0 if collected is None else len(collected.raw_actions)
    n_replayed = samples.ratios.shape[1] - n_collected
    n_samples = n_replayed * n_action_samples + n_collected
    if n_samples == 0:
        return None
    weights, advantages = th.zeros_like(samples.ratios), samples.advantages
    if isinstance(samples.states, CategoricalStates):
        # The exact sum over actions counts for as much as n_action_samples draws would.
        weights[:, :n_replayed] = n_action_samples * samples.target_shares[:, :n_replayed]
    else:
        weights[:n_action_samples, :n_replayed] = samples.ratios[:n_action_samples, :n_replayed]
    if collected is not None:
        weights[0, n_replayed:] = collected.state_ratios * samples.ratios[0, n_replayed:]
        if collected.advantages is not None:
            advantages = advantages.clone()
            advantages[0, n_replayed:] = collected.advantages
    return score_function_terms(samples.log_probs, advantages, weights).sum() / -n_samples


def fading_mean_square(states: GaussianStates, experience: th.Tensor) -> th.Tensor:
    """A young critic's slope is mostly noise. Penalising this keeps the actor from following it to the bounds."""
    mean, _ = states.outputs.chunk(2, dim=-1)
    return mean.square().sum() / (len(mean) * (1 + experience / PENALTY_HALF_LIFE))


@th.no_grad()
def entropy(samples: BehaviorSamples, n_replayed: int) -> th.Tensor:
    """The target policy's mean entropy at the replayed states."""
    log_probs = samples.states.action_log_prob(samples.raw_actions, samples.log_probs)[:, :n_replayed]
    shares = samples.target_shares[:, :n_replayed]
    return -(shares * log_probs).sum() / shares.sum()
