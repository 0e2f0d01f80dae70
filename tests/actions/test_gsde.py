import numpy as np
import pytest
import torch as th

from sb3_aisac import AISAC, ActiveSAC, ActiveTQC
from sb3_aisac.diagnostics.inspection import behavior_owner
from tests.helpers import CountingEnv, small, weights

every_algorithm = pytest.mark.parametrize("algorithm", [AISAC, ActiveSAC, ActiveTQC])


def still_env():
    env = CountingEnv(length=10**6)
    env.observe = lambda: np.float32([1, 2, 3])
    return env


@every_algorithm
@pytest.mark.parametrize("behavior", ["active", "target"])
def test_noise_is_held_for_sde_sample_freq_steps_and_has_the_targets_spread(algorithm, behavior):
    settings = {"use_sde": True, "sde_sample_freq": 2, "train_freq": 600, "gradient_steps": 0, "use_sde_at_warmup": True}
    model = small(still_env(), algorithm, behavior=behavior, buffer_size=600, **settings).learn(600)
    raw_actions = np.arctanh(model.replay_buffer.actions[:, 0])
    np.testing.assert_array_equal(raw_actions[::2], raw_actions[1::2])
    target = behavior_owner(model).states(th.tensor([[1.0, 2, 3]])).target()
    np.testing.assert_allclose(raw_actions.std(0), target.stddev[0].detach(), rtol=0.15)


@every_algorithm
def test_it_trains_the_noise_and_saves_it(algorithm):
    model = small(algorithm=algorithm, use_sde=True, policy_kwargs={"net_arch": [8], "log_std_init": -2, "use_expln": True})
    assert (model.actor.log_std == -2).all()
    model.learn(30).save("model")
    assert (model.actor.log_std != -2).any() and th.equal(weights(algorithm.load("model").policy), weights(model.policy))


def test_the_target_is_sb3s_distribution_and_held_actions_have_no_density():
    model, observations = small(use_sde=True).learn(30), th.rand(5, 3)
    mean, log_std, more = model.actor.get_action_dist_params(observations)
    theirs = model.actor.action_dist.proba_distribution(mean, log_std, **more).distribution
    th.testing.assert_close(model.policy.get_target_distribution(observations).stddev, theirs.stddev)
    assert np.isnan(model.replay_buffer.importance_ratios[:30, 0]).tolist() == [False] * 8 + [True] * 22


@pytest.mark.parametrize(("acting_share", "factor"), [(0, 1), (0.25, 1.5), (1, 3)])
def test_held_noise_goes_the_heads_share_of_the_way(acting_share, factor):
    def deviation(**kwargs):
        model = small(still_env(), use_sde=True, use_sde_at_warmup=True, gradient_steps=0, defensive_coef=0, **kwargs)
        model.policy.behavior_head.bias.data[2:] = np.arctanh(np.log(3) / 1.5)
        mean = model.policy.get_target_distribution(th.tensor([[1.0, 2, 3]])).mean.detach().numpy()
        return np.arctanh(model.learn(1).replay_buffer.actions[0]) - mean

    np.testing.assert_allclose(deviation(acting_share=acting_share), factor * deviation(behavior="target"), rtol=1e-3)
