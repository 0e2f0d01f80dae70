"""What the policy, the actors and the critics add to SB3's base classes."""

import os
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BaseModel, BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from sb3_aisac.guards.bounds import scale_action, unscale_action
from sb3_aisac.guards.finite import check_finite_observation
from sb3_aisac.guards.randomness import GLOBAL_GENERATORS
from sb3_aisac.networks.layers import Layers
from sb3_aisac.networks.normalization import ObservationNormalizer
from sb3_aisac.saving.files import atomic_write
from sb3_aisac.saving.migrations import read_module


class SafePolicy(BasePolicy):
    """A policy whose actions stay in their space, and whose file is written atomically."""

    action_space: Any

    def scale_action(self, action: np.ndarray) -> np.ndarray:
        return scale_action(action, self.action_space)

    def unscale_action(self, scaled_action: np.ndarray) -> np.ndarray:
        return unscale_action(scaled_action, self.action_space)

    def obs_to_tensor(self, observation: np.ndarray | dict[str, np.ndarray]) -> tuple[PyTorchObs, bool]:
        check_finite_observation(observation)
        return super().obs_to_tensor(observation)

    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> th.Tensor:
        if deterministic:
            return self(observation, True)
        with GLOBAL_GENERATORS:
            return self(observation, False)

    def save(self, path: str | os.PathLike) -> None:
        with atomic_write(path) as file:  # type: ignore[arg-type]
            super().save(file)  # type: ignore[arg-type]

    @classmethod
    def load(cls, path: str, device: th.device | str = "auto") -> Any:
        return read_module(cls, path, device)


class Normalizing(BaseModel):
    """A network that standardises observations before its features extractor sees them."""

    normalizer: ObservationNormalizer

    def extract_features(self, obs: PyTorchObs, features_extractor: BaseFeaturesExtractor) -> th.Tensor:
        return super().extract_features(self.normalizer.forward(obs), features_extractor)

    def features(self, observations: PyTorchObs) -> th.Tensor:
        return self.extract_features(observations, self.features_extractor)  # type: ignore[arg-type]

    def set_training_mode(self, mode: bool) -> None:
        # SB3 sets the mode at every step, and walking every layer takes as long as a compiled draw.
        if mode != self.training:
            self.train(mode)


class BaseActor(Normalizing, SafePolicy):
    """
    Line 1: the target policy.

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
        self._build_head(self.latent_pi.out_dim)

    def _build_head(self, latent_dim: int) -> None:
        raise NotImplementedError

    def outputs(self, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """The distribution's parameters, and the last hidden layer."""
        raise NotImplementedError

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = ("net_arch", "features_extractor", "normalizer", "activation_fn")
        return super()._get_constructor_parameters() | {name: getattr(self, name) for name in names}
