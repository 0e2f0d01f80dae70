"""
A target policy and its critic, looked at from one batch of states.

The behavior policy, the actor's loss and the diagnostics are all written against this view, so they
serve every algorithm. Actions carry a leading axis of samples: ``(sample, state, ...)``.

With an entropy bonus, the quantity that the actor maximises is the soft value
``Q(s, a) - ent_coef * log pi(a|s)``, and it takes the place of Q throughout.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import torch as th
from torch.distributions import Categorical, Distribution, Independent, Normal

from sb3_aisac.estimators import discrete
from sb3_aisac.estimators.gaussian import gaussian_log_prob, gaussian_scores, tanh_log_jacobian
from sb3_aisac.estimators.objectives import dot_product_rule, norm_rule

Kernel = Callable[[th.Tensor], th.Tensor]


class States(ABC):
    """
    :param outputs: the policy's outputs, differentiable in its parameters when gradients are on
    :param kernel: multiplies one vector per state by ``J J^T``, for the Jacobian J of ``outputs``
    :param ent_coef: the weight of the entropy bonus
    """

    def __init__(self, outputs: th.Tensor, kernel: Kernel, ent_coef: th.Tensor | float) -> None:
        self.outputs = outputs
        self.kernel = kernel
        self.ent_coef = ent_coef

    @abstractmethod
    def target(self) -> Distribution:
        """The target policy, over raw actions."""

    @abstractmethod
    def log_prob(self, raw_actions: th.Tensor) -> th.Tensor:
        """log pi of raw actions, differentiable in the policy's parameters."""

    @abstractmethod
    def action_log_prob(self, raw_actions: th.Tensor, log_prob: th.Tensor) -> th.Tensor:
        """Turn log pi of raw actions into that of the actions they become, which the entropy bonus uses."""

    @abstractmethod
    def q_values(self, raw_actions: th.Tensor) -> th.Tensor:
        """The critic's value of raw actions."""

    @abstractmethod
    def scores(self, raw_actions: th.Tensor) -> th.Tensor:
        """The gradient of log pi in the policy's outputs."""

    @abstractmethod
    def baseline(self) -> th.Tensor:
        """A cheap stand-in for V(s) that does not depend on any drawn action."""

    @abstractmethod
    def value(self, n_draws: int) -> th.Tensor:
        """An unbiased estimate of V(s), the soft value's mean under the target."""

    @abstractmethod
    def expected_gradient(self) -> th.Tensor:
        """The gradient of V(s) in the policy's outputs."""

    @th.no_grad()
    def soft_q_values(self, raw_actions: th.Tensor, log_probs: th.Tensor | None = None) -> th.Tensor:
        """:param log_probs: log pi of the raw actions, when the caller already has it"""
        log_probs = self.log_prob(raw_actions) if log_probs is None else log_probs
        return self.q_values(raw_actions) - self.ent_coef * self.action_log_prob(raw_actions, log_probs)

    def ideal_ratios(self, scores: th.Tensor, advantages: th.Tensor, objective: str) -> th.Tensor:
        """Line 7: b* / pi, up to a factor per state."""
        if objective == "norm":
            return norm_rule(scores, advantages)
        direction = self.expected_gradient()
        return dot_product_rule(scores, self.kernel(direction) if objective == "parameter" else direction, advantages)


