"""The hidden layers of the actor and the critics."""

import math
from collections.abc import Callable

import torch as th
from torch import nn


class EnsembleLinear(nn.Module):
    """One linear layer per critic, in one batched product. It is initialised as ``nn.Linear`` is."""

    def __init__(self, n_critics: int, in_dim: int, out_dim: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(in_dim)
        self.weight = nn.Parameter(th.empty(n_critics, in_dim, out_dim).uniform_(-bound, bound))
        self.bias = nn.Parameter(th.empty(n_critics, 1, out_dim).uniform_(-bound, bound))

    def forward(self, inputs: th.Tensor) -> th.Tensor:
        return th.baddbmm(self.bias, inputs, self.weight)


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
        linear: Callable[[int, int], nn.Module] = nn.Linear,
    ) -> None:
        super().__init__()
        self.out_dim = in_dim
        for width in widths:
            activation = nn.ReLU(inplace=True) if activation_fn is nn.ReLU else activation_fn()
            self.extend([linear(self.out_dim, width), nn.LayerNorm(width), activation])
            self.out_dim = width

    @th.no_grad()
    def quicken(self, factor: float, readers: list[nn.Linear]) -> None:
        """
        Make Adam's steps on the weights count ``factor`` times as much. With ReLU, the function is unchanged.

        Adam's step does not depend on a weight's size, so smaller weights turn faster. LayerNorm undoes the shrinking.

        :param readers: the layers that take this one's output
        """
        if norms := [layer for layer in self if isinstance(layer, nn.LayerNorm)]:
            for linear in list(self)[::3]:
                for parameter in linear.parameters():
                    parameter.div_(factor)
            norms[-1].weight.mul_(factor)
            for reader in readers:
                reader.weight.div_(factor)
