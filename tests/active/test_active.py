import numpy as np
import pytest
import torch as th
from sb3_contrib import TQC
from stable_baselines3 import SAC, TD3
from stable_baselines3.common.noise import NormalActionNoise

from sb3_aisac import ActiveSAC, ActiveTD3, ActiveTQC
from tests.helpers import assert_same, counting_envs, small, weights

PAIRS = [(ActiveSAC, SAC), (ActiveTD3, TD3), (ActiveTQC, TQC)]


def noise(std):
    return NormalActionNoise(np.zeros(2), np.full(2, std))


@pytest.mark.parametrize(("active", "parent"), PAIRS)
@pytest.mark.parametrize(("n_envs", "n_steps", "noise_std"), [(1, 1, None), (2, 3, None), (2, 1, 0.3)])
def test_switched_off_it_is_its_parent_exactly(active, parent, n_envs, n_steps, noise_std):
    ours = small(
        counting_envs(n_envs), active, n_steps=n_steps, behavior="target", action_noise=noise_std and noise(noise_std)
    )
    ours.learn(40)
    parent_std = noise_std or (0.1 if parent is TD3 else None)
    theirs = small(counting_envs(n_envs), parent, n_steps=n_steps, action_noise=parent_std and noise(parent_std)).learn(40)
    assert_same(ours.policy.state_dict(), theirs.policy.state_dict())


@pytest.mark.parametrize(("active", "parent"), PAIRS)
@pytest.mark.parametrize("objective", ["parameter", "output", "norm"])
def test_switched_on_it_fits_the_head_and_logs_it(active, parent, objective):
    model = small(algorithm=active, behavior_objective=objective, behavior_learning_rate=0.05).learn(32)
    assert isinstance(model, parent) and weights(model.behavior_head).any()
    assert model.logger.name_to_value["train/behavior_kl"] > 0 and model.logger.name_to_value["train/ratio_max"] <= 10.001


@pytest.mark.parametrize("active", [ActiveSAC, ActiveTD3, ActiveTQC])
def test_the_collector_draws_from_the_head(active):
    kwargs = {"exploration_std": 0.02} if active is ActiveTD3 else {}
    model = small(
        counting_envs(50), active, learning_starts=0, gradient_steps=0, buffer_size=1000, defensive_coef=0.2, **kwargs
    )
    for parameter in model.actor.parameters():
        parameter.data.zero_()
    if active is not ActiveTD3:
        model.actor.log_std.bias.data.fill_(np.log(0.02))
    model.behavior_head.bias.data[2:] = np.arctanh(np.log(3) / 1.5)
    actions = th.tensor(model.learn(1000).replay_buffer.actions)
    assert actions.std().item() == pytest.approx(0.02 * np.sqrt(0.2 + 0.8 * 9), rel=0.07)
