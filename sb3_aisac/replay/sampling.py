"""Batches for the update, from AISAC's own buffer or from any other."""

from typing import Any, NamedTuple

import numpy as np
import torch as th
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.common.vec_env import VecNormalize

from sb3_aisac.guards.randomness import RandomStream
from sb3_aisac.networks.nests import leaves, map_nest
from sb3_aisac.replay.buffer import MultiStepReplayBuffer

# A larger buffer stays on the host.
MAX_SHARE_OF_DEVICE_MEMORY = 0.25


class Batch(NamedTuple):
    observations: PyTorchObs
    actions: th.Tensor
    next_observations: PyTorchObs
    rewards: th.Tensor
    discounts: th.Tensor  # 0 after a termination. A time limit bootstraps.


class DeviceCopy:
    """The wide columns of a buffer on a device, so that a batch is gathered there and only its indices travel."""

    def __init__(self, buffer: MultiStepReplayBuffer) -> None:
        self.buffer, self.n_added = buffer, buffer.n_added
        self.host = self.columns(buffer)
        self.copies = map_nest(lambda array: th.tensor(array, device=buffer.device), self.host)
        vars(self).update(self.copies)

    @staticmethod
    def columns(buffer: ReplayBuffer) -> dict[str, Any]:
        return {name: vars(buffer)[name] for name in ("observations", "next_observations", "actions") if name in vars(buffer)}

    @classmethod
    def pays_for(cls, buffer: ReplayBuffer) -> bool:
        if buffer.device.type != "cuda" or not isinstance(buffer, MultiStepReplayBuffer):
            return False
        size = sum(array.nbytes for array in leaves(cls.columns(buffer)))
        return size < MAX_SHARE_OF_DEVICE_MEMORY * th.cuda.mem_get_info(buffer.device)[0]

    def refreshed(self) -> "DeviceCopy":
        buffer = self.buffer
        if n_new := min(buffer.n_added - self.n_added, buffer.buffer_size):
            # One row beyond, where a buffer with one array of observations puts the newest.
            rows = (buffer.pos - np.arange(min(n_new + 1, buffer.buffer_size))) % buffer.buffer_size
            for copy, array in zip(leaves(self.copies), leaves(self.host), strict=True):
                copy[rows] = th.as_tensor(array[rows], device=copy.device)
            self.n_added = buffer.n_added
        return self


class Sampler:
    def __init__(self, buffer: ReplayBuffer, env: VecNormalize | None, n_choices: int, on_device: bool = True) -> None:
        """:param n_choices: the length of an action mask"""
        self.buffer, self.env, self.n_choices = buffer, env, n_choices
        # VecNormalize works on the host.
        self.device_copy = DeviceCopy(buffer) if on_device and env is None and DeviceCopy.pays_for(buffer) else None  # type: ignore[arg-type]

    def batch(self, n_updates: int, batch_size: int, gamma: float, stream: RandomStream, latest: int | None = None) -> Batch:
        """The batches of these updates, end to end."""
        buffer = self.buffer
        if isinstance(buffer, MultiStepReplayBuffer):
            buffer.gamma, source = gamma, self.device_copy and self.device_copy.refreshed()
            return _as_batch(
                buffer.draw(n_updates * batch_size, self.env, stream.generator, latest, source, self.n_choices), gamma
            )
        with stream.lent(buffer.device):
            parts = [_as_batch(buffer.sample(batch_size, env=self.env), gamma) for _ in range(n_updates)]
        return map_nest(lambda *fields: th.cat(fields), *parts)


def _as_batch(samples: Any, gamma: float) -> Batch:
    discounts = gamma if getattr(samples, "discounts", None) is None else samples.discounts
    return Batch(
        samples.observations, samples.actions, samples.next_observations, samples.rewards, (1 - samples.dones) * discounts
    )
