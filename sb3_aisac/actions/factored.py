"""
MultiDiscrete and MultiBinary actions: one softmax per part, and a critic that reads the parts' one-hot codes.

A raw action is an index per part. Tables are shaped (choice, state * part), with the shorter parts padded by illegal choices.
"""

import math
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn
from torch.distributions import Categorical, Distribution, Independent

from sb3_aisac.actions.base import Draws, Noise, States
from sb3_aisac.actions.box import InputActions
from sb3_aisac.actions.discrete import DiscreteActions, race
from sb3_aisac.actions.masks import ILLEGAL, unmask
from sb3_aisac.estimators import discrete
from sb3_aisac.estimators.importance import importance_ratio
from sb3_aisac.estimators.objectives import ideal_ratios
from sb3_aisac.networks.base import BaseActor


def sizes_of(space: Any) -> list[int]:
    if len(space.shape) != 1:
        raise ValueError(f"The action space is not supported: {space} has several axes. Flatten it with a wrapper.")
    return [2] * space.shape[0] if isinstance(space, spaces.MultiBinary) else space.nvec.tolist()


class Layout(nn.Module):
    """Between the parts end to end, as logits and masks have them, and a padded table."""

    first: th.Tensor
    starts: th.Tensor
    places: th.Tensor
    is_real: th.Tensor
    real: th.Tensor

    def __init__(self, space: Any) -> None:
        super().__init__()
        sizes = sizes_of(space)
        counts, choices = th.tensor(sizes), th.arange(max(sizes))
        starts, is_real = counts.cumsum(0) - counts, choices < counts[:, None]
        tensors = {
            "first": th.as_tensor(getattr(space, "start", 0)).long(),
            "starts": starts,
            "places": (starts[:, None] + choices) * is_real,
            "is_real": is_real,
            "real": is_real.flatten().nonzero()[:, 0],
        }
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor, persistent=False)

    def pad(self, flat: th.Tensor, filler: float) -> th.Tensor:
        """From (state, sum of sizes) to (state, part, choice)."""
        return th.where(self.is_real, flat[:, self.places], filler)

    def to_table(self, flat: th.Tensor, filler: float = 0.0) -> th.Tensor:
        return self.pad(flat, filler).flatten(0, 1).T

    def to_flat(self, rows: th.Tensor) -> th.Tensor:
        """From (state * part, choice) to (state, sum of sizes)."""
        return rows.reshape(-1, self.is_real.numel())[:, self.real]

    def one_hot(self, raw_actions: th.Tensor) -> th.Tensor:
        blank = th.zeros((*raw_actions.shape[:-1], len(self.real)), device=raw_actions.device)
        return blank.scatter(-1, raw_actions + self.starts, 1.0)


