import math

import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_aisac.diagnostics.critic import critic_error
from tests.helpers import SCALAR, CountingEnv, small


def constant_model(q_value, **kwargs):
    """A uniform policy over two actions, whose critic says the same of everything."""
    model = small(CountingEnv(action_space=spaces.Discrete(2, start=3)), **kwargs)
    for parameter in (*model.actor.logits.parameters(), model.critic.head.weight):
        parameter.detach().zero_()
    model.critic.head.bias.detach().fill_(q_value)
    return model


def env(**kwargs):
    return DummyVecEnv([lambda: CountingEnv(action_space=spaces.Discrete(2, start=3), **kwargs)])


def test_the_error_against_returns_worked_out_by_hand():
    # Rewards are 1, 2. The second action's bonus is log 2. Of 10 steps, the first 4 are early enough.
    returns = np.array([1 + 0.5 * (2 + math.log(2)), 2])
    found = critic_error(constant_model(3, gamma=0.5, ent_coef=1.0), env(length=2, terminates=True), n_steps=10)
    assert found == pytest.approx(np.linalg.norm(3 - returns) / np.linalg.norm(returns))


def test_returns_that_a_time_limit_cut_short_do_not_count():
    model = constant_model(3, gamma=0.05, ent_coef=0.0)
    assert critic_error(model, env(length=2), n_steps=10) == pytest.approx((3 - 1.1) / 1.1)
    assert math.isnan(critic_error(model, env(length=1), n_steps=10))


def test_a_box_model_acts_within_its_bounds():
    model = small(gamma=0.0, policy_kwargs=SCALAR)
    model.critic.head.weight.detach().zero_()
    model.critic.head.bias.detach().fill_(1.5)
    assert critic_error(model, DummyVecEnv([lambda: CountingEnv(length=1)]), n_steps=20) == pytest.approx(0.5)
