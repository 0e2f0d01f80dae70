"""Building and stepping optimisers."""

from collections.abc import Iterable
from typing import Any

import torch as th


def make_optimizer(
    parameters: Iterable[th.Tensor],
    learning_rate: float,
    optimizer_class: type[th.optim.Optimizer] = th.optim.Adam,
    optimizer_kwargs: dict[str, Any] | None = None,
) -> th.optim.Optimizer:
    """Adam and AdamW are fused, unless the user's arguments choose another implementation."""
    kwargs = {"lr": learning_rate, **(optimizer_kwargs or {})}
    if optimizer_class in (th.optim.Adam, th.optim.AdamW) and not {"foreach", "differentiable"} & kwargs.keys():
        kwargs.setdefault("fused", True)
    return optimizer_class(parameters, **kwargs)  # type: ignore[call-arg]


def descend(loss: th.Tensor, *optimizers: th.optim.Optimizer) -> None:
    """One backward pass, and one step of each optimiser."""
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            # zero_grad() does the same inside a profiler scope, which costs more than the loop.
            for parameter in group["params"]:
                parameter.grad = None
    loss.backward()
    for optimizer in optimizers:
        optimizer.step()
