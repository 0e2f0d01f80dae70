"""Keeps a training run's random numbers apart from those of the code around it."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch as th


class RandomStream:
    """
    A second state for the global generators of Python, NumPy and torch.

    SB3's buffers, noises and algorithms all draw from the global generators, so a private generator
    would not cover them. Swapping the global state does.

    :param device: the device that the model draws on
    :param seed: the stream's seed. Without one, the stream goes on from the current global state.
    """

    def __init__(self, device: th.device, seed: int | None = None) -> None:
        self.device = device
        self._stored = self._read()
        if seed is not None:
            with self.swapped():
                random.seed(seed)
                np.random.seed(seed)
                th.default_generator.manual_seed(seed)
                if device.type != "cpu":
                    th.get_device_module(device).manual_seed(seed)

    def _read(self) -> tuple[Any, ...]:
        on_device = None if self.device.type == "cpu" else th.get_device_module(self.device).get_rng_state(self.device)
        return random.getstate(), np.random.get_state(), th.get_rng_state(), on_device

    def _swap(self) -> None:
        (in_python, in_numpy, in_torch, on_device), self._stored = self._stored, self._read()
        random.setstate(in_python)
        np.random.set_state(in_numpy)
        th.set_rng_state(in_torch)
        if on_device is not None:
            th.get_device_module(self.device).set_rng_state(on_device, self.device)

    @contextmanager
    def swapped(self) -> Iterator[None]:
        """Draw from the other state inside this block. A nested block is back on the first."""
        self._swap()
        try:
            yield
        finally:
            self._swap()
