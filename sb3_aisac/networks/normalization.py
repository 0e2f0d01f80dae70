"""Running statistics that make the defaults independent of a task's units."""

import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

CLIP = 10.0


class Standardizer(nn.Module):
    """Centres and scales one Box observation. Until the first update it only clips."""

    mean: th.Tensor
    variance: th.Tensor
    gain: th.Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        # In float64, so that a small signal on a large offset survives.
        self.register_buffer("mean", th.zeros(shape, dtype=th.float64))
        self.register_buffer("variance", th.ones(shape, dtype=th.float64))
        self.register_buffer("gain", th.ones(shape, dtype=th.float64))

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return ((observations - self.mean) * self.gain).float().clamp(-CLIP, CLIP)

    def update(self, observations: th.Tensor, weight: float) -> None:
        """Become the statistics of a mixture in which the batch has share ``weight``."""
        variance, mean = th.var_mean(observations.double(), dim=0, correction=0)
        self.variance.lerp_(variance, weight).add_(weight * (1 - weight) * (mean - self.mean).square())
        self.mean.lerp_(mean, weight)
        # The floor is relative, to leave small units alone and yet not magnify a constant's rounding.
        std = self.variance.sqrt().maximum(1e-7 * self.mean.abs())
        self.gain.copy_(th.where(std > 0, 1 / std, 1.0))


class ObservationNormalizer(nn.Module):
    """Standardises the parts of an observation that are Boxes and not images. The actor and the critics share one."""

    def __init__(self, space: spaces.Space, enabled: bool = True) -> None:
        super().__init__()
        parts = space.spaces if isinstance(space, spaces.Dict) else {"": space}
        boxes = {
            key: part for key, part in parts.items() if enabled and isinstance(part, spaces.Box) and not is_image_space(part)
        }
        self.keys = list(boxes)
        self.standardizers = nn.ModuleList(Standardizer(box.shape) for box in boxes.values())

    def forward(self, observations: PyTorchObs) -> PyTorchObs:
        if isinstance(observations, dict):
            return observations | {
                key: part(observations[key]) for key, part in zip(self.keys, self.standardizers, strict=True)
            }
        for part in self.standardizers:
            observations = part.forward(observations)
        return observations

    def update(self, observations: PyTorchObs, weight: float) -> None:
        for key, part in zip(self.keys, self.standardizers, strict=True):
            part.update(observations[key] if isinstance(observations, dict) else observations, weight)  # type: ignore[operator]
