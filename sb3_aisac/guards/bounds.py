"""Keeping Box actions within their bounds."""

import numpy as np
from gymnasium import spaces

from sb3_aisac.guards.errors import DivergenceError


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
