"""The hidden layers of the actor and the critics."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch as th
from torch import nn

# Without these instructions, bfloat16 is emulated and slower than float32.
HAS_BFLOAT16: bool = getattr(th.cpu, "_is_avx512_bf16_supported", bool)()
# A narrower product does not repay its conversions.
MIN_BFLOAT16_WIDTH = 64
_bfloat16 = ContextVar("bfloat16", default=False)


@contextmanager
def bfloat16_products() -> Iterator[None]:
    """In this block and thread, wide hidden layers multiply in bfloat16, on a CPU that has it. All else stays float32."""
    token = _bfloat16.set(HAS_BFLOAT16)
    try:
        yield
    finally:
        _bfloat16.reset(token)


def _is_coarse(weight: th.Tensor) -> bool:
    return _bfloat16.get() and weight.is_cpu and min(weight.shape[-2:]) >= MIN_BFLOAT16_WIDTH


class Linear(nn.Linear):
    """A hidden layer of the actor. The first holds the scale of its inputs, so that it takes features as they come."""

    def forward(self, inputs: th.Tensor) -> th.Tensor:
        if "input_scale" in self._modules:
            inputs = self._modules["input_scale"](inputs)  # type: ignore[misc]
        if _is_coarse(weight := self.weight):
            return nn.functional.linear(inputs.bfloat16(), weight.bfloat16()).float().add_(self.bias)
        return nn.functional.linear(inputs, weight, self.bias)


class EnsembleLinear(nn.Module):
    """One linear layer per critic, in one batched product. It is initialised as ``nn.Linear`` is."""

    def __init__(self, n_critics: int, in_dim: int, out_dim: int, hidden: bool = True) -> None:
        super().__init__()
        bound = 1 / math.sqrt(in_dim)
        self.hidden = hidden
        self.weight = nn.Parameter(th.empty(n_critics, in_dim, out_dim).uniform_(-bound, bound))
        self.bias = nn.Parameter(th.empty(n_critics, 1, out_dim).uniform_(-bound, bound))

    def forward(self, inputs: th.Tensor) -> th.Tensor:
        if _is_coarse(weight := self.weight) and self.hidden:
            return th.bmm(inputs.bfloat16(), weight.bfloat16()).float().add_(self.bias)
        if weight.shape[-1] == 1:
            # BLAS is slow with a single column.
            return (inputs * weight.view(len(weight), 1, -1)).sum(-1, keepdim=True) + self.bias
        return th.baddbmm(self.bias, inputs, weight)


class Layers(nn.Sequential):
    """
    Linear, LayerNorm and activation, once per width.

    In an ensemble the members share LayerNorm's gain and offset, which keeps it one fused kernel.
    """

    def __init__(
        self,
        in_dim: int,
        widths: list[int],
        activation_fn: Callable[[], nn.Module],
        linear: Callable[[int, int], nn.Module] = Linear,
    ) -> None:
        super().__init__()
        self.out_dim = in_dim
        for width in widths:
            activation = nn.ReLU(inplace=True) if activation_fn is nn.ReLU else activation_fn()
            self.extend([linear(self.out_dim, width), nn.LayerNorm(width), activation])
            self.out_dim = width
