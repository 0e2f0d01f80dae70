"""Standardising observations ahead of a features extractor."""

from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

CLIP = 10.0


def parts_of(space: spaces.Space) -> dict[str, spaces.Space]:
    return space.spaces if isinstance(space, spaces.Dict) else {"": space}


def is_measured(part: spaces.Space) -> bool:
    return isinstance(part, spaces.Box) and not is_image_space(part)


class Standardizer(nn.Module):
    """Centres and scales one Box observation. Until it has measured, it only clips."""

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

    def measure(self, observations: th.Tensor) -> None:
        self.variance[:], self.mean[:] = th.var_mean(observations.double(), dim=0, correction=0)
        # The floor is relative, to leave small units alone and yet not magnify a constant's rounding.
        std = self.variance.sqrt().maximum(1e-3 * self.mean.abs() * (self.variance.sqrt() < 1e-6 * self.mean.abs()))
        self.gain.copy_(th.where(std > 0, 1 / std, 1.0))


class ObservationNormalizer(nn.Module):
    """Standardises the parts of an observation that are Boxes and not images. The actor and the critics share one."""

    def __init__(self, space: spaces.Space, enabled: bool = True) -> None:
        super().__init__()
        boxes: Any = {key: part for key, part in parts_of(space).items() if enabled and is_measured(part)}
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

    def measure(self, observations: PyTorchObs) -> None:
        for key, part in zip(self.keys, self.standardizers, strict=True):
            part.measure(observations[key] if isinstance(observations, dict) else observations)  # type: ignore[operator]
