import copy

import pytest
import torch as th
from torch import nn

from sb3_aisac.networks.layers import Layers


def test_quickened_layers_compute_the_same_and_a_step_moves_them_further():
    plain = nn.Sequential(Layers(3, [32, 32], nn.ReLU), nn.Linear(32, 2)).double()
    quick = copy.deepcopy(plain)
    quick[0].quicken(2, readers=[quick[1]])
    inputs = th.randn(64, 3, dtype=th.float64)
    th.testing.assert_close(quick(inputs), plain(inputs), rtol=0, atol=1e-3)

    def moved(network):
        before = network(inputs)
        before.sum().backward()
        th.optim.Adam([layer.weight for layer in network.modules() if isinstance(layer, nn.Linear)], lr=1e-6).step()
        return (network(inputs) - before).norm().item()

    assert moved(quick) == pytest.approx(2 * moved(plain), rel=0.02)
