"""The two updates, up to their gradients. They change no weight, so they can be recorded and replayed."""

from typing import Any, NamedTuple

import torch as th
from stable_baselines3.common.type_aliases import PyTorchObs

from sb3_aisac.aisac import losses
from sb3_aisac.aisac.policies import AISACPolicy
from sb3_aisac.aisac.rollout import Collected
from sb3_aisac.common.actors import map_observations
from sb3_aisac.common.behavior import behavior_loss
from sb3_aisac.common.metrics import WeightedSamples
from sb3_aisac.common.optimizers import Gradients, backpropagate
from sb3_aisac.common.states import GaussianStates


class PolicyGradients(NamedTuple):
    """A network with no loss has None."""

    actor: Gradients | None
    head: Gradients | None
    scalars: dict[str, th.Tensor]
    replayed: WeightedSamples


def critic_gradients(policy: AISACPolicy, batch: Any, gamma: float) -> tuple[Gradients, th.Tensor]:
    """Line 11's gradients, and its loss in reward units."""
    loss = losses.critic_loss(policy, batch, gamma)
    (gradients,) = backpropagate(loss, policy.critic.optimizer)
    return gradients, loss.detach() * policy.critic.value_scale.square()


def policy_gradients(
    policy: AISACPolicy, observations: PyTorchObs, collected: Collected | None, n_action_samples: int, mean_penalty: float
) -> PolicyGradients:
    """The gradients of lines 7 and 12."""
    # Every other row, because HER puts all its real rows first.
    replayed = map_observations(lambda part: part[::2], observations)
    samples = losses.draw_samples(policy, replayed, collected, n_action_samples)
    n_replayed = samples.ratios.shape[1] - (0 if collected is None else len(collected.raw_actions))
    scalars = {"entropy": losses.entropy(samples, n_replayed)}

    terms, optimizers = [], {}
    if (actor_loss := losses.actor_loss(samples, collected, n_action_samples)) is not None:
        # In the critic's units, so that the optimiser's epsilon means the same on every task.
        terms.append(actor_loss / policy.critic.value_scale)
        if mean_penalty and isinstance(samples.states, GaussianStates):
            terms.append(mean_penalty * losses.fading_mean_square(samples.states, policy.experience))
        scalars["actor_loss"], optimizers["actor"] = actor_loss.detach(), policy.actor.optimizer
    if (head_loss := behavior_loss(samples, policy.behavior_rule)) is not None:
        assert policy.behavior_head is not None
        terms.append(head_loss)
        scalars["behavior_loss"], optimizers["head"] = head_loss.detach(), policy.behavior_head.optimizer
    # The two networks share no weight, so one backward pass serves both.
    found = dict(zip(optimizers, backpropagate(sum(terms[1:], terms[0]), *optimizers.values()), strict=True)) if terms else {}
    return PolicyGradients(found.get("actor"), found.get("head"), scalars, WeightedSamples.of(samples, n_replayed))
