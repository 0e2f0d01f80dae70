"""Building and stepping optimisers."""

from collections.abc import Iterable
from typing import Any

import torch as th

# One per parameter of an optimiser.
Gradients = list[th.Tensor | None]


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
    return optimizer_class(parameters, **kwargs)


def _is_plain_fused_adam(optimizer: th.optim.Optimizer) -> bool:
    group = optimizer.param_groups[0]
    return (
        type(optimizer) is th.optim.Adam
        and len(optimizer.param_groups) == 1
        and len(optimizer.state) == len(group["params"])
        and bool(group["fused"])
        and not (group["amsgrad"] or group["weight_decay"])
        # A torch scheduler wraps step() on the instance.
        and not (optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks or "step" in vars(optimizer))
    )


def step(optimizer: th.optim.Optimizer) -> None:
    """``optimizer.step()``. For small networks its Python costs five times its kernel, so plain Adam skips it."""
    group = optimizer.param_groups[0]
    parameters = group["params"]
    gradients = [parameter.grad for parameter in parameters]
    if not _is_plain_fused_adam(optimizer) or any(gradient is None for gradient in gradients):
        optimizer.step()
        return
    states = [optimizer.state[parameter] for parameter in parameters]
    means, squares, steps = ([state[name] for state in states] for name in ("exp_avg", "exp_avg_sq", "step"))
    beta1, beta2 = group["betas"]
    with th.no_grad():
        th._foreach_add_(steps, [th.ones_like(steps[0])] * len(steps))
        th._fused_adam_(
            parameters, gradients, means, squares, [], steps,
            lr=group["lr"], beta1=beta1, beta2=beta2, weight_decay=0.0, eps=group["eps"],
            amsgrad=False, maximize=group["maximize"],
        )  # fmt: skip


def _parameters(optimizer: th.optim.Optimizer) -> list[th.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def backpropagate(loss: th.Tensor, *optimizers: th.optim.Optimizer) -> list[Gradients]:
    """The gradients of the loss, for each optimiser."""
    groups = [_parameters(optimizer) for optimizer in optimizers]
    for parameters in groups:
        # zero_grad() does the same inside a profiler scope, which costs more than the loop.
        for parameter in parameters:
            parameter.grad = None
    loss.backward()
    return [[parameter.grad for parameter in parameters] for parameters in groups]


def apply_gradients(gradients: Gradients, optimizer: th.optim.Optimizer) -> None:
    for parameter, gradient in zip(_parameters(optimizer), gradients, strict=True):
        parameter.grad = gradient
    step(optimizer)


def descend(loss: th.Tensor, optimizer: th.optim.Optimizer) -> None:
    backpropagate(loss, optimizer)
    step(optimizer)
