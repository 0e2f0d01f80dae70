import inspect

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces

from sb3_aisac import AISAC
from sb3_aisac.replay.sampling import Batch
from tests.helpers import CountingEnv, small, weights


class MatchingEnv(gym.Env):
    """One step, in which the best action is the state. The units of observation and reward can be changed."""

    def __init__(self, discrete=False, observation_unit=1.0, offset=0.0, reward_unit=1.0):
        self.discrete, self.unit, self.offset, self.reward_unit = discrete, observation_unit, offset, reward_unit
        self.observation_space = spaces.Discrete(3) if discrete else spaces.Box(-np.inf, np.inf, (1,), np.float64)
        self.action_space = spaces.Discrete(3) if discrete else spaces.Box(-1, 1, (1,))

    def observe(self, state):
        return state if self.discrete else np.array([(state - 1) * self.unit + self.offset])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(3))
        return self.observe(self.state), {}

    def step(self, action):
        error = float(action != self.state) if self.discrete else float(action[0] - (self.state - 1) / 2) ** 2
        return self.observe(self.state), -error * self.reward_unit, True, False, {}


def best_actions(env, steps=400, **kwargs):
    defaults = {"learning_starts": 100, "batch_size": 32, "learning_rate": 0.01, "policy_kwargs": {"net_arch": [16]}}
    model = small(env, buffer_size=steps, **defaults | kwargs).learn(steps)
    return np.ravel([model.predict(env.observe(state), deterministic=True)[0] for state in range(3)])


@pytest.mark.parametrize(
    "kwargs",
    [
        {},
        {"behavior": "target"},
        {"behavior_objective": "parameter"},
        {"n_action_samples": 1, "behavior_objective": "output"},
        *(
            {"n_action_samples": 0, "ent_coef": 0, "train_freq": 100, "gradient_steps": 20, "steps": 2500}
            | {"actor_learning_rate": 0.002}
            | option
            for option in ({"critic_data": "latest"}, {"advantage": "q"}, {"advantage": "gae"})
        ),
    ],
    ids=str,
)
def test_it_finds_the_best_continuous_action(kwargs):
    np.testing.assert_allclose(best_actions(MatchingEnv(), **kwargs), [-0.5, 0, 0.5], atol=0.2)


@pytest.mark.parametrize("net_arch", [[], [16]], ids=["table", "network"])
@pytest.mark.parametrize("kwargs", [{}, {"n_action_samples": 0}], ids=str)
def test_it_finds_the_best_discrete_action(net_arch, kwargs):
    assert best_actions(MatchingEnv(discrete=True), policy_kwargs={"net_arch": net_arch}, **kwargs).tolist() == [0, 1, 2]


def test_a_tables_rows_are_independent():
    policy = small(MatchingEnv(discrete=True), policy_kwargs={"net_arch": []}).policy
    assert [tuple(parameter.shape) for parameter in policy.actor.parameters()] == [(3, 3)]


@pytest.mark.parametrize("units", [(2.0**-14, 0.0, 2.0**14), (2.0**14, 2.0**30, 2.0**-14)])
def test_a_run_does_not_depend_on_the_tasks_units(units):
    np.testing.assert_allclose(best_actions(MatchingEnv(False, *units), 150), best_actions(MatchingEnv(), 150), atol=0.01)


def test_the_td_target_uses_the_lesser_target_critic_and_the_entropy_bonus():
    model = small(CountingEnv(action_space=spaces.Discrete(2)), ent_coef=0.5)
    model.actor.logits.weight.data.zero_()
    model.actor.logits.bias.data.zero_()
    model.critic_target.head.weight.data.zero_()
    model.critic_target.head.bias.data = th.tensor([[[1.0, 8.0]], [[2.0, 5.0]]])
    model.critic_target.value_scale.fill_(4)
    model.critic_target.head.bias.data /= 4
    next_states = model.policy.states(th.zeros(2, 3), bootstrap=True)
    targets = model.critic_target.td_target(
        next_states, Batch(None, None, None, th.full((2, 1), 7.0), th.tensor([[0.9], [0.0]])), th.randn
    )
    assert (4 * targets)[:, 0].tolist() == pytest.approx([7 + 0.9 * (3 + 0.5 * np.log(2)), 7])


def test_the_on_policy_baseline_differs_in_nothing_else():
    # A head that cannot move stays equal to the target, so both arms must take the same steps, up to rounding.
    active, target = (small(behavior=behavior, behavior_learning_rate=0.0) for behavior in ("active", "target"))
    before = weights(active.actor)
    th.testing.assert_close(weights(active.learn(20).actor), weights(target.learn(20).actor), atol=1e-4, rtol=0)
    assert (weights(active.actor) - before).abs().max() > 1e-3
    np.testing.assert_allclose(active.replay_buffer.actions, target.replay_buffer.actions, atol=1e-4)
    target = small(behavior="target")
    logged = target.learn(20).logger.name_to_value
    assert (logged["train/ratio_max"], logged["train/behavior_kl"], logged["train/variance_reduction"]) == (1, 0, 1)
    assert not weights(target.policy.behavior_head).any()


def test_learn_has_a_default_length():
    assert inspect.signature(AISAC.learn).parameters["total_timesteps"].default == 100_000
