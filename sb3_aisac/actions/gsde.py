"""Generalised state-dependent exploration (Raffin et al., 2022), with SB3's distribution."""

from typing import Any

import torch as th
from stable_baselines3.common.distributions import StateDependentNoiseDistribution
from stable_baselines3.common.preprocessing import get_action_dim
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from sb3_aisac.actions.box import INITIAL_HEAD_SCALE, GaussianActor


class StateDependentActor(GaussianActor):
    """
    Its noise is a held random matrix times the last hidden layer. Over that matrix, an action is Gaussian given the state.

    The three added arguments are those of SAC's actor.
    """

    use_sde = True
    action_dist: Any
    log_std: Any

    def __init__(self, log_std_init: float, use_expln: bool, clip_mean: float, **kwargs: Any) -> None:
        self.log_std_init, self.use_expln, self.clip_mean = log_std_init, use_expln, clip_mean
        super().__init__(**kwargs)

    def _build_head(self, latent_dim: int) -> None:
        action_dim = get_action_dim(self.action_space)
        self.action_dist = StateDependentNoiseDistribution(
            action_dim, use_expln=self.use_expln, squash_output=True, learn_features=True
        )
        with th.no_grad():
            mu, self.log_std = self.action_dist.proba_distribution_net(latent_dim, self.log_std_init)
            for parameter in mu.parameters():
                parameter.mul_(INITIAL_HEAD_SCALE)
        self.mu: Any = nn.Sequential(mu, nn.Hardtanh(-self.clip_mean, self.clip_mean)) if self.clip_mean > 0 else mu
        self.n_resets, self.n_to_sample = 0, 1

    def get_std(self) -> th.Tensor:
        return self.action_dist.get_std(self.log_std)

    def reset_noise(self, batch_size: int = 1) -> None:
        # Sampled when first needed, because the collector draws its own from the model's generator.
        self.n_resets, self.n_to_sample = self.n_resets + 1, batch_size

    def get_action_dist_params(self, obs: PyTorchObs) -> tuple[th.Tensor, th.Tensor, dict[str, th.Tensor]]:
        if self.n_to_sample:
            self.action_dist.sample_weights(self.log_std, self.n_to_sample)
            self.n_to_sample = 0
        latent = self.latent_pi(self.features(obs))
        return self.mu(latent), self.log_std, {"latent_sde": latent}

    def action_log_prob(self, obs: PyTorchObs) -> tuple[th.Tensor, th.Tensor]:
        mean, log_std, more = self.get_action_dist_params(obs)
        return self.action_dist.log_prob_from_params(mean, log_std, **more)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {
            name: getattr(self, name) for name in ("log_std_init", "use_expln", "clip_mean")
        }
