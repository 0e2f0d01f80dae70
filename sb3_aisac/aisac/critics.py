"""Line 2: the action-value function, with its loss and its units."""

from collections.abc import Callable
from functools import partial

import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from sb3_aisac.actions.base import Noise, States
from sb3_aisac.actions.kinds import actions_of
from sb3_aisac.networks.base import Normalizing
from sb3_aisac.networks.layers import EnsembleLinear, Layers
from sb3_aisac.networks.normalization import ObservationNormalizer

# The critic's unit, in root mean square rewards.
VALUE_SCALE = 6.0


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
        self.actions = actions_of(action_space)
        width = int(features_extractor.features_dim) + self.actions.n_critic_inputs
        self.hidden = Layers(width, net_arch, activation_fn, partial(EnsembleLinear, n_critics))
        self.head = EnsembleLinear(n_critics, self.hidden.out_dim, self.actions.n_critic_outputs, hidden=False)
        self.register_buffer("value_scale", th.ones(()))

    def features(self, observations: PyTorchObs) -> th.Tensor:
        # As in SAC, the actor alone trains a shared extractor.
        features = super().features(observations)
        return features.detach() if self.share_features_extractor else features

    def _outputs(self, inputs: th.Tensor) -> th.Tensor:
        return self.head(self.hidden(inputs.expand(self.n_critics, -1, -1)))

    def _values(self, inputs: th.Tensor) -> th.Tensor:
        return self._outputs(inputs) * self.value_scale

    def at(self, observations: PyTorchObs, combine: Callable[[th.Tensor, int], th.Tensor]) -> Callable[..., th.Tensor]:
        """The critics combined into one, for ``States``. The features are extracted once, if they are needed."""
        features: list[th.Tensor] = []

        def q_values(*actions: th.Tensor) -> th.Tensor:
            if not features:
                with th.no_grad():
                    features.append(self.features(observations))
            return combine(self.actions.q_values(self._values, features[0], *actions), 0)

        return q_values

    def stacked(self, obs: PyTorchObs, actions: th.Tensor) -> th.Tensor:
        """Q of one action per state, shaped (critic, state, 1)."""
        return self.actions.evaluate(self._values, self.features(obs), actions)

    def forward(self, obs: PyTorchObs, actions: th.Tensor) -> tuple[th.Tensor, ...]:
        return self.stacked(obs, actions).unbind()

    def q1_forward(self, obs: PyTorchObs, actions: th.Tensor) -> th.Tensor:
        return self.stacked(obs, actions)[0]

    def td_target(self, next_states: States, rewards: th.Tensor, discounts: th.Tensor, noise: Noise) -> th.Tensor:
        """Line 10: ``R + gamma * E_pi Q(s', .)``, in the critic's units."""
        return th.addcmul(rewards, discounts, next_states.value(1, noise).unsqueeze(1)) / self.value_scale

    def loss(self, obs: PyTorchObs, actions: th.Tensor, targets: th.Tensor) -> th.Tensor:
        """Line 11: half the squared TD error, summed over the critics, in the critic's units."""
        outputs = self.actions.evaluate(self._outputs, self.features(obs), actions)
        return nn.functional.mse_loss(outputs, targets.expand_as(outputs)) * (self.n_critics / 2)

    @property
    def reward_scale(self) -> th.Tensor:
        return self.value_scale / VALUE_SCALE

    @th.no_grad()
    def measure_rewards(self, rewards: th.Tensor, weight: float, keep_values: bool) -> None:
        """Move the unit towards that of a sample, in which the sample has share ``weight``."""
        reward_scale = self.reward_scale.double() if keep_values else self.value_scale.double()
        # A sample of sparse rewards may hold none, which says nothing about their size.
        if (mean_square := rewards.double().square().mean()) > 0:
            reward_scale = reward_scale.square().lerp(mean_square, weight).sqrt()
        for parameter in self.head.parameters() if keep_values else ():
            parameter.mul_(self.value_scale / (VALUE_SCALE * reward_scale))
        self.value_scale.copy_(VALUE_SCALE * reward_scale)
