"""Box actions: a Gaussian over a raw action, which tanh bounds."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.distributions import SquashedDiagGaussianDistribution
from stable_baselines3.common.preprocessing import get_action_dim
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN
from torch import nn
from torch.distributions import Distribution, Independent, Normal

from sb3_aisac.actions.base import Actions, Draws, Noise, States
from sb3_aisac.estimators.gaussian import (
    DefensiveMixture,
    gaussian_log_prob,
    gaussian_scores,
    tanh_log_jacobian,
    uniform_log_prob,
    unit_vector,
)
from sb3_aisac.estimators.importance import importance_ratio
from sb3_aisac.guards.spaces import unscale_action
from sb3_aisac.networks.base import BaseActor

# A new actor's actions spread over most of the Box, whatever the state.
INITIAL_HEAD_SCALE, INITIAL_LOG_STD = 0.1, -0.5
MAX_DEVIATION = 30.0
# target_entropy="auto" falls from this share of SAC's to all of it. A wide policy learns faster, but levels off lower.
FIRST_ENTROPY_SHARE, UPDATES_TO_SACS_ENTROPY = 0.25, 400_000


def gaussian_outputs(actor: Any, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
    """The mean and log std, concatenated, and the last hidden layer of an actor built like SAC's."""
    latent = actor.latent_pi(features)
    if actor.use_sde:
        variance = latent.square() @ actor.get_std().square() + actor.action_dist.epsilon
        return th.cat([actor.mu(latent), 0.5 * variance.log()], dim=-1), latent
    return th.cat([actor.mu(latent), actor.log_std(latent).clamp(LOG_STD_MIN, LOG_STD_MAX)], dim=-1), latent


class GaussianActor(BaseActor):
    """The target policy for Box actions, called as SAC's actor is. Its actions lie in [-1, 1]."""

    use_sde = False

    def _build_head(self, latent_dim: int) -> None:
        self.mu = nn.Linear(latent_dim, get_action_dim(self.action_space))
        self.log_std = nn.Linear(latent_dim, get_action_dim(self.action_space))
        # For scripts that compute densities as they would with SAC.
        self.action_dist = SquashedDiagGaussianDistribution(get_action_dim(self.action_space))
        with th.no_grad():
            for parameter in (*self.mu.parameters(), *self.log_std.parameters()):
                parameter.mul_(INITIAL_HEAD_SCALE)
            self.log_std.bias.add_(INITIAL_LOG_STD)

    outputs = gaussian_outputs

    def get_action_dist_params(self, obs: PyTorchObs) -> tuple[th.Tensor, th.Tensor, dict[str, th.Tensor]]:
        mean, log_std = self.outputs(self.features(obs))[0].chunk(2, dim=-1)
        return mean, log_std, {}

    def action_log_prob(self, obs: PyTorchObs) -> tuple[th.Tensor, th.Tensor]:
        """A reparameterised action, and its log-density after tanh."""
        mean, log_std, _ = self.get_action_dist_params(obs)
        z = th.randn_like(mean)
        raw_actions = mean + z * log_std.exp()
        return raw_actions.tanh(), gaussian_log_prob(z, log_std) - tanh_log_jacobian(raw_actions)

    def forward(self, obs: PyTorchObs, deterministic: bool = False) -> th.Tensor:
        if deterministic:
            return self.mu(self.latent_pi(self.features(obs))).tanh()
        return self.action_log_prob(obs)[0]


