"""Measuring a task's units on the replay buffer, so that one set of defaults suits any scale."""

from typing import Any

import torch as th

from sb3_aisac.aisac.policies import AISACPolicy

SAMPLE_SIZE = 1024
# Steps plus updates between two measurements.
INTERVAL = 200
# The statistics remember about this share of the run so far, and so settle as it goes on.
MEMORY = 1 / 8
# The critic's unit, in root mean square rewards.
VALUE_SCALE = 6.0


@th.no_grad()
def measure_units(policy: AISACPolicy, transitions: Any, elapsed: int) -> float:
    """
    Move the observation statistics and the critic's unit towards those of a sample.

    :param elapsed: steps plus updates since the last measurement
    :return: the root mean square reward, or 1 while every reward has been zero
    """
    # An untrained critic's values need not be preserved, and are better off starting in the new unit.
    first = bool(policy.experience == 0)
    weight = min(1.0, elapsed / (MEMORY * int(policy.experience.add_(elapsed))))
    policy.actor.normalizer.update(transitions.observations, weight)
    reward_scale = policy.critic.value_scale.double() / (1 if first else VALUE_SCALE)
    mean_square = transitions.rewards.double().square().mean()
    # A sample of sparse rewards may hold none, which says nothing about their size.
    if mean_square > 0:
        reward_scale = reward_scale.square().lerp(mean_square, weight).sqrt()
    for critic in (policy.critic, policy.critic_target):
        if first:
            critic.value_scale.copy_(VALUE_SCALE * reward_scale)
        else:
            critic.rescale(VALUE_SCALE * reward_scale)
    return float(reward_scale)
