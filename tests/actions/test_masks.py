import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from sb3_aisac import gradient_variance
from tests.helpers import MaskedEnv, small

SPACES = [spaces.Discrete(3, start=1), spaces.MultiDiscrete([3, 2]), spaces.MultiBinary(2)]


@pytest.mark.parametrize("space", SPACES, ids=str)
@pytest.mark.parametrize("kwargs", [{}, {"advantage": "gae", "n_steps": 2}, {"behavior": "target"}], ids=str)
def test_no_illegal_action_is_ever_taken(space, kwargs):
    # The env asserts that.
    envs = VecNormalize(DummyVecEnv([lambda: MaskedEnv(action_space=space)] * 2))
    model = small(envs, learning_starts=30, **kwargs).learn(80)
    for deterministic in (True, False):
        assert evaluate_policy(model, Monitor(MaskedEnv(action_space=space)), 2, deterministic=deterministic)[0] == 28
    assert np.isfinite([value for name, value in model.logger.name_to_value.items() if name.startswith("train/")]).all()
    assert gradient_variance(model, n_states=8, n_draws=8).baseline.mean < 1e6


@pytest.mark.parametrize("wrapped_by_the_user", [False, True])
def test_every_replayed_state_has_its_own_mask_also_at_a_time_limit(wrapped_by_the_user):
    env = MaskedEnv(length=4)
    model = small(DummyVecEnv([lambda: env]) if wrapped_by_the_user else env).learn(20)
    batch = model._sampler.batch(1, 300, 0.9, model._stream)
    for observations, masks in (batch.observations, batch.next_observations):
        assert th.equal(masks, th.arange(3) != observations[:, 2:] % 3)
    # Only our own wrapper can see the final state's mask.
    assert (batch.next_observations.observations[:, 2] == 4).any() != wrapped_by_the_user


def test_an_illegal_actions_value_never_enters_a_target():
    model = small(MaskedEnv(), ent_coef=0).learn(8)
    model.critic_target.head.weight.zero_()
    model.critic_target.head.bias.copy_(th.tensor([4.0, 1.0, 1.0]))
    batch = model._sampler.batch(1, 100, 0.5, model._stream)
    values = model.policy.states(batch.next_observations, bootstrap=True).value(1, th.randn)
    assert th.equal(values > 1.001, batch.next_observations.masks[:, 0])


def test_the_entropy_target_is_a_share_of_what_the_legal_actions_allow():
    env = MaskedEnv()
    env.action_masks = lambda: np.arange(3) == 1
    model = small(env, ent_coef="auto_0.1").learn(40)
    assert model.ent_coef_tensor.item() == pytest.approx(0.1, rel=1e-3)


def test_bad_masks_are_named():
    env = MaskedEnv()
    env.action_masks = lambda: np.full(3, env.t < 2)
    with pytest.raises(ValueError, match="At step 2, the action mask of env 0 leaves no legal action"):
        small(env).learn(5)
    model = small(MaskedEnv())
    for masks, message in (([0, 0, 0], "no legal action"), ([1, 1], "need 3 entries"), (np.ones((2, 3)), "for 2 states")):
        with pytest.raises(ValueError, match=message):
            model.predict(np.zeros(3), action_masks=masks)
    with pytest.raises(ValueError, match="replay_buffer_class"):
        small(MaskedEnv(), replay_buffer_class=ReplayBuffer).learn(1)
