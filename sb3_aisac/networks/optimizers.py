"""Building and stepping optimisers."""

from collections.abc import Iterable, Sequence
from itertools import groupby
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
    return optimizer_class(parameters, **kwargs)


def pack(tensors: Sequence[th.Tensor]) -> th.Tensor:
    """Move the tensors, with their values, into one flat tensor. One loop over that then serves them all."""
    flat = th.cat([tensor.detach().flatten() for tensor in tensors])
    for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.data = part.view(tensor.shape)
    return flat


def is_plain_adam(optimizer: th.optim.Optimizer) -> bool:
    return (
        type(optimizer) in (th.optim.Adam, th.optim.AdamW)
        and hasattr(th, "_fused_adam_")
        and not any(group["amsgrad"] or group["maximize"] for group in optimizer.param_groups)
        # A torch scheduler wraps step() on the instance.
        and not (optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks or "step" in vars(optimizer))
    )


class FlatAdam:
    """Adam's step on weights of one group and one age. The optimiser's own state stays valid: it is views of these tensors."""

    def __init__(self, parameters: list[th.Tensor], optimizer: th.optim.Optimizer, group: dict[str, Any]) -> None:
        self.parameters, self.group, self.weights = parameters, group, pack(parameters)
        states = [optimizer.state[parameter] for parameter in parameters]
        for parameter, state in zip(parameters, states, strict=True):
            parameter.grad = th.zeros_like(parameter)
            for name, shape in (("step", ()), ("exp_avg", parameter.shape), ("exp_avg_sq", parameter.shape)):
                # A copy, since load_state_dict() shares its tensors with their source.
                state[name] = parameter.new_zeros(shape) + state.get(name, 0.0)
        self.steps, self.means, self.squares = (
            pack([state[name] for state in states]) for name in ("step", "exp_avg", "exp_avg_sq")
        )
        self.gradient = pack([parameter.grad for parameter in parameters])  # type: ignore[misc]

    def step(self, gradients: list[th.Tensor], rate: th.Tensor) -> None:
        (beta1, beta2), decay = self.group["betas"], self.group["weight_decay"]
        th.cat([part.reshape(-1) for part in gradients], out=self.gradient)
        if decay and self.group["decoupled_weight_decay"]:
            self.weights.mul_(1 - rate * decay)
            decay = 0.0
        th._fused_adam_(
            [self.weights], [self.gradient], [self.means], [self.squares], [], [self.steps.add_(1)[0]],
            lr=rate, beta1=beta1, beta2=beta2, weight_decay=decay, eps=self.group["eps"], amsgrad=False, maximize=False,
        )  # fmt: skip


class Descent:
    """Steps one optimiser. Plain Adam's steps are taken here, where they can be recorded and cost a fifth as much."""

    def __init__(self, optimizer: th.optim.Optimizer) -> None:
        self.optimizer, self.is_flat = optimizer, is_plain_adam(optimizer)
        self.parameters: list[th.Tensor] = []
        self.parts: list[FlatAdam] = []
        for group in optimizer.param_groups:
            trained = [parameter for parameter in group["params"] if parameter.requires_grad]
            self.parameters += trained
            if self.is_flat:
                runs = groupby(trained, lambda weight: (float(optimizer.state[weight].get("step", 0)), weight.dtype))
                self.parts += [FlatAdam(list(run), optimizer, group) for _, run in runs]

    def descend(self, outputs: th.Tensor, rate: th.Tensor, slope: th.Tensor | None = None) -> None:
        """One step down a loss, or down a function whose ``slope`` in these outputs is given."""
        if self.parameters:
            self.step(
                th.autograd.grad(outputs, self.parameters, slope, materialize_grads=self.is_flat, allow_unused=True), rate
            )

    @th.no_grad()
    def step(self, gradients: Sequence[th.Tensor], rate: th.Tensor) -> None:
        """:param rate: the optimiser's learning rate, as a tensor"""
        if not self.is_flat:
            for parameter, gradient in zip(self.parameters, gradients, strict=True):
                parameter.grad = gradient if gradient is None else gradient.contiguous()
            self.optimizer.step()
        remaining = iter(gradients)
        for part in self.parts:
            part.step([next(remaining) for _ in part.parameters], rate)
