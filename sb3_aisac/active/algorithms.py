"""The three active variants. Each says only how to read its parent's actor and critic."""

from typing import Any

import numpy as np
import torch as th
from sb3_contrib import TQC
from stable_baselines3 import SAC, TD3
from stable_baselines3.common.noise import ActionNoise, NormalActionNoise
from stable_baselines3.common.type_aliases import PyTorchObs

from sb3_aisac.active.base import ActiveAlgorithm


class ActiveSAC(ActiveAlgorithm, SAC):
    """SAC that collects with the active behavior policy. See ``ActiveAlgorithm`` for the added arguments."""

    algorithm_name = "ActiveSAC"

    def _actor_objective(self, observations: PyTorchObs, actions: th.Tensor) -> th.Tensor:
        return th.cat(self.critic(observations, actions), dim=1).amin(1)


class ActiveTQC(ActiveAlgorithm, TQC):
    """TQC that collects with the active behavior policy. See ``ActiveAlgorithm`` for the added arguments."""

    algorithm_name = "ActiveTQC"

    def _build(self) -> None:
        super()._build()
        if self.top_quantiles_to_drop_per_net >= self.critic.n_quantiles:
            raise ValueError(
                f"top_quantiles_to_drop_per_net={self.top_quantiles_to_drop_per_net} leaves none of "
                f"n_quantiles={self.critic.n_quantiles}."
            )

    def _actor_objective(self, observations: PyTorchObs, actions: th.Tensor) -> th.Tensor:
        return self.critic(observations, actions).mean((1, 2))


class ActiveTD3(ActiveAlgorithm, TD3):
    """
    TD3 that collects with the active behavior policy. See ``ActiveAlgorithm`` for the other added arguments.

    Its target policy is the actor plus Gaussian noise: that of ``action_noise`` if given, or else of

    :param exploration_std: the noise's standard deviation, on actions scaled to [-1, 1]
    """

    algorithm_name = "ActiveTD3"
    squashes = False

    def __init__(self, *args: Any, exploration_std: float = 0.1, **kwargs: Any) -> None:
        self.exploration_std = exploration_std
        super().__init__(*args, **kwargs)

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if self.behavior != "target":
            self._noise_std()

    def _noise_std(self) -> np.ndarray:
        # With several envs, SB3 wraps the noise.
        noise = getattr(self.action_noise, "base_noise", self.action_noise)
        if noise is None:
            return np.full(self.action_space.shape, self.exploration_std)
        if not isinstance(noise, NormalActionNoise) or np.any(noise._mu) or np.any(np.asarray(noise._sigma) <= 0):
            raise ValueError(
                f"action_noise={noise!r} cannot be used with behavior='active', which reshapes a Gaussian around "
                "the actor. Use a NormalActionNoise with mean 0 and a positive sigma."
            )
        return np.broadcast_to(noise._sigma, self.action_space.shape)

    def _explore(self, learning_starts: int, action_noise: ActionNoise | None, n_envs: int) -> tuple[np.ndarray, np.ndarray]:
        if action_noise is None:
            action_noise = NormalActionNoise(np.zeros((n_envs, *self.action_space.shape)), self._noise_std())
        return super()._explore(learning_starts, action_noise, n_envs)

    def _latent_dim(self) -> int:
        return self.actor.mu[-2].in_features

    def _outputs(self, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        *hidden, linear, tanh = self.actor.mu
        latent = features
        for layer in hidden:
            latent = layer(latent)
        mean = tanh(linear(latent))
        log_std = th.as_tensor(np.log(self._noise_std()).ravel(), dtype=mean.dtype, device=mean.device)
        return th.cat([mean, log_std.expand_as(mean)], dim=-1), latent

    def _ent_coef(self) -> float:
        return 0.0

    def _actor_objective(self, observations: PyTorchObs, actions: th.Tensor) -> th.Tensor:
        return self.critic.q1_forward(observations, actions)
