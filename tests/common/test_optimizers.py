import copy

import pytest
import torch as th

from sb3_aisac.common.optimizers import descend, make_optimizer
from tests.helpers import weights


@pytest.mark.parametrize("kwargs", [{}, {"betas": (0.5, 0.9), "eps": 0.1}, {"weight_decay": 0.1}, {"amsgrad": True}])
def test_the_short_cut_takes_adams_own_steps(kwargs):
    ours = th.nn.Linear(3, 2)
    theirs = copy.deepcopy(ours)
    optimizer, reference = (
        make_optimizer(ours.parameters(), 0.1, th.optim.Adam, kwargs),
        th.optim.Adam(theirs.parameters(), 0.1, **kwargs),
    )
    for inputs in th.randn(6, 4, 3):
        descend(ours(inputs).square().sum(), optimizer)
        reference.zero_grad()
        theirs(inputs).square().sum().backward()
        reference.step()
    th.testing.assert_close(weights(ours), weights(theirs))
