"""
What each kind of action space provides.

Actions carry a leading axis of samples: ``(sample, state, ...)``. With an entropy bonus, the quantity that the actor
maximises is the soft value ``Q(s, a) - ent_coef * log pi(a|s)``, and it takes the place of Q throughout.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch as th
from torch.distributions import Distribution

from sb3_aisac.behavior.head import BehaviorHead
from sb3_aisac.behavior.rule import BehaviorRule
from sb3_aisac.estimators.objectives import Kernel, ideal_ratios
from sb3_aisac.networks.base import BaseActor

# Gives standard normal noise of a shape. Every draw is a function of it, which lets a recording be replayed.
Noise = Callable[..., th.Tensor]


class Draws(NamedTuple):
    """Raw actions, shaped (sample, state, ...), and their densities. The collector keeps them as arrays."""

    raw_actions: Any
    behavior_log_probs: Any
    ratios: Any  # pi / b
    log_probs: Any = None  # log pi
    head_log_probs: th.Tensor | None = None  # differentiable in the head's weights


class States(ABC):
    """
    The two policies and the critic, seen from a batch of states. The updates and the diagnostics are written against it.

    :param outputs: the target policy's outputs, differentiable in its parameters when gradients are on
    :param latent: the actor's last hidden layer
    :param kernel: multiplies one vector per state by ``J J^T``, for the Jacobian J of ``outputs``
    :param critic: gives Q-values shaped (sample, state), in the way that the subclass says
    """

    def __init__(
        self,
        outputs: th.Tensor,
        latent: th.Tensor,
        kernel: Kernel,
        critic: Callable[..., th.Tensor],
        ent_coef: th.Tensor | float,
        rule: BehaviorRule,
        head: BehaviorHead | None,
    ) -> None:
        self.outputs, self.latent, self.kernel, self.critic = outputs, latent, kernel, critic
        self.ent_coef, self.rule, self.head = ent_coef, rule, head

    @abstractmethod
    def target(self) -> Distribution:
        """The target policy, over raw actions."""

    @abstractmethod
    def behavior(self) -> Distribution:
        """Line 8's b, over raw actions."""

    @abstractmethod
    def draw(self, noise: Noise) -> Draws:
        """Line 8: one action per state, from b."""

    @abstractmethod
    def draw_uniformly(self, noise: Noise) -> Draws:
        """The same, with b uniform over the action space."""

    @abstractmethod
    def cover(self, n_draws: int, noise: Noise, stored: Draws | None = None) -> Draws:
        """
        Samples that stand for all the actions: draws from b, or a full list.

        :param stored: one action collected at each of the last states, with log b as it was then.
            Each takes the place of its state's first sample.
        """

    def target_shares(self, draws: Draws, n_draws: int | None = None) -> th.Tensor:
        """Summing a function of ``cover``'s samples against these gives its mean under pi, from ``n_draws`` of them."""
        if n_draws in (None, len(draws.ratios)):
            return draws.ratios / len(draws.ratios)
        return th.cat([draws.ratios[:n_draws] / n_draws, th.zeros_like(draws.ratios[n_draws:])])

    @abstractmethod
    def log_prob(self, raw_actions: th.Tensor) -> th.Tensor:
        """log pi of raw actions."""

    def action_log_prob(self, raw_actions: th.Tensor, log_prob: th.Tensor) -> th.Tensor:
        """Turn log pi of raw actions into that of the actions they become, which the entropy bonus uses."""
        return log_prob

    @abstractmethod
    def q_values(self, raw_actions: th.Tensor) -> th.Tensor:
        """The critic's value of raw actions."""

    @abstractmethod
    def baseline(self) -> th.Tensor:
        """A cheap stand-in for V(s) that does not depend on any drawn action."""

    def draw_from_target(self, n_draws: int, noise: Noise) -> tuple[th.Tensor, th.Tensor]:
        """Raw actions, and the entropy bonus of each."""
        raise NotImplementedError

    def value(self, n_draws: int, noise: Noise) -> th.Tensor:
        """An unbiased estimate of V(s), the soft value's mean under the target."""
        raw_actions, bonuses = self.draw_from_target(n_draws, noise)
        return (self.q_values(raw_actions) + bonuses).mean(0)

    def most_entropy(self) -> th.Tensor:
        """That of a uniform policy over each state's legal actions, if they are finite."""
        raise NotImplementedError

    @abstractmethod
    def expected_gradient(self) -> th.Tensor:
        """The gradient of V(s) in the policy's outputs."""

    @abstractmethod
    def scores(self, raw_actions: th.Tensor) -> th.Tensor:
        """The gradient of log pi in the policy's outputs. A subclass may get the next three without it."""

    def tangent(self, raw_actions: th.Tensor) -> th.Tensor:
        """The part of these actions' advantages that is linear in them. Its gradient is ``expected_gradient``."""
        raise NotImplementedError

    def score_norms(self, raw_actions: th.Tensor) -> th.Tensor:
        return th.linalg.vector_norm(self.scores(raw_actions), dim=-1)

    def score_products(self, raw_actions: th.Tensor, direction: th.Tensor) -> th.Tensor:
        return (self.scores(raw_actions) * direction).sum(-1)

    def weighted_scores(self, raw_actions: th.Tensor, weights: th.Tensor) -> th.Tensor:
        return (self.scores(raw_actions) * weights.unsqueeze(-1)).sum(0)

    @th.no_grad()
    def advantages(self, raw_actions: th.Tensor, log_probs: th.Tensor) -> th.Tensor:
        """The critic's signal for each action: the soft value, less the baseline and the tangent if the rule says so."""
        values = self.q_values(raw_actions) - self.ent_coef * self.action_log_prob(raw_actions, log_probs)
        values = values if self.rule.raw_q else values - self.baseline()
        return values - self.tangent(raw_actions) if self.rule.tangent else values

    @th.no_grad()
    def ideal_ratios(self, raw_actions: th.Tensor, advantages: th.Tensor) -> th.Tensor:
        """Line 7: b* / pi, up to a factor per state."""
        if self.rule.objective == "norm":
            return ideal_ratios(self.score_norms(raw_actions), advantages)
        return ideal_ratios(self.score_products(raw_actions, self.direction()), advantages)

    @th.no_grad()
    def direction(self) -> th.Tensor:
        """What the paper's rule multiplies a score by."""
        return self.kernel(self.expected_gradient()) if self.rule.objective == "parameter" else self.expected_gradient()


