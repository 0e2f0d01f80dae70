"""What passes between the agent and its env: action bounds, and finite observations and rewards."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

Observation = np.ndarray | dict[str, np.ndarray]

# The networks compute in float32, where anything larger is infinite.
FLOAT32_MAX = np.finfo(np.float32).max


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
    return action.astype(space.dtype).clip(space.low, space.high)


def unscale_action(scaled_action: np.ndarray, space: spaces.Box) -> np.ndarray:
    """From [-1, 1] to the space's bounds and dtype."""
    return clip_action(space.low + (0.5 * scaled_action.astype(np.float64) + 0.5) * (space.high - space.low), space)


def scale_action(action: np.ndarray, space: spaces.Box) -> np.ndarray:
    """From the space's bounds to [-1, 1]. A dimension with low == high maps to 0."""
    held = space.low == space.high
    return np.where(held, 0, 2 * ((action - space.low) / np.where(held, 1, space.high - space.low)) - 1)


def named_arrays(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The array, or each array of a dict, with a name for messages."""
    if isinstance(value, dict):
        yield from ((f"{name}[{key!r}]", np.asarray(array)) for key, array in value.items())
    else:
        yield name, np.asarray(value)


def find_non_finite(name: str, value: Any) -> tuple[str, int] | None:
    """Describe the first NaN or infinite entry, and give its index on the first axis."""
    for label, array in named_arrays(name, value):
        if array.dtype.kind == "f" and not (finite := np.abs(array) <= FLOAT32_MAX).all():
            index = tuple(np.argwhere(~np.atleast_1d(finite))[0])
            return f"non-finite {label} ({np.atleast_1d(array)[index]})", int(index[0])
    return None


def check_finite_observation(observation: Any) -> None:
    # A tuple is Gymnasium's (observation, info), for which SB3 has its own message.
    if not isinstance(observation, tuple) and (found := find_non_finite("observation", observation)):
        raise ValueError(f"predict() got a {found[0]}.")
