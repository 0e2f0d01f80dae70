import copy

import pytest
import torch as th

from sb3_aisac.networks.optimizers import Descent, make_optimizer
from tests.helpers import weights


@pytest.mark.parametrize("optimizer_class", [th.optim.Adam, th.optim.AdamW])
@pytest.mark.parametrize("kwargs", [{}, {"betas": (0.5, 0.9), "eps": 0.1}, {"weight_decay": 0.1}, {"amsgrad": True}])
def test_the_flat_step_is_the_optimisers_own_also_for_a_weight_that_thaws(optimizer_class, kwargs):
    ours = th.nn.Linear(3, 2)
    theirs = copy.deepcopy(ours)
    optimizer, reference = (
        make_optimizer(ours.parameters(), 0.1, optimizer_class, kwargs),
        optimizer_class(theirs.parameters(), 0.1, **kwargs),
    )
    for thawed in (False, True):
        ours.bias.requires_grad = theirs.bias.requires_grad = thawed
        descent = Descent(optimizer)
        for inputs in th.randn(6, 4, 3):
            descent.descend(ours(inputs).square().sum(), th.tensor(0.1))
            reference.zero_grad()
            theirs(inputs).square().sum().backward()
            reference.step()
    assert descent.is_flat == ("amsgrad" not in kwargs)
    th.testing.assert_close(weights(ours), weights(theirs))
    th.testing.assert_close(optimizer.state_dict()["state"], reference.state_dict()["state"])
