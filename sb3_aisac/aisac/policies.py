"""The policy object: target policy, behavior policy and critics."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3 import sac
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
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

from sb3_aisac.actions.base import States
from sb3_aisac.actions.gsde import StateDependentActor
from sb3_aisac.actions.kinds import actions_of
from sb3_aisac.actions.masks import Masked, checked_masks, unmask
from sb3_aisac.aisac.critics import CategoricalCritic, EnsembleCritic
from sb3_aisac.behavior.head import BehaviorHead
from sb3_aisac.behavior.rule import BehaviorRule
from sb3_aisac.networks.base import BaseActor, SafePolicy
from sb3_aisac.networks.jacobian import jacobian_kernel
from sb3_aisac.networks.normalization import ObservationNormalizer, is_measured, parts_of
from sb3_aisac.networks.optimizers import make_optimizer


class AISACPolicy(SafePolicy):
    """
    The arguments are those of SAC's policy, and:

    :param normalize_observations: whether to standardise Box observations that are not images.
        By default this is done for SB3's own flattening extractors, and a custom one gets raw values.
    :param n_bins: the bins of each critic's distribution, or 0 for a single value. By default 32, or 0 for Discrete actions.
    :param scales_features: False in a model of format 1, which standardises ahead of any extractor
    :param behavior_rule: set by the algorithm from its own arguments
    """

    default_extractor: ClassVar[type[BaseFeaturesExtractor]] = FlattenExtractor

    actor: BaseActor
    # The behavior policy follows the soft value, so a policy saved alone must carry the coefficient.
    ent_coef: th.Tensor

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        net_arch: list[int] | dict[str, list[int]] | None = None,
        activation_fn: type[nn.Module] = nn.ReLU,
        use_sde: bool = False,
        log_std_init: float = -3,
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
        n_bins: int | None = None,
        behavior_rule: BehaviorRule | None = None,
        scales_features: bool = True,
    ) -> None:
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
        self.actions = actions_of(action_space)
        self.net_arch = [128, 128] if net_arch is None else net_arch
        self.activation_fn = activation_fn
        self.use_sde, self.log_std_init, self.use_expln, self.clip_mean = use_sde, log_std_init, use_expln, clip_mean
        self.n_critics = n_critics
        self.share_features_extractor = share_features_extractor
        self.n_bins = self.actions.default_n_bins if n_bins is None else n_bins
        flattens = self.features_extractor_class in (FlattenExtractor, CombinedExtractor)
        if normalize_observations is None:
            # normalize_images=False says that the user has scaled the images, which then look like any Box.
            normalize_observations = flattens and normalize_images
        self.normalize_observations = normalize_observations
        self.scales_features = scales_features and flattens and normalize_observations
        self.behavior_rule = behavior_rule or BehaviorRule()
        self.register_buffer("ent_coef", th.zeros(()))
        self._build(lr_schedule)

    def _build(self, lr_schedule: Schedule) -> None:
        self.actor_arch, self.critic_arch = get_actor_critic_arch(
            self.net_arch if isinstance(self.net_arch, dict) else [*self.net_arch]
        )
        self.net_args: dict[str, Any] = {
            "observation_space": self.observation_space,
            "action_space": self.action_space,
            "normalizer": ObservationNormalizer(
                self.observation_space, self.normalize_observations and not self.scales_features
            ),
            "is_scaled": self.scales_features and any(map(is_measured, parts_of(self.observation_space).values())),
            "activation_fn": self.activation_fn,
            "normalize_images": self.normalize_images,
        }
        self.actor = self.make_actor()
        self.critic = self.make_critic(self.actor.features_extractor if self.share_features_extractor else None)
        self.critic_target = self.make_critic()
        self.scaled_dtypes = self._scaled_dtypes() if self.actor.is_scaled else None
        self.critic_target.load_state_dict(self.critic.state_dict())
        self.critic_target.requires_grad_(False).train(False)

        optimizer = partial(
            make_optimizer,
            learning_rate=lr_schedule(1),
            optimizer_class=self.optimizer_class,
            optimizer_kwargs=self.optimizer_kwargs,
        )
        self.actor.optimizer = optimizer(self.actor.trained_parameters())
        shared = set(self.actor.parameters())
        self.critic.optimizer = optimizer(weight for weight in self.critic.trained_parameters() if weight not in shared)
        self.behavior_head = None
        if self.actions.has_head:
            self.behavior_head = BehaviorHead(self.actor.latent_pi.out_dim, self.actions.n_critic_inputs)
            self.behavior_head.optimizer = optimizer(self.behavior_head.parameters())

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> BaseActor:
        extractor = features_extractor or self.make_features_extractor()
        arguments = {"net_arch": self.actor_arch, "features_extractor": extractor, **self.net_args}
        if self.use_sde:
            return StateDependentActor(self.log_std_init, self.use_expln, self.clip_mean, **arguments)
        return self.actions.actor_class(**arguments)

    def reset_noise(self, batch_size: int = 1) -> None:
        """Sample gSDE's noise anew."""
        self.actor.reset_noise(batch_size)  # type: ignore[operator]

    def make_critic(self, features_extractor: BaseFeaturesExtractor | None = None) -> EnsembleCritic:
        return (CategoricalCritic if self.n_bins else EnsembleCritic)(
            n_bins=self.n_bins,
            net_arch=self.critic_arch,
            features_extractor=features_extractor or self.make_features_extractor(),
            n_critics=self.n_critics,
            share_features_extractor=self.share_features_extractor,
            **self.net_args,
        )

    def optimizers(self) -> dict[str, th.optim.Optimizer]:
        networks = {"critic": self.critic, "actor": self.actor, "head": self.behavior_head}
        return {name: network.optimizer for name, network in networks.items() if network is not None}

    def _scaled_dtypes(self) -> np.ndarray:
        """For each feature, the dtype of the Box that it comes from, or "" if it is left as it is."""
        dtypes: list[str] = []
        for key, part in parts_of(self.observation_space).items():
            image: Any = getattr(self.actor.features_extractor, "extractors", {key: None})[key]
            width = getattr(image, "features_dim", None) or get_flattened_obs_dim(part)
            dtypes += [str(part.dtype) if is_measured(part) and not hasattr(image, "features_dim") else ""] * width
        return np.array(dtypes)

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
            "n_bins",
            *("use_sde", "log_std_init", "use_expln", "clip_mean"),
            "behavior_rule",
            "scales_features",
        )
        own = {name: getattr(self, name) for name in names}
        return super()._get_constructor_parameters() | own | {"lr_schedule": self._dummy_schedule}

    def states(self, observations: PyTorchObs, bootstrap: bool = False, acting: bool = False) -> States:
        """
        The two policies and the combined critics, at these observations.

        :param bootstrap: use the target critics instead, as a TD target does
        :param acting: use the behavior policy as the env gets it, and not as the replayed draws do
        """
        actor = self.actor
        outputs, latent = actor.outputs(actor.features(observations))
        critic = (self.critic_target if bootstrap else self.critic).at(observations, bootstrap)
        kernel = jacobian_kernel(actor, actor.outputs, observations)
        outputs = actor.masked(outputs, unmask(observations)[1])
        rule = self.behavior_rule.acting() if acting else self.behavior_rule
        return self.actions.states(actor, outputs, latent, kernel, critic, self.ent_coef, rule, self.behavior_head)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:
        """:param action_masks: True for each legal action, as in sb3-contrib"""
        if action_masks is not None:
            observation = Masked(
                observation, checked_masks(action_masks, self.actions.sizes, "The action mask of observation")
            )
        return super().predict(observation, state, episode_start, deterministic)

    def get_target_distribution(self, obs: PyTorchObs) -> Distribution:
        """The policy being learned, over raw actions, with one log-probability per row."""
        return self.states(obs).target()

    def get_behavior_distribution(self, obs: PyTorchObs) -> Distribution:
        """What the collector draws raw actions from, with the target's whole share mixed in."""
        return self.states(obs, acting=True).behavior()

    def forward(self, obs: PyTorchObs, deterministic: bool = False) -> th.Tensor:
        return self.actor(obs, deterministic)

    def set_training_mode(self, mode: bool) -> None:
        self.actor.set_training_mode(mode)
        self.critic.set_training_mode(mode)
        vars(self)["training"] = mode


# Libraries such as imitation ask for this before they use SAC's interface.
sac.policies.SACPolicy.register(AISACPolicy)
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