class Actions(ABC):
    """A kind of action space: its classes, its defaults, and how the env and the critic take its actions."""

    actor_class: ClassVar[type[BaseActor]]
    default_defensive_coef: ClassVar[float]
    default_acting_share: ClassVar[float] = 1.0
    default_n_bins: ClassVar[int]
    # Whether the critic has a gradient in the action.
    has_slope: ClassVar[bool] = False
    # Whether the behavior policy is a fitted head. Otherwise it is a closed form.
    has_head: ClassVar[bool]
    # What the action adds to the critic's inputs, and the Q-values that the critic gives for them.
    n_critic_inputs: int
    n_critic_outputs: int
    # The number of choices in each part of a discrete action, and the entropy of a uniform one.
    sizes: list[int]
    most_entropy: float
    # Any tensors that the kind needs on the critic's device.
    layout: th.nn.Module | None = None

    def __init__(self, space: Any) -> None:
        self.space, self.sizes = space, []

    @abstractmethod
    def states(self, actor: Any, *args: Any) -> States:
        """The arguments after the actor are those of ``States``."""

    @abstractmethod
    def target_entropy(self, asked: str | float, n_updates: int) -> float:
        """The argument, checked and as a number."""

    @abstractmethod
    def to_stored(self, raw_actions: np.ndarray) -> np.ndarray:
        """One action per env, as a replay buffer holds it."""

    @abstractmethod
    def to_hold(self, n_envs: int, generator: np.random.Generator) -> np.ndarray:
        """Random stored actions that go far when they are held."""

    @abstractmethod
    def to_env(self, stored: np.ndarray) -> np.ndarray:
        """The same in a new array, as the env takes it."""

    @abstractmethod
    def evaluate(self, network: Callable[[th.Tensor], th.Tensor], features: th.Tensor, stored: th.Tensor) -> th.Tensor:
        """The critic's outputs for one stored action per state, shaped (critic, state, output)."""

    @abstractmethod
    def q_values(self, network: Callable[[th.Tensor], th.Tensor], features: th.Tensor, *actions: th.Tensor) -> th.Tensor:
        """What ``States.critic`` gives, for each critic."""
