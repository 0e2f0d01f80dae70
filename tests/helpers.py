import copy
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_aisac import AISAC, ActiveSAC, ActiveTD3, ActiveTQC
from sb3_aisac.actions.base import Draws
from sb3_aisac.actions.box import GaussianStates
from sb3_aisac.actions.discrete import CategoricalStates
from sb3_aisac.aisac.collector import AdvantageRule, Collected
from sb3_aisac.behavior.rule import BehaviorRule

ROOT = Path(__file__).parents[1]
ALGORITHMS = [AISAC, ActiveSAC, ActiveTD3, ActiveTQC]
every_device = pytest.mark.parametrize("device", ["cpu", *["cuda"] * th.cuda.is_available()])
needs_gpu = pytest.mark.skipif(not th.cuda.is_available(), reason="needs a GPU")


class CountingEnv(gym.Env):
    """Observes (env id, episode, step) and pays step + 1, so every stored row can be checked by arithmetic."""

    def __init__(self, env_id=0, length=7, terminates=False, action_space=None, fault=None):
        self.observation_space = spaces.Box(0, np.inf, (3,))
        self.action_space = action_space or spaces.Box(-2, 2, (2,))
        self.env_id, self.length, self.terminates, self.fault = env_id, length, terminates, fault
        self.episode = self.total_steps = 0
        self.actions = []

    def observe(self):
        return np.array([self.env_id, self.episode, self.t], dtype=np.float32)

    def reset(self, seed=None, options=None):
        self.episode, self.t = self.episode + 1, 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.actions.append(np.copy(action))
        self.t, self.total_steps = self.t + 1, self.total_steps + 1
        observation, reward, done = self.observe(), float(self.t), self.t == self.length
        if self.fault and self.total_steps == self.fault[0]:
            _, part, value = self.fault
            observation, reward = (observation, value) if part == "reward" else (observation + value, reward)
        return observation, reward, done and self.terminates, done and not self.terminates, {}


class MaskedEnv(CountingEnv):
    """In each part of the action, the choice that the step's number points to is illegal."""

    def __init__(self, action_space=None, **kwargs):
        super().__init__(action_space=action_space or spaces.Discrete(3), **kwargs)
        space = self.action_space
        self.sizes = (
            [2] * space.n
            if isinstance(space, spaces.MultiBinary)
            else np.ravel(getattr(space, "nvec", None) if space.shape else space.n)
        )

    def action_masks(self):
        return np.concatenate([np.arange(size) != self.t % size for size in self.sizes])

    def step(self, action):
        choices = np.ravel(action - getattr(self.action_space, "start", 0))
        assert self.action_masks()[np.cumsum([0, *self.sizes[:-1]]) + choices].all()
        return super().step(action)


class SpaceEnv(gym.Env):
    """Random observations from any space."""

    def __init__(self, observation_space, action_space=None):
        self.observation_space = copy.deepcopy(observation_space)
        self.action_space = action_space or spaces.Box(-1, 1, (2,))
        self.observation_space.seed(0)

    def reset(self, seed=None, options=None):
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.t += 1
        return self.observation_space.sample(), float(np.sum(action) > 0), False, self.t == 5, {}


# One value per critic, which a test can set by hand.
SCALAR = {"net_arch": [8], "n_bins": 0}


def counting_envs(n_envs, **kwargs):
    return DummyVecEnv([lambda i=i: CountingEnv(i, 5 + i, **kwargs) for i in range(n_envs)])


def small(env=None, algorithm=AISAC, policy="MlpPolicy", **kwargs):
    """A model that starts training at once, and makes one quick update a step."""
    defaults = {"learning_starts": 8, "batch_size": 8, "buffer_size": 400, "seed": 0, "policy_kwargs": {"net_arch": [8]}}
    defaults |= {"device": "cpu", "gradient_steps": 1}
    # The tests count updates, and this divides no batch or vector env evenly.
    defaults |= {"policy_delay": 3} if issubclass(algorithm, AISAC) else {}
    return algorithm(policy, CountingEnv() if env is None else env, **defaults | kwargs)


def weights(module):
    return th.cat([parameter.detach().flatten() for parameter in module.parameters()])


def assert_same(first, second):
    """Compare nests of dicts, lists and tensors exactly."""
    if isinstance(first, dict):
        assert first.keys() == second.keys()
        first, second = list(first.values()), [second[key] for key in first]
    if isinstance(first, list | tuple):
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    else:
        assert th.equal(first, second) if isinstance(first, th.Tensor) else first == second


class OnStep(BaseCallback):
    """Calls function(model) at every step. Training stops when it returns False."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def _on_step(self):
        return self.function(self.model) is not False


def gaussian_states(outputs, q_of_raw_action, ent_coef=0.0, rule=None, head=None):
    """States whose parameters are their own outputs, with a Q given on the raw action."""
    states = GaussianStates(
        outputs, th.ones(len(outputs), 1), lambda vectors: vectors, None, ent_coef, rule or BehaviorRule(), head
    )
    states.q_values = q_of_raw_action
    return states


def categorical_states(logits, q_values, ent_coef=0.0, rule=None):
    """A tabular softmax policy. Both tensors are shaped (state, action)."""
    return CategoricalStates(logits, None, lambda vectors: vectors, lambda: q_values.T, ent_coef, rule or BehaviorRule(), None)


def collected_actions(raw_actions, behavior_log_probs, state_ratio=1.0):
    weights = th.full((len(raw_actions),), state_ratio)
    return Collected(None, Draws(raw_actions, behavior_log_probs, None), weights, None, th.tensor(len(raw_actions)))


def take_collected(model):
    """The transitions that await the actor, as one part."""
    rule = AdvantageRule(model.advantage, model.gamma, model.n_steps, model.gae_lambda)
    return model._collector.take(1, model.policy, rule, th.randn, model.get_vec_normalize_env(), model.device)[0]


def real_rows(collected, field):
    return field[: int(collected.count)]


def python(*arguments, executable=sys.executable, succeeds=True, **kwargs):
    result = subprocess.run([executable, *map(str, arguments)], capture_output=True, text=True, **kwargs)
    output = result.stdout + result.stderr
    assert (result.returncode == 0) == succeeds, output
    return output
