"""The policy object: target policy, behavior policy and critics."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import torch as th
from gymnasium import spaces
from stable_baselines3 import sac
from stable_baselines3.common.preprocessing import get_action_dim
from stable_baselines3.common.torch_layers import (
    BaseFeaturesExtractor,
    CombinedExtractor,
    FlattenExtractor,
    NatureCNN,
    get_actor_critic_arch,
)
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import nn
from torch.distributions import Distribution

from sb3_aisac.aisac.networks import BaseActor, CategoricalActor, EnsembleCritic, GaussianActor, SafePolicy
from sb3_aisac.aisac.normalization import ObservationNormalizer
from sb3_aisac.common.actors import jacobian_kernel
from sb3_aisac.common.arguments import refuse_gsde
from sb3_aisac.common.behavior import BehaviorHead, BehaviorRule, behavior_distribution
from sb3_aisac.common.optimizers import make_optimizer
from sb3_aisac.common.states import CategoricalStates, GaussianStates, States


class _CriticAt:
    """The critics combined into one, at fixed observations. Their features are extracted once, if they are needed."""

    def __init__(self, critic: EnsembleCritic, normalized: PyTorchObs, combine: Callable[..., th.Tensor]) -> None:
        self.critic = critic
        self.normalized = normalized
        self.combine = combine
        self._features: th.Tensor | None = None

    def features(self) -> th.Tensor:
        if self._features is None:
            with th.no_grad():
                self._features = self.critic.features_of_normalized(self.normalized)
        return self._features

    def q_table(self) -> th.Tensor:
        return self.combine(self.critic.q_table(self.features()), 0)

    def q_draws(self, actions: th.Tensor) -> th.Tensor:
        return self.combine(self.critic.q_draws(self.features(), actions), 0)


class AISACPolicy(SafePolicy):
    """
    The arguments are those of SAC's policy, and:

    :param normalize_observations: whether to standardise Box observations that are not images.
        By default this is done for SB3's own flattening extractors, and a custom one gets raw values.
    :param behavior_rule: set by the algorithm from its own arguments
    """

    default_extractor: ClassVar[type[BaseFeaturesExtractor]] = FlattenExtractor

    actor: BaseActor
    # The behavior policy follows the soft value, so a policy saved alone must carry the coefficient.
    ent_coef: th.Tensor
    # The steps and updates behind the normalisation statistics. It travels with the weights, so that
    # weights copied into a new model keep their statistics.
    experience: th.Tensor

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        net_arch: list[int] | dict[str, list[int]] | None = None,
        activation_fn: type[nn.Module] = nn.ReLU,
        use_sde: bool = False,
        log_std_init: float = -3,  # These three matter to SAC only under gSDE.
        use_expln: bool = False,
        clip_mean: float = 2.0,
        features_extractor_class: type[BaseFeaturesExtractor] | None = None,
        features_extractor_kwargs: dict[str, Any] | None = None,
        normalize_images: bool = True,
        optimizer_class: type[th.optim.Optimizer] = th.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
        n_critics: int = 2,
        share_features_extractor: bool = False,
        normalize_observations: bool | None = None,
        behavior_rule: BehaviorRule | None = None,
    ) -> None:
        refuse_gsde(use_sde)
        super().__init__(
            observation_space,
            action_space,
            features_extractor_class or self.default_extractor,
            features_extractor_kwargs,
            normalize_images=normalize_images,
            optimizer_class=optimizer_class,
            optimizer_kwargs=optimizer_kwargs,
            squash_output=isinstance(action_space, spaces.Box),
        )
        self.net_arch = [128, 128] if net_arch is None else net_arch
        self.activation_fn = activation_fn
        self.n_critics = n_critics
        self.share_features_extractor = share_features_extractor
        if normalize_observations is None:
            flattens = self.features_extractor_class in (FlattenExtractor, CombinedExtractor)
            # normalize_images=False says that the user has scaled the images, which then look like any Box.
            normalize_observations = flattens and normalize_images
        self.normalize_observations = normalize_observations
        self.behavior_rule = behavior_rule or BehaviorRule()
        self.register_buffer("ent_coef", th.zeros(()))
        self.register_buffer("experience", th.zeros((), dtype=th.int64))
        self._build(lr_schedule)

    def _build(self, lr_schedule: Schedule) -> None:
        actor_arch, critic_arch = get_actor_critic_arch(self.net_arch if isinstance(self.net_arch, dict) else [*self.net_arch])
        shared: dict[str, Any] = {
            "observation_space": self.observation_space,
            "action_space": self.action_space,
            "normalizer": ObservationNormalizer(self.observation_space, self.normalize_observations),
            "activation_fn": self.activation_fn,
            "normalize_images": self.normalize_images,
        }
        continuous = isinstance(self.action_space, spaces.Box)
        actor_class = GaussianActor if continuous else CategoricalActor
        extractor = self.make_features_extractor()
        self.actor = actor_class(net_arch=actor_arch, features_extractor=extractor, **shared)

        shares = self.share_features_extractor
        make_critic = partial(
            EnsembleCritic, net_arch=critic_arch, n_critics=self.n_critics, share_features_extractor=shares, **shared
        )
        self.critic = make_critic(features_extractor=extractor if shares else self.make_features_extractor())
        self.critic_target = make_critic(features_extractor=self.make_features_extractor())
        self.critic_target.load_state_dict(self.critic.state_dict())
        self.critic_target.requires_grad_(False).train(False)

        optimizer = partial(
            make_optimizer,
            learning_rate=lr_schedule(1),
            optimizer_class=self.optimizer_class,
            optimizer_kwargs=self.optimizer_kwargs,
        )
        self.actor.optimizer = optimizer(self.actor.parameters())
        self.critic.optimizer = optimizer(
            value for name, value in self.critic.named_parameters() if not (shares and name.startswith("features_extractor"))
        )
        # Discrete actions have a behavior policy in closed form.
        self.behavior_head = BehaviorHead(self.actor.latent_dim, get_action_dim(self.action_space)) if continuous else None
        if self.behavior_head is not None:
            self.behavior_head.optimizer = optimizer(self.behavior_head.parameters())

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = (
            "net_arch",
            "activation_fn",
            "features_extractor_class",
            "features_extractor_kwargs",
            "optimizer_class",
            "optimizer_kwargs",
            "n_critics",
            "share_features_extractor",
            "normalize_observations",
            "behavior_rule",
        )
        own = {name: getattr(self, name) for name in names}
        return super()._get_constructor_parameters() | own | {"lr_schedule": self._dummy_schedule}

    def states(self, observations: PyTorchObs, bootstrap: bool = False) -> States:
        """
        The target policy and the mean of the critics, at these observations.

        :param bootstrap: use the least of the target critics instead, as a TD target does
        """
        normalized = self.actor.normalizer.forward(observations)
        outputs, latent = self.actor.outputs(self.actor.features_of_normalized(normalized))
        kernel = jacobian_kernel(self.actor, self.actor.outputs, normalized)
        critic = (
            _CriticAt(self.critic_target, normalized, th.amin) if bootstrap else _CriticAt(self.critic, normalized, th.mean)
        )
        if isinstance(self.action_space, spaces.Discrete):
            return CategoricalStates(outputs, kernel, self.ent_coef, critic.q_table)
        return GaussianStates(outputs, kernel, self.ent_coef, latent, critic.q_draws)

    def get_target_distribution(self, obs: PyTorchObs) -> Distribution:
        """The policy being learned, over raw actions, with one log-probability per row."""
        return self.states(obs).target()

    def get_behavior_distribution(self, obs: PyTorchObs) -> Distribution:
        """What the collector draws raw actions from, defensive mixture included."""
        return behavior_distribution(self.states(obs), self.behavior_rule, self.behavior_head)

    def forward(self, obs: PyTorchObs, deterministic: bool = False) -> th.Tensor:
        return self.actor(obs, deterministic)

    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> th.Tensor:
        return self.actor(observation, deterministic)

    def set_training_mode(self, mode: bool) -> None:
        self.actor.set_training_mode(mode)
        self.critic.set_training_mode(mode)
        self.training = mode


MlpPolicy = AISACPolicy


class CnnPolicy(AISACPolicy):
    """The policy for images."""

    default_extractor = NatureCNN


class MultiInputPolicy(AISACPolicy):
    """The policy for Dict observations."""

    default_extractor = CombinedExtractor


def own_policy(policy: Any) -> str | type[AISACPolicy]:
    """Let a script that imports one of SAC's policy classes run as it is."""
    if isinstance(policy, str) or (isinstance(policy, type) and issubclass(policy, AISACPolicy)):
        return policy
    for name in ("MlpPolicy", "CnnPolicy", "MultiInputPolicy"):
        if policy is getattr(sac, name):
            return name
    raise ValueError(
        f"policy must be 'MlpPolicy', 'CnnPolicy' or 'MultiInputPolicy', got {policy!r}, which has no behavior policy. "
        "Pass a custom features extractor or layers in policy_kwargs."
    )
