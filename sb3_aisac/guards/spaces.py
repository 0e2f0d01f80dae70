"""The spaces that can be trained on, and keeping Box actions within their bounds."""

import numpy as np
from gymnasium import spaces
from torch import nn

from sb3_aisac.guards.errors import DivergenceError


def check_observation_space(space: spaces.Space) -> None:
    parts = space.spaces if isinstance(space, spaces.Dict) and space.spaces else {"key": space}
    for key, part in parts.items():
        if not isinstance(part, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
            reason = "is not a Box, Discrete, MultiDiscrete or MultiBinary"
        elif np.any(getattr(part, "start", 0)):
            reason = "does not start at 0"
        elif not isinstance(part, spaces.Discrete) and (not part.shape or 0 in part.shape):
            reason = "has no axis, or an empty one"
        elif isinstance(part, spaces.MultiDiscrete) and len(part.shape) > 1:
            reason = "has several axes"
        elif not isinstance(key, str) or not key or "." in key or hasattr(nn.ModuleDict(), key):
            reason = f"has the key {key!r}, which torch does not take as a layer's name"
        else:
            continue
        raise ValueError(
            f"The observation space is not supported: {part} {reason}. Wrap the env in gymnasium.wrappers.FlattenObservation, "
            "or in a TransformObservation of your own."
        )


def check_action_bounds(space: spaces.Space) -> None:
    if not isinstance(space, spaces.Box):
        return
    if not np.issubdtype(space.dtype, np.floating):
        raise ValueError(f"The action bounds cannot be scaled: the action space needs a float dtype, got {space.dtype}.")
    with np.errstate(over="ignore", invalid="ignore"):
        unbounded = np.flatnonzero(~np.isfinite(space.high - space.low))
    if len(unbounded):
        index = unbounded[0]
        raise ValueError(
            f"The action bounds cannot be scaled: dimension {index} runs from {space.low.flat[index]} to "
            f"{space.high.flat[index]}, and high - low must be finite. Give the action space realistic bounds."
        )


def clip_action(action: np.ndarray, space: spaces.Box) -> np.ndarray:
    """Undo the rounding by which a rescaled action can leave its space."""
    return np.minimum(np.maximum(action.astype(space.dtype), space.low), space.high)


def unscale_action(scaled_action: np.ndarray, space: spaces.Box) -> np.ndarray:
    """From [-1, 1] to the space's bounds and dtype."""
    if np.isnan(scaled_action).any():
        raise DivergenceError("The policy has diverged: it gave a NaN action.")
    return clip_action(space.low + (0.5 * scaled_action.astype(np.float64) + 0.5) * (space.high - space.low), space)


def scale_action(action: np.ndarray, space: spaces.Box) -> np.ndarray:
    """From the space's bounds to [-1, 1]. A dimension with low == high maps to 0."""
    held = space.low == space.high
    return np.where(held, 0, 2 * ((action - space.low) / np.where(held, 1, space.high - space.low)) - 1)