class GaussianStates(States):
    """
    :param latent: the actor's last hidden layer
    :param q_function: maps actions in [-1, 1] to Q-values
    :param squash: whether tanh bounds a raw action. Otherwise it is clipped, as TD3's is.
    """

    def __init__(
        self,
        outputs: th.Tensor,
        kernel: Kernel,
        ent_coef: th.Tensor | float,
        latent: th.Tensor,
        q_function: Callable[[th.Tensor], th.Tensor],
        squash: bool = True,
    ) -> None:
        super().__init__(outputs, kernel, ent_coef)
        self.mean, self.log_std = outputs.detach().chunk(2, dim=-1)
        self.std = self.log_std.exp()
        self.latent = latent.detach()
        self.q_function = q_function
        self.squash = squash

    def bound(self, raw_actions: th.Tensor) -> th.Tensor:
        return raw_actions.tanh() if self.squash else raw_actions.clamp(-1, 1)

    def target(self) -> Distribution:
        mean, log_std = self.outputs.chunk(2, dim=-1)
        return Independent(Normal(mean, log_std.exp(), validate_args=False), 1, validate_args=False)

    def log_prob(self, raw_actions: th.Tensor) -> th.Tensor:
        mean, log_std = self.outputs.chunk(2, dim=-1)
        return gaussian_log_prob((raw_actions - mean) / log_std.exp(), log_std)

    def action_log_prob(self, raw_actions: th.Tensor, log_prob: th.Tensor) -> th.Tensor:
        return log_prob - tanh_log_jacobian(raw_actions) if self.squash else log_prob

    def q_values(self, raw_actions: th.Tensor) -> th.Tensor:
        return self.q_function(self.bound(raw_actions))

    def scores(self, raw_actions: th.Tensor) -> th.Tensor:
        return gaussian_scores((raw_actions - self.mean) / self.std, self.std)

    def value_and_slope(self, raw_actions: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """Q at raw actions, and the gradient of Q plus the entropy bonus's tanh term in those actions."""
        with th.inference_mode(False), th.enable_grad():
            leaf = raw_actions.detach().clone().requires_grad_()
            q_values = self.q_values(leaf)
            (slope,) = th.autograd.grad(q_values.sum(), leaf)
        if self.squash:
            slope = slope - 2 * self.ent_coef * raw_actions.tanh()
        return q_values.detach(), slope

    @cached_property
    def _at_mean(self) -> tuple[th.Tensor, th.Tensor]:
        q_values, slope = self.value_and_slope(self.mean.unsqueeze(0))
        return q_values[0], slope[0]

    @property
    def slope(self) -> th.Tensor:
        """The soft value's gradient in the raw action, at the mean."""
        return self._at_mean[1]

    def baseline(self) -> th.Tensor:
        # The soft value at the mean action: exact for a linear Q, and the slope has already paid for it.
        log_prob = gaussian_log_prob(th.zeros_like(self.mean), self.log_std)
        return self._at_mean[0] - self.ent_coef * self.action_log_prob(self.mean, log_prob)

    def value(self, n_draws: int) -> th.Tensor:
        z = self.mean.new_empty((n_draws, *self.mean.shape)).normal_()
        return self.soft_q_values(th.addcmul(self.mean, self.std, z), gaussian_log_prob(z, self.log_std)).mean(0)

    def expected_gradient(self) -> th.Tensor:
        # Section 4: the critic's slope at the mean, with nothing for the standard deviation.
        return th.cat([self.slope, th.zeros_like(self.slope)], dim=-1)


class CategoricalStates(States):
    """
    A raw action is the index of an action.

    :param q_table: gives the Q-value of every action, shaped (action, state)
    """

    def __init__(
        self, outputs: th.Tensor, kernel: Kernel, ent_coef: th.Tensor | float, q_table: Callable[[], th.Tensor]
    ) -> None:
        super().__init__(outputs, kernel, ent_coef)
        self._log_probs = outputs.log_softmax(-1).T
        self.probs = self._log_probs.detach().exp()
        self.all_actions = th.arange(len(self.probs), device=outputs.device).unsqueeze(1).expand_as(self.probs)
        self._compute_q_table = q_table

    @cached_property
    def _q_table(self) -> th.Tensor:
        with th.no_grad():
            return self._compute_q_table()

    @cached_property
    def _soft_q_table(self) -> th.Tensor:
        return self._q_table - self.ent_coef * self._log_probs.detach()

    def target(self) -> Distribution:
        return Categorical(logits=self.outputs, validate_args=False)

    def log_prob(self, raw_actions: th.Tensor) -> th.Tensor:
        return self._log_probs.gather(0, raw_actions)

    def action_log_prob(self, raw_actions: th.Tensor, log_prob: th.Tensor) -> th.Tensor:
        return log_prob

    def q_values(self, raw_actions: th.Tensor) -> th.Tensor:
        return self._q_table.gather(0, raw_actions)

    def scores(self, raw_actions: th.Tensor) -> th.Tensor:
        return th.take_along_dim(discrete.softmax_scores(self.probs), raw_actions.unsqueeze(-1), dim=0)

    def baseline(self) -> th.Tensor:
        return (self.probs * self._soft_q_table).sum(0)

    def value(self, n_draws: int) -> th.Tensor:
        return self.baseline()

    def expected_gradient(self) -> th.Tensor:
        return discrete.expected_gradient(self.probs, self._soft_q_table)
