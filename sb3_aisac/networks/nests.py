"""Observations, batches and results are arrays or tensors, nested in dicts and tuples."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch as th

LEAVES = (np.ndarray, th.Tensor)


def map_nest(function: Callable[..., Any], *nests: Any) -> Any:
    """Apply a function leaf by leaf to nests of one layout. None stays None."""
    first = nests[0]
    if isinstance(first, LEAVES):
        return function(*nests)
    if isinstance(first, dict):
        return {key: map_nest(function, *[nest[key] for nest in nests]) for key in first}
    if isinstance(first, tuple):
        parts = [map_nest(function, *fields) for fields in zip(*nests, strict=True)]
        return first._make(parts) if hasattr(first, "_make") else tuple(parts)
    return None if first is None else function(*nests)


def leaves(nest: Any) -> list[Any]:
    """In the order in which ``map_nest`` visits them."""
    found: list[Any] = []
    map_nest(found.append, nest)
    return found


def to_tensors(nest: Any, device: th.device) -> Any:
    return map_nest(th.as_tensor if device.type == "cpu" else lambda array: th.as_tensor(array, device=device), nest)
