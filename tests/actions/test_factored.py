import itertools

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces

from sb3_aisac import gradient_variance
from sb3_aisac.actions.masks import Masked
from sb3_aisac.aisac.update import actor_gradient
from sb3_aisac.behavior.samples import sample_behavior
from tests.helpers import CountingEnv, small

SPACE = spaces.MultiDiscrete([2, 4, 3], start=[0, -1, 5])
EVERY_ACTION = th.tensor(list(itertools.product(range(2), range(4), range(3)))).unsqueeze(1)
MASK = th.tensor([[1, 1, 1, 0, 1, 1, 0, 1, 1]], dtype=th.bool)


@pytest.fixture(params=[False, True], ids=["unmasked", "masked"])
def states_of(request):
    def make(n_states, **kwargs):
        policy = small(CountingEnv(action_space=SPACE), ent_coef=0.3, learning_rate=0.02, **kwargs).learn(30).policy
        observations = th.tensor([[0.0, 2.0, 3.0]]).expand(n_states, -1)
        return policy.states(Masked(observations, MASK.expand(n_states, -1)) if request.param else observations)

    return make


@pytest.mark.parametrize("objective", ["norm", "output"])
def test_the_behavior_is_active_and_its_density_is_that_of_its_draws(states_of, objective):
    states = states_of(1, behavior_objective=objective, defensive_coef=0.2)
    behavior, target = (each.log_prob(EVERY_ACTION).exp()[:, 0].detach() for each in (states.behavior(), states.target()))
    assert behavior.sum().item() == pytest.approx(1, abs=1e-5) and (behavior - target).abs().sum() > 0.1
    assert (behavior >= 0.2 * target - 1e-7).all() and not behavior[target == 0].any()
    draws = states.cover(100_000, th.randn)
    index = (draws.raw_actions[:, 0] * th.tensor([12, 3, 1])).sum(-1)
    th.testing.assert_close(index.bincount(minlength=24) / len(index), behavior, atol=0.005, rtol=0)
    th.testing.assert_close(draws.ratios[:, 0], (target / behavior)[index])


def test_the_gradient_and_the_value_are_those_of_enumeration(states_of):
    one = states_of(1)
    log_probs = one.target().log_prob(EVERY_ACTION)
    value = (log_probs.exp() * (one.q_values(EVERY_ACTION).detach() - 0.3 * log_probs)).sum()
    (exact,) = th.autograd.grad(value, one.outputs)
    many = states_of(200_000)
    found = actor_gradient(sample_behavior(many, 4, th.randn), None, 4)[0].sum(0, keepdim=True)
    th.testing.assert_close(found, exact, atol=0.03 * exact.abs().max().item(), rtol=0)
    assert many.value(4, th.randn).mean().item() == pytest.approx(value.item(), rel=0.002)


class Matching(gym.Env):
    """The first part must equal the state, and the second must equal the first, which no sum over parts can express."""

    observation_space = spaces.Discrete(2)

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(2))
        return self.state, {}

    def step(self, action):
        return self.state, float(action[0] == self.state) + float(action[0] == action[1]), True, False, {}


@pytest.mark.parametrize("space", [spaces.MultiDiscrete([3, 4]), spaces.MultiBinary(2)], ids=str)
def test_it_finds_the_best_combination(space):
    model = small(Matching(space), learning_starts=100, batch_size=32, learning_rate=0.005, policy_kwargs={"net_arch": [16]})
    assert model.learn(400).predict(np.arange(2), deterministic=True)[0].tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize(
    "space", [spaces.MultiDiscrete([10] * 30), spaces.MultiBinary(200), spaces.Discrete(50_000)], ids=type
)
def test_more_actions_than_could_be_listed_or_paired(space):
    model = small(CountingEnv(action_space=space)).learn(14)
    assert model._n_updates == 6 and np.isfinite(model.replay_buffer.importance_ratios[:14]).all()


@pytest.mark.parametrize(
    "kwargs", [{"behavior_objective": "parameter"}, {"advantage": "gae"}, {"behavior": "target"}], ids=str
)
def test_other_options_and_the_diagnostics(kwargs):
    model = small(CountingEnv(action_space=SPACE), **kwargs).learn(20)
    assert gradient_variance(model, n_states=8, n_draws=16).baseline.mean > 0


def test_several_axes_are_refused():
    with pytest.raises(ValueError, match="several axes"):
        small(CountingEnv(action_space=spaces.MultiDiscrete([[2, 2], [2, 2]])))
