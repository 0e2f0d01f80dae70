"""The behavior head for Box actions."""

import torch as th
from torch import nn

from sb3_aisac.estimators.gaussian import StretchedGaussian

# The head's shift, log stretch and log scales stay within this, so a bad fit cannot run away.
HEAD_LIMIT = 1.5


class BehaviorHead(nn.Module):
    """
    Reads the actor's last hidden layer, and says how far to shift and stretch the target policy.

    It starts at zero, where it equals the target, and its creation draws no random number.
    """

    optimizer: th.optim.Optimizer

    def __init__(self, latent_dim: int, action_dim: int) -> None:
        super().__init__()
        self.sizes = [1, 1, action_dim]
        self.weight = nn.Parameter(th.zeros(latent_dim, sum(self.sizes)))
        self.bias = nn.Parameter(th.zeros(sum(self.sizes)))

    def forward(self, latent: th.Tensor, direction: th.Tensor, isotropic: bool) -> StretchedGaussian:
        """:param direction: the unit vector along the critic's slope, in z-space"""
        # At unit length, one learning rate suits the head whatever the actor's width and scale.
        outputs = th.addmm(self.bias, nn.functional.normalize(latent, dim=-1), self.weight)
        # Where the critic is flat there is no direction to favour, and b = pi.
        outputs = outputs.tanh() * (HEAD_LIMIT * direction.any(-1, keepdim=True))
        shift, log_stretch, log_scale = outputs.split_with_sizes(self.sizes, dim=-1)
        if isotropic:
            # The ablation: the same fit, with one width for every direction.
            shift, log_stretch, log_scale = 0 * shift, 0 * log_stretch, log_stretch.expand_as(log_scale)
        return StretchedGaussian.along(direction, shift, log_stretch, log_scale)
