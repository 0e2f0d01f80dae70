"""The actors and the critic."""

import os
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BaseModel, BasePolicy
from stable_baselines3.common.preprocessing import get_action_dim
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor, FlattenExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from sb3_aisac.aisac.layers import EnsembleLinear, Layers
from sb3_aisac.aisac.normalization import ObservationNormalizer, Standardizer
from sb3_aisac.common.actors import gaussian_outputs
from sb3_aisac.common.errors import DivergenceError
from sb3_aisac.common.files import atomic_write
from sb3_aisac.common.spaces import check_finite_observation, scale_action, unscale_action
from sb3_aisac.estimators.gaussian import gaussian_log_prob, tanh_log_jacobian

# The actor takes fewer steps than the critic. Without longer ones, it is slow to leave a poor first gait.
ACTOR_SPEED = 2.0
MODELESS_LAYERS = {
    *(nn.Linear, nn.LayerNorm, nn.ReLU, nn.Tanh, nn.Flatten, nn.ModuleList, nn.ModuleDict),
    *(Layers, EnsembleLinear, ObservationNormalizer, Standardizer, FlattenExtractor, CombinedExtractor),
}


class SafePolicy(BasePolicy):
    """A policy whose actions stay in their space, and whose file is written atomically."""

    def scale_action(self, action: np.ndarray) -> np.ndarray:
        assert isinstance(self.action_space, spaces.Box)
        return scale_action(action, self.action_space)

    def unscale_action(self, scaled_action: np.ndarray) -> np.ndarray:
        assert isinstance(self.action_space, spaces.Box)
        if np.isnan(scaled_action).any():
            raise DivergenceError("The policy has diverged: it gave a NaN action.")
        return unscale_action(scaled_action, self.action_space)

    def obs_to_tensor(self, observation: np.ndarray | dict[str, np.ndarray]) -> tuple[PyTorchObs, bool]:
        check_finite_observation(observation)
        return super().obs_to_tensor(observation)

    def save(self, path: str | os.PathLike) -> None:
        with atomic_write(path) as file:  # type: ignore[arg-type]
            super().save(file)  # type: ignore[arg-type]


class Normalizing(BaseModel):
    """A network that standardises observations before its features extractor sees them."""

    normalizer: ObservationNormalizer

    def extract_features(self, obs: PyTorchObs, features_extractor: BaseFeaturesExtractor) -> th.Tensor:
        return super().extract_features(self.normalizer.forward(obs), features_extractor)

    def features(self, observations: PyTorchObs) -> th.Tensor:
        return self.features_of_normalized(self.normalizer.forward(observations))

    def features_of_normalized(self, normalized: PyTorchObs) -> th.Tensor:
        assert self.features_extractor is not None
        return super().extract_features(normalized, self.features_extractor)

    def set_training_mode(self, mode: bool) -> None:
        # SB3 switches mode twice a step, and walking every layer costs a twentieth of that step.
        if self.has_modes:
            self.train(mode)
        else:
            self.training = mode

    @cached_property
    def has_modes(self) -> bool:
        """Whether any layer may behave differently while training, as dropout and batch norm do."""
        return not all(module is self or type(module) in MODELESS_LAYERS for module in self.modules())


class BaseActor(Normalizing, SafePolicy):
    """
    The target policy.

    :param normalizer: the input statistics, shared with the critics
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        net_arch: list[int],
        features_extractor: BaseFeaturesExtractor,
        normalizer: ObservationNormalizer,
        activation_fn: type[nn.Module] = nn.ReLU,
        normalize_images: bool = True,
    ) -> None:
        super().__init__(
            observation_space,
            action_space,
            features_extractor=features_extractor,
            normalize_images=normalize_images,
            squash_output=isinstance(action_space, spaces.Box),
        )
        self.normalizer = normalizer
        self.net_arch = net_arch
        self.activation_fn = activation_fn
        self.latent_pi = Layers(int(features_extractor.features_dim), net_arch, activation_fn)
        self.latent_dim = self.latent_pi.out_dim
        self._build_head()

    def _build_head(self) -> None:
        raise NotImplementedError

    def outputs(self, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """The distribution's parameters, and the last hidden layer."""
        raise NotImplementedError

    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> th.Tensor:
        return self(observation, deterministic)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = ("net_arch", "features_extractor", "normalizer", "activation_fn")
        return super()._get_constructor_parameters() | {name: getattr(self, name) for name in names}


