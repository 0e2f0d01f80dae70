"""A network whose weights are a moving average of those that its optimiser steps."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch as th

# The average reaches back over at most this share of the steps so far, so that a young network does not lag.
MAX_MEMORY = 0.1


def averaging_share(tau: float, n_steps: float) -> float:
    """How far the average moves at the next step."""
    return max(tau, 1 / (1 + MAX_MEMORY * n_steps))


class Average:
    """
    The network keeps the average, so whatever reads, exports or overwrites its weights sees only one set.

    :param lead: how far the stepped weights are ahead of it, end to end. It is updated in place.
    """

    def __init__(self, weights: list[th.Tensor], lead: th.Tensor) -> None:
        sizes = [weight.numel() for weight in weights]
        if sum(sizes) > len(lead):
            # The user has enlarged the network, which no checkpoint can then hold.
            lead = lead.new_zeros(sum(sizes))
        parts = lead[: sum(sizes)].split(sizes) if sizes else ()
        self.pairs = [(weight.detach(), part.view(weight.shape)) for weight, part in zip(weights, parts, strict=True)]

    @contextmanager
    def ahead(self, share: th.Tensor | None = None) -> Iterator[None]:
        """In this block the network has the stepped weights. Then the average moves this share of the way to them."""
        averages = [weight.clone() for weight, _ in self.pairs]
        try:
            for weight, lead in self.pairs:
                weight.add_(lead)
            yield
            if share is not None:
                for (weight, lead), average in zip(self.pairs, averages, strict=True):
                    lead.copy_(weight - average.lerp_(weight, share))
        finally:
            for (weight, _), average in zip(self.pairs, averages, strict=True):
                weight.copy_(average)
