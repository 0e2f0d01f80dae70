"""Scaling a network's inputs, in a way that can follow the data without changing what the network computes."""

from typing import NamedTuple

import torch as th
from torch import nn

# Adam's steps would take too long to undo a larger weight, so the gain keeps whatever lies beyond this.
MAX_WEIGHT = 0.5
# A scaled feature beyond this drowns all the others.
MAX_INPUT = 100.0
# It is finite, since code that checks or averages a state dict would trip over an infinity.
NO_LIMIT = th.finfo(th.float32).max


class Scaling(NamedTuple):
    """By feature, in float64."""

    centre: th.Tensor
    # 0 hides a feature that has never varied.
    gain: th.Tensor
    # How far a feature now commonly lies from the centre, if that dwarfs what it once did, and otherwise 0.
    outgrown: th.Tensor
    # The distance from the centre at which a feature is clipped.
    limit: th.Tensor


class InputScale(nn.Module):
    """
    ``clip(x - centre, -limit, limit) * gain + shift``. The shift holds what a float32 centre cannot.

    The weights make up for the centre, the gain and the shift. So these are parameters, which no optimiser trains, and
    whatever copies the weights copies them too.
    """

    limit: th.Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.centre, self.gain, self.shift = (nn.Parameter(th.full((width,), value), False) for value in (0.0, 1.0, 0.0))
        self.register_buffer("limit", th.full((width,), NO_LIMIT))

    def forward(self, features: th.Tensor) -> th.Tensor:
        return th.addcmul(self.shift, (features - self.centre).float().clamp(-self.limit, self.limit), self.gain)

    @th.no_grad()
    def move(self, scaling: Scaling, readers: list[tuple[th.Tensor, th.Tensor]], exactly: bool = False) -> None:
        """
        Take a new centre, gain and limit.

        :param readers: the weight, shaped (..., input, output), and the bias of each layer that must not notice
        :param exactly: take this gain however large the weights become
        """
        (centre, gain, outgrown, limit), old_gain = scaling, self.gain.double()
        for weight, _ in readers:
            # Weights that were fitted to a feature's jitter say nothing of its motion, so they start again.
            weight.masked_fill_((outgrown * old_gain > MAX_INPUT).unsqueeze(-1), 0)
        if readers and not exactly:
            size = th.cat([weight.movedim(-2, 0).flatten(1) for weight, _ in readers], 1).square().mean(1).sqrt()
            gain = th.where(gain > 0, gain.maximum(old_gain * (size / MAX_WEIGHT).clamp(max=1)), old_gain).float().double()
        at_centre = (centre - self.centre) * old_gain + self.shift
        for weight, bias in readers:
            bias += (at_centre @ weight.double()).view_as(bias)
            weight *= th.where(gain != 0, old_gain / gain, 1.0).unsqueeze(-1)
        self.centre.copy_(centre)
        self.gain.copy_(gain)
        self.shift.copy_((self.centre - centre) * gain)
        self.limit.copy_(limit.clamp(max=NO_LIMIT))