class GaussianActor(BaseActor):
    """The target policy for Box actions, called as SAC's actor is. Its actions lie in [-1, 1]."""

    def _build_head(self) -> None:
        self.mu = nn.Linear(self.latent_dim, get_action_dim(self.action_space))
        self.log_std = nn.Linear(self.latent_dim, get_action_dim(self.action_space))
        self.latent_pi.quicken(ACTOR_SPEED, readers=[self.mu, self.log_std])

    def outputs(self, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        return gaussian_outputs(self, features)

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


class CategoricalActor(BaseActor):
    """The target policy for Discrete actions."""

    action_space: spaces.Discrete

    def _build_head(self) -> None:
        # A bias would tie the rows of a table together.
        tabular = not self.net_arch and isinstance(self.observation_space, spaces.Discrete)
        self.logits = nn.Linear(self.latent_dim, int(self.action_space.n), bias=not tabular)

    def outputs(self, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        latent = self.latent_pi(features)
        return self.logits(latent), latent

    def forward(self, obs: PyTorchObs, deterministic: bool = False) -> th.Tensor:
        logits, _ = self.outputs(self.features(obs))
        index = logits.argmax(-1) if deterministic else th.distributions.Categorical(logits=logits).sample()
        return index + int(self.action_space.start)


class EnsembleCritic(Normalizing):
    """
    All the Q-networks as one batched network, called as SAC's critic is.

    The layers work in units of ``value_scale``. Every Q-value that leaves this class is in reward units.
    """

    value_scale: th.Tensor

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        net_arch: list[int],
        features_extractor: BaseFeaturesExtractor,
        normalizer: ObservationNormalizer,
        activation_fn: type[nn.Module] = nn.ReLU,
        normalize_images: bool = True,
        n_critics: int = 2,
        share_features_extractor: bool = False,
    ) -> None:
        super().__init__(
            observation_space, action_space, features_extractor=features_extractor, normalize_images=normalize_images
        )
        self.normalizer = normalizer
        self.n_critics = n_critics
        self.share_features_extractor = share_features_extractor
        width, n_outputs = int(features_extractor.features_dim), 1
        if isinstance(action_space, spaces.Discrete):
            n_outputs = int(action_space.n)
        else:
            width += get_action_dim(action_space)
        self.hidden = Layers(width, net_arch, activation_fn, partial(EnsembleLinear, n_critics))
        self.head = EnsembleLinear(n_critics, self.hidden.out_dim, n_outputs)
        self.register_buffer("value_scale", th.ones(()))

    def features_of_normalized(self, normalized: PyTorchObs) -> th.Tensor:
        # As in SAC, the actor alone trains a shared extractor.
        with th.set_grad_enabled(th.is_grad_enabled() and not self.share_features_extractor):
            return super().features_of_normalized(normalized)

    def _evaluate(self, inputs: th.Tensor) -> th.Tensor:
        return self.head.forward(self.hidden.forward(inputs.expand(self.n_critics, -1, -1))) * self.value_scale

    def q_table(self, features: th.Tensor) -> th.Tensor:
        """Q of every discrete action, shaped (critic, action, state)."""
        return self._evaluate(features).mT

    def q_draws(self, features: th.Tensor, actions: th.Tensor) -> th.Tensor:
        """Q of Box actions shaped (sample, state, action), shaped (critic, sample, state)."""
        inputs = th.cat([features.expand(len(actions), -1, -1), actions], dim=-1)
        return self._evaluate(inputs.flatten(0, 1)).view(self.n_critics, *actions.shape[:2])

    def stacked(self, obs: PyTorchObs, actions: th.Tensor) -> th.Tensor:
        """Q of one action per state, shaped (critic, state, 1)."""
        features = self.features(obs)
        if isinstance(self.action_space, spaces.Discrete):
            index = actions.long().view(1, -1, 1) - int(self.action_space.start)
            return self._evaluate(features).take_along_dim(index, dim=-1)
        return self._evaluate(th.cat([features, actions.float()], dim=1))

    def forward(self, obs: PyTorchObs, actions: th.Tensor) -> tuple[th.Tensor, ...]:
        return self.stacked(obs, actions).unbind()

    def q1_forward(self, obs: PyTorchObs, actions: th.Tensor) -> th.Tensor:
        return self.stacked(obs, actions)[0]

    @th.no_grad()
    def rescale(self, value_scale: th.Tensor) -> None:
        """Work in other units from now on, with every Q-value unchanged."""
        for parameter in self.head.parameters():
            parameter.mul_(self.value_scale / value_scale)
        self.value_scale.copy_(value_scale)