class FactoredActor(BaseActor):
    """The target policy for MultiDiscrete and MultiBinary actions."""

    def _build_head(self, latent_dim: int) -> None:
        self.layout = Layout(self.action_space)
        self.logits = nn.Linear(latent_dim, len(self.layout.real))

    def outputs(self, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        latent = self.latent_pi(features)
        return self.logits(latent), latent

    def forward(self, obs: PyTorchObs, deterministic: bool = False) -> th.Tensor:
        logits = self.layout.pad(self.masked(self.outputs(self.features(obs))[0], unmask(obs)[1]), ILLEGAL)
        index = logits.argmax(-1) if deterministic else Categorical(logits=logits).sample()
        return index + self.layout.first


class _Behavior(Distribution):
    arg_constraints: ClassVar[dict] = {}

    def __init__(self, states: "FactoredStates") -> None:
        super().__init__(states.shape[:1], states.shape[1:], validate_args=False)
        self.states = states

    def sample(self, sample_shape: Any = ()) -> th.Tensor:
        draws = self.states.cover(math.prod(sample_shape), lambda *shape: th.randn(shape, device=self.states.probs.device))
        return draws.raw_actions.view(*sample_shape, *self.states.shape)

    def log_prob(self, value: th.Tensor) -> th.Tensor:
        raw_actions = value.reshape(-1, *self.states.shape)
        return (self.states.log_prob(raw_actions) + self.states.log_tilt(raw_actions)).view(value.shape[:-1])


class FactoredStates(States):
    """
    Line 7 over all combinations would cost their number. So b follows pi but for one part, which takes one choice in
    proportion to that part's own b*, for the critic's slope at pi's likeliest action. Its density is exact.
    """

    def __init__(self, *args: Any, layout: Layout) -> None:
        super().__init__(*args)
        self.layout, self.shape = layout, th.Size([len(self.outputs), len(layout.starts)])
        self.logits = layout.to_table(self.outputs.detach(), ILLEGAL)
        self.log_probs = self.logits.log_softmax(0)
        self.probs = self.log_probs.exp()

    def _sum_over_parts(self, table: th.Tensor, raw_actions: th.Tensor) -> th.Tensor:
        return table.gather(0, raw_actions.flatten(1)).view(raw_actions.shape).sum(-1)

    def _per_state(self, table: th.Tensor) -> th.Tensor:
        return table.sum(0).view(self.shape).sum(-1)

    def bound(self, raw_actions: th.Tensor) -> th.Tensor:
        return self.layout.one_hot(raw_actions)

    @cached_property
    def _linear_model(self) -> tuple[th.Tensor, th.Tensor]:
        """V(s), and each choice's soft advantage, if the critic were linear around the likeliest action."""
        with th.inference_mode(False), th.enable_grad():
            code = self.bound(self.probs.argmax(0).view(1, *self.shape)).clone().requires_grad_()
            q_values = self.critic(code)
            (slope,) = th.autograd.grad(q_values.sum(), code)
        values = self.layout.to_table(slope[0]) - self.ent_coef * self.log_probs
        means = self.probs * values
        value = q_values.detach()[0] - (slope * code.detach())[0].sum(-1) + self._per_state(means)
        return value, (values - means.sum(0)) * (self.probs > 0)

    @cached_property
    def _tilts(self) -> th.Tensor:
        """An action's b* / pi is the sum of these over its parts."""
        if self.rule.objective == "norm":
            sizes = discrete.score_norms(self.probs)
        else:
            sizes = discrete.score_products(self.probs, self.layout.to_table(self.direction()).T)
        ideal = ideal_ratios(sizes, self._linear_model[1])
        mass = self._per_state(self.probs * ideal).repeat_interleave(self.shape[1])
        return th.where(mass > 1e-30, ideal / mass, 1 / self.shape[1])

    def log_tilt(self, raw_actions: th.Tensor) -> th.Tensor:
        """log(b / pi)."""
        share = self.rule.defensive_coef
        return (share + (1 - share) * self._sum_over_parts(self._tilts, raw_actions)).log()

    def target(self) -> Distribution:
        return Independent(
            Categorical(logits=self.layout.pad(self.outputs, ILLEGAL), validate_args=False), 1, validate_args=False
        )

    def behavior(self) -> Distribution:
        return _Behavior(self) if self.rule.active else self.target()

    def _sample(self, table: th.Tensor, n_draws: int, noise: Noise) -> th.Tensor:
        return race(table.unsqueeze(1).expand(-1, n_draws, -1), noise).view(n_draws, *self.shape)

    def draw(self, noise: Noise) -> Draws:
        return self.cover(1, noise)

    def draw_uniformly(self, noise: Noise) -> Draws:
        table = th.where(self.logits > ILLEGAL, 0.0, ILLEGAL).log_softmax(0)
        raw_actions = self._sample(table, 1, noise)
        behavior_log_probs = self._sum_over_parts(table, raw_actions)
        return Draws(raw_actions, behavior_log_probs, importance_ratio(self.log_prob(raw_actions), behavior_log_probs))

    def cover(self, n_draws: int, noise: Noise, stored: Draws | None = None) -> Draws:
        raw_actions, (n_states, n_parts) = self._sample(self.log_probs, n_draws, noise), self.shape
        if self.rule.active:
            # One race among every choice of every part, and a last entrant that leaves the action as pi drew it.
            share = self.rule.defensive_coef
            chances = (
                ((1 - share) * self.probs * self._tilts).view(-1, n_states, n_parts).transpose(1, 2).reshape(-1, n_states)
            )
            chances = th.cat([chances, th.full_like(chances[:1], share)])
            winner = race(chances.log().unsqueeze(1).expand(-1, n_draws, -1), noise).unsqueeze(-1)
            is_tilted = (winner % n_parts == th.arange(n_parts, device=winner.device)) & (winner < len(chances) - 1)
            raw_actions = th.where(is_tilted, winner // n_parts, raw_actions)
        if stored is not None:
            raw_actions[0, -len(stored.raw_actions) :] = stored.raw_actions
        log_probs = self.log_prob(raw_actions)
        behavior_log_probs = log_probs + self.log_tilt(raw_actions) if self.rule.active else log_probs.clone()
        if stored is not None:
            behavior_log_probs[0, -len(stored.raw_actions) :] = stored.behavior_log_probs
        return Draws(raw_actions, behavior_log_probs, importance_ratio(log_probs, behavior_log_probs), log_probs)

    def log_prob(self, raw_actions: th.Tensor) -> th.Tensor:
        return self._sum_over_parts(self.log_probs, raw_actions)

    def q_values(self, raw_actions: th.Tensor) -> th.Tensor:
        return self.critic(self.bound(raw_actions))

    def baseline(self) -> th.Tensor:
        return self._linear_model[0]

    def draw_from_target(self, n_draws: int, noise: Noise) -> tuple[th.Tensor, th.Tensor]:
        return self._sample(self.log_probs, n_draws, noise), -self.ent_coef * self._per_state(
            self.probs * self.log_probs
        ).unsqueeze(0)

    def expected_gradient(self) -> th.Tensor:
        return self.layout.to_flat(discrete.weighted_scores(self.probs, self.probs * self._linear_model[1]))

    def tangent(self, raw_actions: th.Tensor) -> th.Tensor:
        return self._sum_over_parts(self._linear_model[1], raw_actions)

    def scores(self, raw_actions: th.Tensor) -> th.Tensor:
        return self.bound(raw_actions) - self.layout.to_flat(self.probs.T)

    def most_entropy(self) -> th.Tensor:
        return (self.logits > ILLEGAL).sum(0).log().view(self.shape).sum(-1)


class FactoredActions(InputActions):
    actor_class = FactoredActor
    default_defensive_coef = DiscreteActions.default_defensive_coef
    has_head = False

    def __init__(self, space: spaces.MultiDiscrete | spaces.MultiBinary) -> None:
        super().__init__(space)
        self.sizes, self.start = sizes_of(space), np.asarray(getattr(space, "start", 0), dtype=np.int64)
        self.layout: Any = Layout(space)
        self.n_critic_inputs, self.most_entropy = sum(self.sizes), float(np.log(self.sizes).sum())

    def states(self, actor: Any, *args: Any) -> States:
        return FactoredStates(*args, layout=actor.layout)

    target_entropy = DiscreteActions.target_entropy

    def to_stored(self, raw_actions: np.ndarray) -> np.ndarray:
        return raw_actions + self.start

    def to_hold(self, n_envs: int, generator: np.random.Generator) -> np.ndarray:
        return self.to_stored(generator.integers(self.sizes, size=(n_envs, len(self.sizes))))

    def to_env(self, stored: np.ndarray) -> np.ndarray:
        return stored.astype(self.space.dtype)

    def encode(self, stored: th.Tensor) -> th.Tensor:
        return self.layout.one_hot(stored.long() - self.layout.first)
