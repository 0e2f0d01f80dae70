"""Line 2: the action-value function, with its loss and its units."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from sb3_aisac.actions.base import Noise
from sb3_aisac.actions.kinds import actions_of
from sb3_aisac.estimators.categorical import project
from sb3_aisac.networks.base import Network
from sb3_aisac.networks.layers import EnsembleLinear, Layers
from sb3_aisac.networks.normalization import ObservationNormalizer
from sb3_aisac.networks.scaling import InputScale, Scaling
from sb3_aisac.replay.sampling import Batch

# The layers' outputs, or the bins, run from minus this to this.
REACH = 5.0
# The support is laid anew when the values come within this share of its half-width from an end, or fill less than that.
LEAST_MARGIN, LEAST_FILL = 0.15, 0.25
# They then fill this share.
FILL = 0.4


class EnsembleCritic(Network):
    """
    All the Q-networks as one batched network, called as SAC's critic is.

    Each gives a number, in units of ``value_scale`` from ``value_offset``. Every Q-value that leaves is in reward units.
    """

    value_scale: th.Tensor
    value_offset: th.Tensor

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
        is_scaled: bool = False,
        n_bins: int = 0,
    ) -> None:
        super().__init__(
            observation_space, action_space, features_extractor=features_extractor, normalize_images=normalize_images
        )
        self.normalizer = normalizer
        self.n_critics = n_critics
        self.share_features_extractor = share_features_extractor
        self.actions = actions_of(action_space)
        self.action_layout = self.actions.layout
        width = int(features_extractor.features_dim) + self.actions.n_critic_inputs
        self.hidden = Layers(width, net_arch, activation_fn, partial(EnsembleLinear, n_critics))
        self.head = EnsembleLinear(n_critics, self.hidden.out_dim, n_bins or self.actions.n_critic_outputs, hidden=False)
        self.is_scaled = is_scaled
        self.input_scale: Any = InputScale(int(features_extractor.features_dim)) if is_scaled else None
        self.register_buffer("value_scale", th.ones(()))
        self.register_buffer("value_offset", th.zeros(()))
        self.mark_untrained()

    def features(self, observations: PyTorchObs) -> th.Tensor:
        # As in SAC, the actor alone trains a shared extractor.
        features = super().features(observations)
        features = features.detach() if self.share_features_extractor else features
        return features if self.input_scale is None else self.input_scale(features)

    def input_readers(self) -> list[nn.Module]:
        return [next(layer for layer in self.modules() if isinstance(layer, EnsembleLinear))]

    def scale_inputs(self, scaling: Scaling, keep_outputs: bool, exactly: bool = False) -> None:
        layers: Any = self.input_readers()
        assert self.input_scale is not None
        readers = [(layer.weight[:, : len(scaling.gain)], layer.bias) for layer in layers if keep_outputs]
        self.input_scale.move(scaling, readers, exactly)

    def _outputs(self, inputs: th.Tensor) -> th.Tensor:
        return self.head(self.hidden(inputs.expand(self.n_critics, -1, -1)))

    def _values(self, inputs: th.Tensor) -> th.Tensor:
        """In reward units, less the offset."""
        return self._outputs(inputs) * self.value_scale

    def _combine(self, values: th.Tensor, bootstrap: bool) -> th.Tensor:
        return values.amin(0) if bootstrap else values.mean(0)

    def follow_rewards(self, are_sparse: bool) -> None:
        """The rewards have been measured."""

    def at(self, observations: PyTorchObs, bootstrap: bool) -> Callable[..., th.Tensor]:
        """The critics combined into one, for ``States``. The features are extracted once, if they are needed."""
        features: list[th.Tensor] = []

        def q_values(*actions: th.Tensor) -> th.Tensor:
            if not features:
                with th.no_grad():
                    features.append(self.features(observations))
            return self._combine(self.actions.q_values(self._values, features[0], *actions), bootstrap) + self.value_offset

        return q_values

    def stacked(self, obs: PyTorchObs, actions: th.Tensor) -> th.Tensor:
        """Q of one action per state, shaped (critic, state, 1)."""
        return self.actions.evaluate(self._values, self.features(obs), actions) + self.value_offset

    def forward(self, obs: PyTorchObs, actions: th.Tensor) -> tuple[th.Tensor, ...]:
        return self.stacked(obs, actions).unbind()

    def q1_forward(self, obs: PyTorchObs, actions: th.Tensor) -> th.Tensor:
        return self.stacked(obs, actions)[0]

    def td_target(self, next_states: Any, batch: Batch, noise: Noise) -> th.Tensor:
        """Line 10: ``R + gamma * E_pi Q(s', .)``, in the critic's units. An outlier counts as the end of the support."""
        targets = th.addcmul(batch.rewards, batch.discounts, next_states.value(1, noise).unsqueeze(1))
        return ((targets - self.value_offset) / self.value_scale).clamp(-REACH, REACH)

    def loss(self, obs: PyTorchObs, actions: th.Tensor, targets: th.Tensor) -> th.Tensor:
        """Line 11: half the squared TD error, summed over the critics, in the critic's units."""
        outputs = self.actions.evaluate(self._outputs, self.features(obs), actions)
        return nn.functional.mse_loss(outputs, targets.expand_as(outputs)) * (self.n_critics / 2)

    @th.no_grad()
    def cover(self, low: float, high: float, least_reach: float, keep_values: bool) -> None:
        """Lay the support over these values anew, if it no longer suits them."""
        middle, needed = (low + high) / 2, max((high - low) / 2, FILL * least_reach)
        offset, reach = float(self.value_offset), REACH * float(self.value_scale)
        if (
            keep_values
            and abs(middle - offset) + (high - low) / 2 <= (1 - LEAST_MARGIN) * reach
            and needed >= LEAST_FILL * reach
        ):
            return
        scale = self.value_scale.new_tensor(needed / (FILL * REACH))
        if keep_values:
            self._relabel(scale / self.value_scale, (middle - offset) / self.value_scale)
        self.value_scale.copy_(scale)
        self.value_offset.fill_(middle)

    def _relabel(self, stretch: th.Tensor, shift: th.Tensor) -> None:
        """Change the head so that an output y stands for what ``shift + stretch * y`` did."""
        self.head.weight.div_(stretch)
        self.head.bias.sub_(shift).div_(stretch)


class CategoricalCritic(EnsembleCritic):
    """Each critic gives a distribution over bins. The cross-entropy's gradient is bounded, however wrong a value is."""

    atoms: th.Tensor
    # At 0 the least critic counts, and at 1 the critics' mean.
    mean_share: th.Tensor

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.register_buffer("atoms", th.linspace(-REACH, REACH, kwargs["n_bins"]), persistent=False)
        self.register_buffer("mean_share", th.zeros(()))

    def follow_rewards(self, are_sparse: bool) -> None:
        # Most states are then worth a small chance of a large return, and taking the least wears that away.
        self.mean_share.fill_(float(are_sparse))

    def _combine(self, values: th.Tensor, bootstrap: bool) -> th.Tensor:
        return values.amin(0).lerp(values.mean(0), self.mean_share)

    def _values(self, inputs: th.Tensor) -> th.Tensor:
        return (self._outputs(inputs).softmax(-1) * (self.atoms * self.value_scale)).sum(-1, keepdim=True)

    def td_target(self, next_states: Any, batch: Batch, noise: Noise) -> th.Tensor:
        """Line 10, for the whole distribution of the critic whose mean is least, or for the mixture of them all."""
        raw_actions, bonuses = next_states.draw_from_target(1, noise)
        features = self.features(batch.next_observations)
        probs = self._outputs(th.cat([features, next_states.bound(raw_actions[0])], dim=1)).softmax(-1)
        least = (probs * self.atoms).sum(-1, keepdim=True).argmin(0, keepdim=True)
        probs = probs.gather(0, least.expand(1, *probs.shape[1:]))[0].lerp(probs.mean(0), self.mean_share)
        shifts = batch.rewards + (batch.discounts - 1) * self.value_offset + batch.discounts * bonuses.T
        return project(probs, th.addcmul(shifts / self.value_scale, batch.discounts, self.atoms), REACH)

    def loss(self, obs: PyTorchObs, actions: th.Tensor, targets: th.Tensor) -> th.Tensor:
        """Line 11: the cross-entropy, summed over the critics."""
        log_probs = self.actions.evaluate(self._outputs, self.features(obs), actions).log_softmax(-1)
        return (log_probs * targets).sum() * (-1 / len(targets))

    def _relabel(self, stretch: th.Tensor, shift: th.Tensor) -> None:
        # Each new bin takes the logit between the two old bins around it. Those beyond the old support fall away.
        places, n_bins = shift + stretch * self.atoms, len(self.atoms)
        mixing = project(th.ones(n_bins, 1, device=places.device), places.unsqueeze(1), REACH, n_bins).T
        self.head.weight.copy_(self.head.weight @ mixing)
        beyond = (places.abs() - REACH).clamp_min(0) * (n_bins / (2 * REACH))
        self.head.bias.copy_(self.head.bias @ mixing - (2 * beyond).clamp(max=8))
