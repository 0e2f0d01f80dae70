"""Discrete actions: a softmax, whose behavior policy is a closed form. A raw action is an index."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn
from torch.distributions import Categorical, Distribution

from sb3_aisac.actions.base import Actions, Draws, Noise, States
from sb3_aisac.actions.masks import ILLEGAL, unmask
from sb3_aisac.estimators import discrete
from sb3_aisac.estimators.importance import importance_ratio
from sb3_aisac.networks.base import BaseActor

# target_entropy="auto" is this share of a uniform policy's entropy.
ENTROPY_SHARE = 0.2


def race(log_probs: th.Tensor, noise: Noise) -> th.Tensor:
    """Draw an index of the first axis: the first to ring of exponential clocks. Half a squared 2-d normal is one."""
    return (log_probs - noise(2, *log_probs.shape).square().sum(0).clamp_min(1e-30).log()).argmax(0)


class CategoricalActor(BaseActor):
    """The target policy for Discrete actions."""

    def _build_head(self, latent_dim: int) -> None:
        # A bias would tie the rows of a table together.
        tabular = not self.net_arch and isinstance(self.observation_space, spaces.Discrete)
        self.logits = nn.Linear(latent_dim, int(self.action_space.n), bias=not tabular)

    def outputs(self, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        latent = self.latent_pi(features)
        return self.logits(latent), latent

    def forward(self, obs: PyTorchObs, deterministic: bool = False) -> th.Tensor:
        logits = self.masked(self.outputs(self.features(obs))[0], unmask(obs)[1])
        index = logits.argmax(-1) if deterministic else Categorical(logits=logits).sample()
        return index + int(self.action_space.start)


class CategoricalStates(States):
    """The critic takes no action, and gives the Q-value of each."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.log_probs = self.outputs.detach().log_softmax(-1).T
        self.probs = self.log_probs.exp()

    @cached_property
    def _all_actions(self) -> th.Tensor:
        return th.arange(len(self.probs), device=self.probs.device).unsqueeze(1).expand_as(self.probs)

    @cached_property
    def _q_table(self) -> th.Tensor:
        with th.no_grad():
            return self.critic()

    def _behavior_log_probs(self) -> th.Tensor:
        if not self.rule.active:
            return self.log_probs
        ideal = self.ideal_ratios(self._all_actions, self.advantages(self._all_actions, self.log_probs))
        return discrete.closed_form_behavior(self.probs, ideal, self.rule.defensive_coef).log()

    def target(self) -> Distribution:
        return Categorical(logits=self.outputs, validate_args=False)

    def behavior(self) -> Distribution:
        return Categorical(logits=self._behavior_log_probs().T, validate_args=False) if self.rule.active else self.target()

    def _draw(self, table: th.Tensor, noise: Noise) -> Draws:
        raw_actions = race(table, noise).unsqueeze(0)
        behavior_log_probs = table.gather(0, raw_actions)
        return Draws(raw_actions, behavior_log_probs, importance_ratio(self.log_prob(raw_actions), behavior_log_probs))

    def draw(self, noise: Noise) -> Draws:
        return self._draw(self._behavior_log_probs(), noise)

    def draw_uniformly(self, noise: Noise) -> Draws:
        return self._draw(th.where(self.outputs.T > ILLEGAL, 0.0, ILLEGAL).log_softmax(0), noise)

    def cover(self, n_draws: int, noise: Noise, stored: Draws | None = None) -> Draws:
        raw_actions = self._all_actions.clone()
        if stored is not None:
            raw_actions[0, -len(stored.raw_actions) :] = stored.raw_actions
        log_probs, behavior_log_probs = self.log_prob(raw_actions), self._behavior_log_probs().gather(0, raw_actions)
        if stored is not None:
            behavior_log_probs[0, -len(stored.raw_actions) :] = stored.behavior_log_probs
        return Draws(raw_actions, behavior_log_probs, importance_ratio(log_probs, behavior_log_probs), log_probs)

    def target_shares(self, draws: Draws, n_draws: int | None = None) -> th.Tensor:
        return draws.log_probs.exp()

    def log_prob(self, raw_actions: th.Tensor) -> th.Tensor:
        return self.log_probs.gather(0, raw_actions)

    def q_values(self, raw_actions: th.Tensor) -> th.Tensor:
        return self._q_table.gather(0, raw_actions)

    def _weighted_values(self) -> th.Tensor:
        return self.probs * (self._q_table - self.ent_coef * self.log_probs)

    def baseline(self) -> th.Tensor:
        return self._weighted_values().sum(0)

    def value(self, n_draws: int, noise: Noise) -> th.Tensor:
        return self.baseline()

    def most_entropy(self) -> th.Tensor:
        return (self.outputs > ILLEGAL).sum(-1).log()

    def expected_gradient(self) -> th.Tensor:
        return discrete.weighted_scores(self.probs, self._weighted_values())

    def scores(self, raw_actions: th.Tensor) -> th.Tensor:
        return th.take_along_dim(discrete.softmax_scores(self.probs), raw_actions.unsqueeze(-1), dim=0)

    def score_norms(self, raw_actions: th.Tensor) -> th.Tensor:
        return discrete.score_norms(self.probs).gather(0, raw_actions)

    def score_products(self, raw_actions: th.Tensor, direction: th.Tensor) -> th.Tensor:
        return discrete.score_products(self.probs, direction).gather(0, raw_actions)

    def weighted_scores(self, raw_actions: th.Tensor, weights: th.Tensor) -> th.Tensor:
        return discrete.weighted_scores(self.probs, th.zeros_like(self.probs).scatter_add(0, raw_actions, weights))


class DiscreteActions(Actions):
    actor_class = CategoricalActor
    # The closed form mostly takes what pi avoids. Unchecked, it never reaches the states that pi visits.
    default_defensive_coef = 0.75
    # Bins for each of many actions would outweigh the rest of the critic.
    default_n_bins = 0
    has_head = False

    def __init__(self, space: spaces.Discrete) -> None:
        super().__init__(space)
        self.n_critic_inputs, self.n_critic_outputs = 0, int(space.n)
        self.sizes, self.most_entropy = [int(space.n)], math.log(space.n)

    def states(self, actor: Any, *args: Any) -> States:
        return CategoricalStates(*args)

    def target_entropy(self, asked: str | float, n_updates: int) -> float:
        most = self.most_entropy
        if asked != "auto" and not 0 <= float(asked) <= most:
            raise ValueError(f"target_entropy must be from 0 to log(n) = {most:.3f} for {self.space}, got {asked}.")
        return ENTROPY_SHARE * most if asked == "auto" else float(asked)

    def to_stored(self, raw_actions: np.ndarray) -> np.ndarray:
        return raw_actions + self.space.start

    def to_hold(self, n_envs: int, generator: np.random.Generator) -> np.ndarray:
        return self.to_stored(generator.integers(self.space.n, size=n_envs))

    def to_env(self, stored: np.ndarray) -> np.ndarray:
        return stored.astype(self.space.dtype)

    def evaluate(self, network: Callable[[th.Tensor], th.Tensor], features: th.Tensor, stored: th.Tensor) -> th.Tensor:
        outputs = network(features)
        return outputs.gather(-1, (stored.long().view(1, -1, 1) - int(self.space.start)).expand(len(outputs), -1, -1))

    def q_values(self, network: Callable[[th.Tensor], th.Tensor], features: th.Tensor, *actions: th.Tensor) -> th.Tensor:
        return network(features).mT
