"""
The target and behavior distributions over a raw, pre-tanh action u.

``z = (u - mean) / std`` is the action in the target's own units. The last axis is the action's.
"""

import math
from statistics import NormalDist
from typing import ClassVar, NamedTuple

import torch as th
from torch.distributions import Distribution, constraints
from torch.nn.functional import softplus

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


def gaussian_log_prob(z: th.Tensor, log_std: th.Tensor) -> th.Tensor:
    """The log-density of the action that lies ``z`` standard deviations from the mean."""
    return th.rsub(th.addcmul(log_std, z, z, value=0.5).sum(-1), -z.shape[-1] * LOG_SQRT_2PI)


def gaussian_scores(z: th.Tensor, std: th.Tensor) -> th.Tensor:
    """The gradient of log pi in the mean and the log std, concatenated."""
    return th.cat([z / std, z.square() - 1], dim=-1)


def tanh_log_jacobian(raw_actions: th.Tensor) -> th.Tensor:
    """``sum log(1 - tanh(u)^2)``, in a form that stays exact where tanh rounds to 1."""
    return th.rsub((raw_actions + softplus(-2 * raw_actions)).sum(-1), raw_actions.shape[-1] * math.log(4), alpha=2)


def uniform_log_prob(raw_actions: th.Tensor) -> th.Tensor:
    """The log-density of u when tanh(u) is uniform on (-1, 1)."""
    return tanh_log_jacobian(raw_actions) - raw_actions.shape[-1] * math.log(2)


def unit_vector(vectors: th.Tensor) -> th.Tensor:
    """Scale each vector to length 1, however short it is. A zero vector stays zero."""
    tiny = th.finfo(vectors.dtype).tiny
    vectors = vectors / vectors.abs().amax(-1, keepdim=True).clamp_min(tiny)
    return vectors / th.linalg.vector_norm(vectors, dim=-1, keepdim=True).clamp_min(1.0)


class StretchedGaussian(NamedTuple):
    """
    The behavior head in z-space: a Gaussian whose covariance is diagonal plus rank one.

    Standard noise is stretched by ``exp(log_stretch)`` along the unit vector ``axis``, scaled by
    ``exp(log_scale)`` in each dimension, and moved by ``shift``. All zeros give the target.
    """

    shift: th.Tensor
    log_scale: th.Tensor
    log_stretch: th.Tensor
    axis: th.Tensor

    @classmethod
    def along(cls, w: th.Tensor, shift: th.Tensor, log_stretch: th.Tensor, log_scale: th.Tensor) -> "StretchedGaussian":
        """The head with mean ``shift * w`` and covariance ``diag(scale^2) + c w w^T``, for a unit vector w."""
        axis = w * (-log_scale).exp()
        return cls(shift * w, log_scale, log_stretch, th.nn.functional.normalize(axis, dim=-1))

    def _stretch(self, points: th.Tensor, log_factor: th.Tensor) -> th.Tensor:
        return th.addcmul(points, log_factor.expm1() * (points * self.axis).sum(-1, keepdim=True), self.axis)

    def from_noise(self, noise: th.Tensor) -> th.Tensor:
        return th.addcmul(self.shift, self._stretch(noise, self.log_stretch), self.log_scale.exp())

    def log_prob(self, z: th.Tensor) -> th.Tensor:
        noise = self._stretch((z - self.shift) / self.log_scale.exp(), -self.log_stretch)
        return gaussian_log_prob(noise, self.log_scale) - self.log_stretch.squeeze(-1)


class DefensiveMixture(Distribution):
    """
    Line 8: ``defensive_coef * target + (1 - defensive_coef) * head``, so that pi / b <= 1 / defensive_coef.

    :param target_mean: the target's mean
    :param target_log_std: the log of the target's standard deviation
    :param head: the behavior head, relative to the target
    """

    arg_constraints: ClassVar[dict] = {}
    support = constraints.real_vector

    def __init__(
        self, target_mean: th.Tensor, target_log_std: th.Tensor, head: StretchedGaussian, defensive_coef: float
    ) -> None:
        super().__init__(target_mean.shape[:-1], target_mean.shape[-1:], validate_args=False)
        self.target_mean = target_mean
        self.target_log_std = target_log_std
        self.head = head
        self.defensive_coef = defensive_coef

    @property
    def mean(self) -> th.Tensor:
        return self.target_mean + (1 - self.defensive_coef) * self.target_log_std.exp() * self.head.shift

    @th.no_grad()
    def z_from_noise(self, noise: th.Tensor) -> th.Tensor:
        """Draws in z-space, from standard normal noise with one more column, which picks the component."""
        threshold = NormalDist().inv_cdf(min(max(self.defensive_coef, 1e-30), 1 - 1e-16))
        coin, noise = noise[..., :1], noise[..., 1:]
        return th.where(coin < threshold, noise, self.head.from_noise(noise))

    def sample(self, sample_shape: th.Size | list[int] | tuple[int, ...] = ()) -> th.Tensor:
        noise = self.target_mean.new_empty((*sample_shape, *self.batch_shape, self.event_shape[0] + 1)).normal_()
        return th.addcmul(self.target_mean, self.target_log_std.exp(), self.z_from_noise(noise))

    def log_prob(self, value: th.Tensor) -> th.Tensor:
        z = (value - self.target_mean) / self.target_log_std.exp()
        return self.mix(gaussian_log_prob(z, self.target_log_std), self.head.log_prob(z))

    def mix(self, target_log_prob: th.Tensor, head_log_prob: th.Tensor) -> th.Tensor:
        """log b, from log pi and the head's log-density in z-space."""
        target_share, head_share = (
            math.log(share) if share > 0 else -math.inf for share in (self.defensive_coef, 1 - self.defensive_coef)
        )
        return th.logaddexp(target_log_prob + target_share, head_log_prob - self.target_log_std.sum(-1) + head_share)
