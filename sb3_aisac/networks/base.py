"""What the policy, the actors and the critics add to SB3's base classes."""

import os
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BaseModel, BasePolicy
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from sb3_aisac.actions.masks import ILLEGAL, Masked, unmask
from sb3_aisac.guards.finite import check_finite_observation
from sb3_aisac.guards.randomness import GLOBAL_GENERATORS
from sb3_aisac.guards.spaces import scale_action, unscale_action
from sb3_aisac.networks.layers import Layers
from sb3_aisac.networks.nests import leaves
from sb3_aisac.networks.normalization import ObservationNormalizer
from sb3_aisac.networks.scaling import InputScale, Scaling
from sb3_aisac.saving.files import atomic_write
from sb3_aisac.saving.migrations import migrate_weights, read_module

# What torch.compile adds to the names of a module's weights.
COMPILED = "_orig_mod."


class SafePolicy(BasePolicy):
    """A policy whose actions stay in their space, and whose file is written atomically."""

    action_space: Any

    def scale_action(self, action: np.ndarray) -> np.ndarray:
        return scale_action(action, self.action_space)

    def unscale_action(self, scaled_action: np.ndarray) -> np.ndarray:
        return unscale_action(scaled_action, self.action_space)

    def obs_to_tensor(self, observation: np.ndarray | dict[str, np.ndarray]) -> tuple[PyTorchObs, bool]:
        if isinstance(observation, Masked):
            tensors, is_batch = self.obs_to_tensor(observation.observations)
            if len(observation.masks) not in (1, n_states := len(leaves(tensors)[0])):
                raise ValueError(f"Got action masks for {len(observation.masks)} states, and {n_states} observations.")
            return Masked(tensors, th.as_tensor(observation.masks, device=self.device)), is_batch
        check_finite_observation(observation)
        return super().obs_to_tensor(observation)

    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> th.Tensor:
        if deterministic:
            return self(observation, True)
        with GLOBAL_GENERATORS:
            return self(observation, False)

    def predict(self, *args: Any, **kwargs: Any) -> tuple[np.ndarray, Any]:
        actions, state = super().predict(*args, **kwargs)
        return actions.astype(self.action_space.dtype, copy=False), state

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """Its names are the same whether or not a part went through ``torch.compile``."""
        state = super().state_dict(*args, **kwargs)
        if any(COMPILED in name for name in state) and not kwargs.get("prefix"):
            return {name.replace(COMPILED, ""): value for name, value in state.items()}
        return state

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        own = super().state_dict()
        names = {name.replace(COMPILED, ""): name for name in own}
        renamed = {names.get(name, name): value for name, value in state_dict.items()}
        result = super().load_state_dict(migrate_weights(renamed, own), *args, **kwargs)
        if state_dict.get("experience") == 0:
            # Format 1 was saved before its first update, so its units are still to be measured.
            for network in self.modules():
                if isinstance(network, Network):
                    network.mark_untrained()
        return result

    def save(self, path: str | os.PathLike) -> None:
        with atomic_write(path) as file:  # type: ignore[arg-type]
            super().save(file)  # type: ignore[arg-type]

    @classmethod
    def load(cls, path: str, device: th.device | str = "auto") -> Any:
        return read_module(cls, path, device)


class Network(BaseModel):
    """An actor or a critic: from observations to features, and what the measurements of the units need to know."""

    normalizer: ObservationNormalizer
    is_scaled: bool
    initial_size: th.Tensor

    def preprocess(self, observations: Any) -> PyTorchObs:
        """What the features extractor gets."""
        space: Any = self.observation_space
        observations = unmask(observations)[0]
        if not self.is_scaled:
            return preprocess_obs(self.normalizer(observations), space, self.normalize_images)

        def convert(part: th.Tensor, space: spaces.Space) -> Any:
            # A small signal on a large offset must keep its precision until it is centred.
            exact = part.dtype == th.float64 and isinstance(space, spaces.Box)
            return part if exact else preprocess_obs(part, space, self.normalize_images)

        if isinstance(observations, dict):
            return {key: convert(part, space[key]) for key, part in observations.items()}
        return convert(observations, space)

    def extract_features(self, obs: PyTorchObs, features_extractor: BaseFeaturesExtractor) -> th.Tensor:
        return features_extractor(self.preprocess(obs))

    def features(self, observations: PyTorchObs) -> th.Tensor:
        return self.extract_features(observations, self.features_extractor)  # type: ignore[arg-type]

    def trained_parameters(self) -> list[nn.Parameter]:
        scales = {
            parameter for module in self.modules() if isinstance(module, InputScale) for parameter in module.parameters()
        }
        return [parameter for parameter in self.parameters() if parameter not in scales]

    def _size(self) -> th.Tensor:
        return sum(parameter.detach().double().abs().sum() for parameter in self.parameters())  # type: ignore[return-value]

    def mark_untrained(self) -> None:
        self.register_buffer("initial_size", self._size())

    def is_untrained(self) -> bool:
        """Whether the weights are those that were drawn at random, which nobody needs to keep."""
        return bool((self._size() - self.initial_size).abs() <= 1e-10 * self.initial_size)

    def is_learning(self) -> bool:
        rates = [group["lr"] for group in self.optimizer.param_groups]
        return any(rates) and all(weight.requires_grad for layer in self.input_readers() for weight in layer.parameters(False))

    def input_readers(self) -> list[nn.Module]:
        """The layers that take the scaled features."""
        raise NotImplementedError

    def set_training_mode(self, mode: bool) -> None:
        # SB3 sets the mode at every step, and walking every layer takes as long as a compiled draw.
        if mode != self.training:
            self.train(mode)


class BaseActor(Network, SafePolicy):
    """
    Line 1: the target policy.

    :param normalizer: statistics ahead of the features extractor, shared with the critics
    :param is_scaled: whether the first layer scales its inputs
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
        is_scaled: bool = False,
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
        self.is_scaled = is_scaled
        if is_scaled:
            owner = self.latent_pi[0] if net_arch else self.latent_pi
            owner.add_module("input_scale", InputScale(int(features_extractor.features_dim)))
        self.mark_untrained()

    def input_readers(self) -> list[nn.Module]:
        layers: list[nn.Module] = [
            layer
            for part in self.children()
            if part is not self.features_extractor
            for layer in part.modules()
            if isinstance(layer, nn.Linear)
        ]
        return layers[:1] if self.net_arch else layers

    def scale_inputs(self, scaling: Scaling, keep_outputs: bool) -> None:
        layers: Any = self.input_readers()
        scale = next(module for module in self.latent_pi.modules() if isinstance(module, InputScale))
        scale.move(scaling, [(layer.weight.T, layer.bias) for layer in layers if keep_outputs])

    @staticmethod
    def masked(logits: th.Tensor, masks: th.Tensor | None) -> th.Tensor:
        return logits if masks is None else th.where(masks, logits, ILLEGAL)

    def _build_head(self, latent_dim: int) -> None:
        raise NotImplementedError

    def outputs(self, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """The distribution's parameters, and the last hidden layer."""
        raise NotImplementedError

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = ("net_arch", "features_extractor", "normalizer", "activation_fn", "is_scaled")
        return super()._get_constructor_parameters() | {name: getattr(self, name) for name in names}
