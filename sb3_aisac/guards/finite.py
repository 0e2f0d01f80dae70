"""Finding values that are not finite."""

from collections.abc import Iterator
from typing import Any

import numpy as np

# The networks compute in float32, where anything larger is infinite.
FLOAT32_MAX = np.finfo(np.float32).max


def named_arrays(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The array, or each array of a dict, with a name for messages."""
    if isinstance(value, dict):
        yield from ((f"{name}[{key!r}]", np.asarray(array)) for key, array in value.items())
    else:
        yield name, np.asarray(value)


def find_non_finite(name: str, value: Any) -> tuple[str, int] | None:
    """Describe the first NaN or infinite entry, and give its index on the first axis."""
    # The usual answer at a third of the cost: a NaN or a huge entry spoils the sum of squares.
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.vdot(value, value) <= FLOAT32_MAX:
        return None
    for label, array in named_arrays(name, value):
        if array.dtype.kind == "f" and not (finite := np.abs(array) <= FLOAT32_MAX).all():
            index = tuple(np.argwhere(~np.atleast_1d(finite))[0])
            return f"non-finite {label} ({np.atleast_1d(array)[index]})", int(index[0])
    return None


def check_finite_observation(observation: Any) -> None:
    # A tuple is Gymnasium's (observation, info), for which SB3 has its own message.
    if not isinstance(observation, tuple) and (found := find_non_finite("observation", observation)):
        raise ValueError(f"predict() got a {found[0]}.")
