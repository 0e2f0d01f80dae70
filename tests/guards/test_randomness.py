import random
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import NormalActionNoise
from torch import nn

from sb3_aisac import AISAC, ActiveSAC, ActiveTD3
from sb3_aisac.guards.randomness import global_state
from tests.helpers import CountingEnv, OnStep, assert_same, small

# All but the first have parts that draw from the global generators.
CASES = {
    "defaults": dict,
    "sb3's buffer": lambda: {"replay_buffer_class": ReplayBuffer},
    "noise": lambda: {"action_noise": NormalActionNoise(np.zeros(2), np.ones(2))},
    "dropout": lambda: {"policy_kwargs": {"net_arch": [8], "activation_fn": nn.Dropout}},
    "gsde": lambda: {"use_sde": True, "train_freq": 5},
    "active sac": lambda: {"algorithm": ActiveSAC},
    "active td3": lambda: {"algorithm": ActiveTD3},
}
every_case = pytest.mark.parametrize("case", CASES)


class Drawing(BaseCallback):
    def _on_step(self):
        return np.random.rand() + random.random() + th.rand(()).item() > 0

    _on_rollout_start = _on_rollout_end = _on_step


@every_case
def test_a_callback_that_draws_leaves_the_run_alone(case):
    assert_same(*(small(**CASES[case]()).learn(20, callback).get_parameters() for callback in (Drawing(), None)))


@every_case
def test_models_in_two_threads_train_as_each_does_alone(case):
    def run(seed):
        evaluate = OnStep(lambda model: model.predict(np.zeros(3)))
        return small(seed=seed, **CASES[case]()).learn(100, evaluate).get_parameters()

    with ThreadPoolExecutor(2) as pool:
        assert_same(list(pool.map(run, (0, 1))), [run(0), run(1)])


@every_case
@pytest.mark.parametrize("n_steps", [5, 20], ids=["in the warm-up", "after it"])
def test_a_resumed_run_continues_its_random_numbers(case, n_steps):
    model = small(**CASES[case]()).learn(n_steps)
    model.save("model")
    model.save_replay_buffer("buffer")
    loaded = type(model).load("model", CountingEnv(), device="cpu")
    loaded.load_replay_buffer("buffer")
    model.set_env(CountingEnv())
    assert_same(*(each.learn(20, reset_num_timesteps=False).get_parameters() for each in (model, loaded)))


def test_a_seed_given_at_load_starts_a_new_stream():
    small().learn(5).save("model")
    actions = [AISAC.load("model", CountingEnv(), **seed).learn(5).replay_buffer.actions for seed in ({}, {"seed": 0})]
    np.testing.assert_array_equal(actions[1], small().learn(5).replay_buffer.actions)
    assert not np.array_equal(*actions)


def test_a_run_at_the_defaults_never_touches_the_global_generators():
    model, seen = small(gym.make("Pendulum-v1")), []
    before = repr(global_state(model.device))
    model.learn(20, OnStep(lambda model: seen.append(repr(global_state(model.device)))))
    assert set(seen) == {before}


def test_one_call_of_learn_equals_several():
    whole, pieces = small(gradient_steps="auto").learn(40), small(gradient_steps="auto")
    for n_steps in (7, 12, 1, 20):
        pieces.learn(n_steps, reset_num_timesteps=False)
    assert whole._n_updates == 30
    assert_same(whole.get_parameters(), pieces.get_parameters())
