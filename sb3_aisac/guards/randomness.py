"""A model's own random numbers."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch as th

# Held by whatever in this package seeds or draws from the process's generators.
GLOBAL_GENERATORS = threading.RLock()


def global_state(device: th.device) -> dict[str, Any]:
    state = {"python": random.getstate(), "numpy": np.random.get_state(), "cpu": th.get_rng_state().numpy()}
    return state | ({"cuda": th.cuda.get_rng_state(device).numpy()} if device.type == "cuda" else {})


def _set_global_state(state: dict[str, Any], device: th.device) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    th.set_rng_state(th.from_numpy(state["cpu"]))
    if device.type == "cuda" and "cuda" in state:
        th.cuda.set_rng_state(th.from_numpy(state["cuda"]), device)


class RandomStream:
    """
    The generator that this package draws from, and a state of the global ones to lend to code that knows no other.

    :param lent_state: by default it follows from the seed
    """

    def __init__(self, seed: int, lent_state: dict[str, Any] | None = None) -> None:
        self.generator = np.random.default_rng(seed)
        self.lent_state = lent_state or {
            "python": random.Random(seed).getstate(),
            "numpy": np.random.RandomState(seed).get_state(),
            "cpu": th.Generator().manual_seed(seed).get_state().numpy(),
        }

    def normal(self, device: th.device, *shape: int) -> th.Tensor:
        """With its device bound, this is a ``Noise``."""
        return th.from_numpy(self.generator.standard_normal(shape, dtype=np.float32)).to(device)

    @contextmanager
    def lent(self, device: th.device) -> Iterator[None]:
        """For SB3's buffers, noises and algorithms, and for dropout. Models in other threads wait their turn."""
        with GLOBAL_GENERATORS:
            outside = global_state(device)
            _set_global_state(self.lent_state, device)
            try:
                yield
            finally:
                self.lent_state = global_state(device)
                _set_global_state(outside, device)
