"""When a model at its defaults warms up, explores and updates."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from sb3_aisac import AISAC
from sb3_aisac.aisac.holds import is_silent
from tests.helpers import CountingEnv, counting_envs, small

AUTO = {"learning_starts": "auto", "gradient_steps": "auto", "buffer_size": 10_000}


def test_a_short_run_warms_up_for_a_quarter_and_later_calls_do_not():
    model = small(**AUTO)
    assert [model.learn(n_steps)._n_updates for n_steps in (400, 30, 30)] == [300, 330, 360]


def test_single_steps_add_up_to_a_warm_up():
    model = small(**AUTO)
    for _ in range(50):
        model.learn(1)
    assert model._n_updates == 18


def test_a_long_run_warms_up_for_2000_steps():
    assert small(counting_envs(20), **AUTO).learn(10**6, lambda *_: False).learning_starts == 2000


def test_a_short_resume_without_the_buffer_trains():
    small(**AUTO).learn(200).save("model")
    assert AISAC.load("model", CountingEnv()).learn(100, reset_num_timesteps=False)._n_updates > 200


@pytest.mark.parametrize(("n_envs", "n_updates"), [(1, 6), (8, 48), (200, 384)])
def test_each_transition_gets_an_update_up_to_64_a_step(n_envs, n_updates):
    assert small(counting_envs(n_envs), **AUTO | {"learning_starts": 0}).learn(6 * n_envs)._n_updates == n_updates


def test_an_explicit_train_freq_keeps_sacs_one_update_a_call():
    assert small(counting_envs(2), **AUTO | {"learning_starts": 0, "train_freq": 4}).learn(40)._n_updates == 5


def test_a_run_that_the_users_settings_keep_from_training_warns():
    with pytest.warns(UserWarning, match="made no update.*learning_starts=500"):
        small(learning_starts=500).learn(100)


def test_a_cost_on_the_action_says_nothing_and_one_small_payment_does():
    actions = np.random.default_rng(0).uniform(-2, 2, (200, 3))
    rewards = (7 - 0.1 * np.square(actions).sum(1)).astype(np.float32)
    assert is_silent(actions, rewards) and is_silent(actions, np.zeros(200))
    assert not is_silent(actions, rewards + 0.01 * (np.arange(200) == 50))


@pytest.mark.parametrize("action_space", [None, spaces.Discrete(50)], ids=["box", "discrete"])
@pytest.mark.parametrize("silent", [True, False])
def test_actions_are_held_only_while_the_rewards_are_silent_and_then_have_no_density(action_space, silent):
    env = gym.wrappers.TransformReward(
        CountingEnv(length=100, action_space=action_space), lambda reward: reward * (not silent)
    )
    buffer = small(env, learning_starts=400, gradient_steps=0).learn(400).replay_buffer
    repeats, unknown = (buffer.actions[201:] == buffer.actions[200:-1]).all(-1), np.isnan(buffer.importance_ratios[201:])
    assert (repeats.mean() > 0.5, unknown.mean() > 0.5, unknown.any()) == (silent, silent, silent)


def test_a_warm_up_that_the_user_sets_later_is_kept():
    model = small(**AUTO)
    model.learning_starts = 70
    assert model.learn(100)._n_updates == 30
