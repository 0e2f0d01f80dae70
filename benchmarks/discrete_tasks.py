"""A masked task and a MultiDiscrete one."""

from typing import Any

import gymnasium as gym
import numpy as np


class TaxiMasks(gym.Wrapper):
    """Taxi's own mask of the actions that change its state, by sb3-contrib's convention."""

    def action_masks(self) -> np.ndarray:
        taxi: Any = self.unwrapped
        return taxi.action_mask(taxi.s)


def masked_taxi() -> gym.Env:
    return TaxiMasks(gym.make("Taxi-v4"))


def stepped_reacher() -> gym.Env:
    """Each joint's torque takes one of seven values."""
    torques = np.array([-1, -0.3, -0.1, 0, 0.1, 0.3, 1])
    return gym.wrappers.TransformAction(gym.make("Reacher-v5"), torques.take, gym.spaces.MultiDiscrete([7, 7]))