class GaussianStates(States):
    """
    The critic takes actions in [-1, 1].

    :param squash: whether tanh bounds a raw action. Otherwise it is clipped, as TD3's is.
    """

    def __init__(self, *args: Any, squash: bool = True) -> None:
        super().__init__(*args)
        self.mean, self.log_std = self.outputs.detach().chunk(2, dim=-1)
        self.std = self.log_std.exp()
        self.squash = squash
        self._scored: tuple[Any, Any] = None, None

    def bound(self, raw_actions: th.Tensor) -> th.Tensor:
        return raw_actions.tanh() if self.squash else raw_actions.clamp(-1, 1)

    def target(self) -> Distribution:
        mean, log_std = self.outputs.chunk(2, dim=-1)
        return Independent(Normal(mean, log_std.exp(), validate_args=False), 1, validate_args=False)

    def behavior(self) -> Distribution:
        return self._mixture() if self.rule.active else self.target()

    def _mixture(self) -> DefensiveMixture:
        assert self.head is not None
        head = self.head(self.latent.detach(), unit_vector(self.std * self.slope), self.rule.isotropic)
        return DefensiveMixture(self.mean, self.log_std, head, self.rule.defensive_coef)

    def draw(self, noise: Noise) -> Draws:
        return self.cover(1, noise)

    def draw_held(self, matrices: th.Tensor) -> th.Tensor:
        """Raw actions from gSDE's noise, one matrix per state, which the head reshapes as it would fresh noise."""
        z = (self.latent.unsqueeze(1) @ matrices)[:, 0] / self.std
        if self.rule.active:
            # A coin for each step would break the hold, so the noise goes the head's share of the way.
            z = self._mixture().head.from_noise(z).lerp(z, self.rule.defensive_coef)
        return th.addcmul(self.mean, self.std, z)

    def draw_uniformly(self, noise: Noise) -> Draws:
        # tanh(logit(p) / 2) = 2p - 1
        raw_actions = 0.5 * th.special.ndtr(noise(1, *self.mean.shape)).logit(eps=1e-7)
        behavior_log_probs = uniform_log_prob(raw_actions)
        return Draws(raw_actions, behavior_log_probs, importance_ratio(self.log_prob(raw_actions), behavior_log_probs))

    def cover(self, n_draws: int, noise: Noise, stored: Draws | None = None) -> Draws:
        mixture = self._mixture() if self.rule.active else None
        normal = noise(n_draws, len(self.mean), self.mean.shape[1] + 1)
        raw_actions = th.addcmul(self.mean, self.std, mixture.z_from_noise(normal) if mixture else normal[..., 1:])
        if stored is not None:
            last = slice(-len(stored.raw_actions), None)
            # Further out, an action's ratio is 0 all the same, and its score could overflow.
            reach = MAX_DEVIATION * self.std[last]
            raw_actions[0, last] = stored.raw_actions.clamp(self.mean[last] - reach, self.mean[last] + reach)
        z = (raw_actions - self.mean) / self.std
        log_probs = gaussian_log_prob(z, self.log_std)
        head_log_probs = mixture.head.log_prob(z) if mixture else None
        behavior_log_probs = mixture.mix(log_probs, head_log_probs.detach()) if mixture else log_probs.clone()  # type: ignore[union-attr]
        if stored is not None:
            behavior_log_probs[0, last] = stored.behavior_log_probs
        return Draws(
            raw_actions, behavior_log_probs, importance_ratio(log_probs, behavior_log_probs), log_probs, head_log_probs
        )

    def log_prob(self, raw_actions: th.Tensor) -> th.Tensor:
        return gaussian_log_prob((raw_actions - self.mean) / self.std, self.log_std)

    def action_log_prob(self, raw_actions: th.Tensor, log_prob: th.Tensor) -> th.Tensor:
        return log_prob - tanh_log_jacobian(raw_actions) if self.squash else log_prob

    def q_values(self, raw_actions: th.Tensor) -> th.Tensor:
        return self.critic(self.bound(raw_actions))

    def scores(self, raw_actions: th.Tensor) -> th.Tensor:
        # The fit, the actor and the log all ask for the same ones.
        if self._scored[0] is not raw_actions:
            self._scored = raw_actions, gaussian_scores((raw_actions - self.mean) / self.std, self.std)
        return self._scored[1]

    def value_and_slope(self, raw_actions: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """Q at raw actions, and the gradient of Q plus the entropy bonus's tanh term in those actions."""
        with th.inference_mode(False), th.enable_grad():
            leaf = raw_actions.clone().requires_grad_()
            q_values = self.q_values(leaf)
            (slope,) = th.autograd.grad(q_values.sum(), leaf)
        if self.squash:
            slope = th.add(slope, self.ent_coef * raw_actions.tanh(), alpha=-2)
        return q_values.detach(), slope

    @cached_property
    def _at_mean(self) -> tuple[th.Tensor, th.Tensor]:
        return self.value_and_slope(self.mean.unsqueeze(0))

    @property
    def slope(self) -> th.Tensor:
        """The soft value's gradient in the raw action, at the mean."""
        return self._at_mean[1][0]

    def baseline(self) -> th.Tensor:
        # The soft value at the mean action: exact for a linear Q, and the slope has already paid for it.
        log_prob = gaussian_log_prob(th.zeros_like(self.mean), self.log_std)
        return self._at_mean[0][0] - self.ent_coef * self.action_log_prob(self.mean, log_prob)

    def draw_from_target(self, n_draws: int, noise: Noise) -> tuple[th.Tensor, th.Tensor]:
        z = noise(n_draws, *self.mean.shape)
        raw_actions = th.addcmul(self.mean, self.std, z)
        return raw_actions, -self.ent_coef * self.action_log_prob(raw_actions, gaussian_log_prob(z, self.log_std))

    def tangent(self, raw_actions: th.Tensor) -> th.Tensor:
        return ((raw_actions - self.mean) * self.slope).sum(-1)

    def expected_gradient(self) -> th.Tensor:
        # Section 4: the critic's slope at the mean, with nothing for the standard deviation.
        return th.cat([self.slope, th.zeros_like(self.slope)], dim=-1)


class InputActions(Actions):
    """A kind of action that the critic takes as an input."""

    default_n_bins = 32
    n_critic_outputs = 1
    has_slope = True

    def encode(self, stored: th.Tensor) -> th.Tensor:
        return stored.float()

    def evaluate(self, network: Callable[[th.Tensor], th.Tensor], features: th.Tensor, stored: th.Tensor) -> th.Tensor:
        return network(th.cat([features, self.encode(stored)], dim=1))

    def q_values(self, network: Callable[[th.Tensor], th.Tensor], features: th.Tensor, *actions: th.Tensor) -> th.Tensor:
        (draws,) = actions
        inputs = th.cat([features.expand(len(draws), -1, -1), draws], dim=-1)
        return network(inputs.flatten(0, 1)).view(-1, *draws.shape[:2])


class BoxActions(InputActions):
    actor_class = GaussianActor
    default_defensive_coef = 0.1
    # The head favours the actions whose value falls most, and in the env those end episodes.
    default_acting_share = 0.25
    has_head = True

    def __init__(self, space: spaces.Box) -> None:
        super().__init__(space)
        self.n_critic_inputs = get_action_dim(space)

    def states(self, actor: Any, *args: Any) -> States:
        return GaussianStates(*args)

    def target_entropy(self, asked: str | float, n_updates: int) -> float:
        share = min(max(n_updates / UPDATES_TO_SACS_ENTROPY, FIRST_ENTROPY_SHARE), 1.0)
        return -share * self.n_critic_inputs if asked == "auto" else float(asked)

    def to_stored(self, raw_actions: np.ndarray) -> np.ndarray:
        return np.tanh(raw_actions).reshape(-1, *self.space.shape)

    def to_hold(self, n_envs: int, generator: np.random.Generator) -> np.ndarray:
        return self.to_stored(3 * generator.standard_normal((n_envs, *self.space.shape)))

    def to_env(self, stored: np.ndarray) -> np.ndarray:
        return unscale_action(stored, self.space)
