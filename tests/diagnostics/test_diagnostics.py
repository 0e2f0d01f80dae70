import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import SAC

from sb3_aisac import GradientVarianceCallback, gradient_variance, plot_behavior
from tests.helpers import ALGORITHMS, CountingEnv, SpaceEnv, counting_envs, small


@pytest.fixture
def linear_model():
    """pi = N(0, 0.001^2), and Q = 0.005 + a. In z, the head has variance 3."""
    env = CountingEnv(action_space=spaces.Box(-1, 1, (1,)))
    model = small(
        env,
        ent_coef=0,
        advantage="baseline",
        defensive_coef=0,
        behavior_objective="output",
        policy_kwargs={"net_arch": [], "n_bins": 0, "normalize_observations": False},
    )
    for parameter in model.policy.parameters():
        parameter.data.zero_()
    model.actor.log_std.bias.data.fill_(np.log(0.001))
    model.critic.head.weight.data[:, -1] = 1
    model.critic.head.bias.data.fill_(0.005)
    model.policy.behavior_head.bias.data[1] = np.arctanh(np.log(3) / 3)
    return model


def test_the_variances_of_a_linear_q_match_their_closed_forms(linear_model):
    # At the observation (1, 1, 1), J J^T is 4 I. The mean's gradient is z^2, z^2 + 5 z, or exactly 1.
    result = gradient_variance(linear_model, np.ones((200, 3)), n_draws=2000)
    active = 3 / np.sqrt(5) * 3 * 0.6**2 - 1
    for estimate, expected in (
        (result.raw_q, 4 * 27),
        (result.baseline, 4 * 2),
        (result.active, 4 * active),
        (result.reduction, 2 / active),
    ):
        assert abs(estimate.mean - expected) < 4 * estimate.standard_error < 0.04 * expected
    assert result.reparameterized.mean == pytest.approx(4 * 0.001**2, rel=0.02)


def test_a_gradient_with_no_variance_is_reduced_by_a_factor_of_one(linear_model):
    linear_model.critic.head.weight.data.zero_()
    result = gradient_variance(linear_model, np.ones((4, 3)))
    assert (result.baseline, result.active, result.reduction) == ((0, 0), (0, 0), (1, 0))


def test_the_tangent_leaves_a_linear_q_no_variance_and_raw_q_all_of_it(linear_model):
    linear_model.policy.behavior_rule = linear_model.policy.behavior_rule._replace(tangent=True)
    result = gradient_variance(linear_model, np.ones((200, 3)), n_draws=2000)
    assert max(result.baseline.mean, result.active.mean) < 1e-6 and result.raw_q.mean == pytest.approx(4 * 27, rel=0.02)


def test_the_lessons_bandit_is_measured_exactly():
    model = small(SpaceEnv(spaces.Discrete(1), spaces.Discrete(2)), ent_coef=0, policy_kwargs={"net_arch": []})
    for parameter in model.policy.parameters():
        parameter.data.zero_()
    model.critic.head.bias.data[..., 0] = 1
    result = gradient_variance(model, np.zeros(2, dtype=int))
    # Each of the two logits has the lesson's variance.
    assert (result.raw_q.mean, result.baseline.mean, result.active.mean) == pytest.approx((2 * 0.0625, 0, 0))
    assert result.reparameterized is None


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_callback_measures_on_schedule(algorithm):
    callback = GradientVarianceCallback(eval_freq=10, n_states=8, n_draws=16)
    small(counting_envs(3), algorithm).learn(30, callback)
    assert list(callback.history) == [12, 21, 30]
    assert all(0 < estimate.standard_error < estimate.mean for estimate in callback.history[30])


def test_the_plot_shows_the_three_densities(linear_model):
    (ax,) = plot_behavior(linear_model, np.ones(3)).axes
    shown = {}
    for patch in ax.patches:
        density, edges, _ = patch.get_data()
        centres = (edges[1:] + edges[:-1]) / 2
        shown[patch.get_label()] = (np.sum(density * centres**2) * 0.2, density[25])
    assert list(shown) == ["target", "ideal behavior", "fitted behavior"]
    np.testing.assert_allclose(list(shown.values()), [(1, 0.4), (3, 0), (2.9, 0.23)], rtol=0.04, atol=0.02)


def test_the_plot_of_discrete_actions():
    model = small(CountingEnv(action_space=spaces.Discrete(3))).learn(20)
    target, ideal, fitted = np.reshape([bar.get_height() for bar in plot_behavior(model, np.ones(3)).axes[0].patches], (3, 3))
    np.testing.assert_allclose(target, model.policy.get_target_distribution(th.ones(1, 3)).probs[0].detach(), atol=1e-6)
    np.testing.assert_allclose(fitted, 0.75 * target + 0.25 * ideal, atol=1e-6)


def test_misuse_is_named():
    with pytest.raises(ValueError, match="replay buffer is empty"):
        gradient_variance(small())
    with pytest.raises(ValueError, match="got SAC"):
        small(algorithm=SAC).learn(1, GradientVarianceCallback())
    with pytest.raises(ValueError, match="single observation"):
        plot_behavior(small(), np.ones((2, 3)))
