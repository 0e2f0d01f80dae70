"""Actions from the behavior policy, scored by the critic, and line 7's fit to them."""

from typing import NamedTuple

import torch as th

from sb3_aisac.actions.base import Draws, Noise, States
from sb3_aisac.estimators.objectives import cross_entropy

# The fit normalises its weights per state, so it learns nothing from one draw and little from two.
MIN_FIT_DRAWS = 4


class BehaviorSamples(NamedTuple):
    states: States
    draws: Draws
    advantages: th.Tensor


def sample_behavior(states: States, n_draws: int, noise: Noise, stored: Draws | None = None) -> BehaviorSamples:
    """Score ``states.cover``'s actions in one call of the critic."""
    draws = states.cover(n_draws, noise, stored)
    return BehaviorSamples(states, draws, states.advantages(draws.raw_actions, draws.log_probs))


def behavior_loss(samples: BehaviorSamples) -> th.Tensor | None:
    """Line 7: the cross-entropy from the ideal behavior to the head, if there is one. It trains the head alone."""
    states, draws, advantages = samples
    if draws.head_log_probs is None:
        return None
    return cross_entropy(draws.head_log_probs, draws.ratios, states.ideal_ratios(draws.raw_actions, advantages))
