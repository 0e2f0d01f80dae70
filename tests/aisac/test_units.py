"""Learning must not depend on how an env states its numbers, and statistics must not change what a network computes."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from sb3_aisac import AISAC
from sb3_aisac.aisac.moments import FeatureMoments
from sb3_aisac.estimators.categorical import add_in_any_order, project
from sb3_aisac.replay.sampling import Batch
from tests.helpers import CountingEnv, SpaceEnv, small, weights

POINTS = np.linspace(-1, 1, 21)


class Aiming(gym.Env):
    """The best action is 0.7 x. Both functions get the step's number, which is 0 when the result is judged."""

    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, show=lambda x, t: [x], pay=lambda reward, t: reward, dtype=np.float32, terminates=True):
        self.show, self.pay, self.dtype, self.terminates, self.t = show, pay, dtype, terminates, 0
        self.observation_space = spaces.Box(-np.inf, np.inf, (len(show(0, 0)),), dtype)

    def observe(self):
        self.x = self.np_random.uniform(-1, 1)
        return np.array(self.show(self.x, self.t + 1), self.dtype)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        reward = self.pay(-(float(action[0] - 0.7 * self.x) ** 2), self.t)
        return self.observe(), reward, self.terminates, self.t % 50 == 0, {}


class EndsAtTheLimit(gym.Wrapper):
    def step(self, action):
        observation, reward, _, truncated, info = self.env.step(action)
        return observation, reward, truncated, False, info


def trained(env, n_steps=1200, **kwargs):
    settings = {"learning_rate": 2e-3, "learning_starts": 200, "batch_size": 64, "policy_kwargs": {"net_arch": [32]}}
    return AISAC("MlpPolicy", env, buffer_size=n_steps, seed=0, device="cpu", **settings | kwargs).learn(n_steps)


def actions(model, show):
    return model.predict(np.array([show(x, 0) for x in POINTS], model.observation_space.dtype), deterministic=True)[0][:, 0]


def assert_aims(model, env):
    """Doing nothing errs by 0.37."""
    assert np.abs(actions(model, env.show) - 0.7 * POINTS).mean() < 0.1


OBSERVATIONS = {
    "tiny": {"show": lambda x, t: [1e-8 * x]},
    "on an offset": {"show": lambda x, t: [1e4 + x]},
    "on an offset beyond float32": {"show": lambda x, t: [1e9 + 7 + x], "dtype": np.float64},
    "with spikes": {"show": lambda x, t: [1e6 if t % 97 == 3 else x]},
    "often missing": {"show": lambda x, t: [-9999 if t % 10 == 3 else x]},
    "blowing up now and then": {"show": lambda x, t: [x * (1e6 if t % 250 > 244 else 1)]},
    "beside spikes": {"show": lambda x, t: [x, 1e4 * (t % 97 == 3)]},
    "constant at first": {"show": lambda x, t: [x * (t == 0 or t > 250)]},
    "a rare flag's neighbour": {"show": lambda x, t: [x, t % 400 == 7]},
}


@pytest.mark.parametrize("case", OBSERVATIONS)
def test_observations_in_any_units(case):
    env = Aiming(**OBSERVATIONS[case])
    assert_aims(trained(env, 2400 if case in ("with spikes", "often missing", "constant at first") else 1200), env)


def resting(moves, jitter):
    """Beside x, a speed that is only jitter, except at the steps at which it moves. It does when the result is judged."""
    noise = np.random.default_rng(0).standard_normal(5000)
    return lambda x, t: [x, noise[t] * (1 if t == 0 or moves(t) else jitter(t))]


RESTING = {
    "mostly": resting(lambda t: t % 7 == 0, lambda t: 1e-9),
    "mostly, with a sensor's noise": resting(lambda t: t % 7 == 0, lambda t: 1e-4),
    "all but one step in fifty": resting(lambda t: t % 250 < 5, lambda t: 1e-9),
    "at first": resting(lambda t: t > 400, lambda t: 1e-9),
    "at first, and then mostly": resting(lambda t: t > 400 and t % 5 == 0, lambda t: 1e-9),
    "at first, and mostly at exactly 0": resting(lambda t: t > 400 and t % 5 == 0, lambda t: 1e-9 * (t % 11 == 0)),
}


@pytest.mark.parametrize("case", RESTING)
def test_a_feature_that_rests_does_not_drown_the_others_when_it_moves(case):
    env = Aiming(RESTING[case])
    assert_aims(trained(env, 2400), env)


REWARDS = {
    "tiny": {"pay": lambda reward, t: 1e-8 * reward},
    "huge": {"pay": lambda reward, t: 1e8 * reward},
    "on an offset": {"pay": lambda reward, t: reward - 1000},
    "on an offset, for ever": {"pay": lambda reward, t: reward + 1000, "terminates": False},
    "zero at first": {"pay": lambda reward, t: 1e-4 * reward * (t > 250)},
    "with an outlier": {"pay": lambda reward, t: 1e6 if t == 601 else reward},
    "growing": {"pay": lambda reward, t: reward * 10 ** min(t / 150, 4)},
}


@pytest.mark.parametrize("case", REWARDS)
def test_rewards_in_any_units(case):
    env = Aiming(**REWARDS[case])
    assert_aims(trained(env, 2400 if case in ("zero at first", "growing") else 1200, gamma=0.9), env)


def test_a_constant_that_moves_by_a_rounding_error_goes_unnoticed():
    model = trained(Aiming(lambda x, t: [x, 101325, 294 + 3e-5 * (t % 3)]), 300)
    np.testing.assert_array_equal(*(actions(model, lambda x, t, d=d: [x, 101325 + d, 294 + d / 1000]) for d in (0, 1)))


def test_a_rare_feature_is_shrunk_and_a_plain_one_standardised():
    features, moments = np.random.default_rng(0).normal(5, 3, (100_000, 2)), FeatureMoments()
    features[:, 1] = np.arange(100_000) % 100 == 0
    moments.update(features, 1.0)
    np.testing.assert_allclose(moments.gain(np.zeros(2)), [1 / 3, 3 * 0.01**0.5], rtol=0.04)


def test_a_feature_is_clipped_only_while_its_extremes_would_drown_the_others():
    features, moments = np.random.default_rng(0).normal(5, 2, (100_000, 3)), FeatureMoments()
    features[-1] = 5 + 2 * np.array([90, 110, -110])
    moments.update(features, 1.0)
    moments.update(features[:-1], 0.5)
    np.testing.assert_array_equal(moments.limit(np.full(3, 0.5)), [np.inf, 10, 10])
    assert np.isinf(moments.limit(np.full(3, 0.25))).all()


def test_a_saved_policy_clips_what_the_model_did():
    model = small(Aiming(lambda x, t: [x, 1e6 if t == 7 else x**3])).learn(60)
    model.policy.save("policy")
    states, zero = th.tensor([[0, 1e4], [0, 1e8], [0, 0]]), th.zeros(3, 1)
    for policy in (model.policy, type(model.policy).load("policy", "cpu")):
        for far, farther, near in (
            policy(states, True),
            policy.critic(states, zero)[0],
            policy.critic_target(states, zero)[0],
        ):
            assert far.item() == pytest.approx(farther.item()) != near.item()


@pytest.mark.parametrize("target_entropy", [50.0, -500.0])
def test_the_temperature_cannot_run_away(target_entropy):
    model = small(
        Aiming(), target_entropy=target_entropy, learning_rate=0.1, actor_learning_rate=1e-4, critic_learning_rate=1e-3
    )
    assert 1e-8 < model.learn(400).ent_coef_tensor < 1e4


@pytest.mark.parametrize("net_arch", [[], [8, 8]])
@pytest.mark.parametrize("action_space", [None, spaces.Discrete(3)], ids=["box", "discrete"])
def test_new_statistics_leave_a_trained_actor_as_it_was(net_arch, action_space):
    model = small(CountingEnv(env_id=4, action_space=action_space), learning_rate=1e-12, policy_kwargs={"net_arch": net_arch})
    for parameter in model.actor.trained_parameters():
        parameter.data += 0.1 * th.randn_like(parameter)
    states = 5 * th.rand(16, 3)
    before = model.policy.states(states).outputs
    th.testing.assert_close(model.learn(60).policy.states(states).outputs, before, atol=1e-4, rtol=0)
    assert next(value for name, value in model.actor.named_parameters() if name.endswith("centre"))[0] == 4


def test_an_actor_that_was_trained_on_large_raw_inputs_keeps_reading_them():
    model, show = small(Aiming(lambda x, t: [1e4 * x]), learning_rate=1e-12), lambda x, t: [1e4 * x]
    for parameter in model.actor.trained_parameters():
        parameter.data += 0.1 * th.randn_like(parameter)
    before = actions(model, show)
    assert np.ptp(before) > 0.01
    np.testing.assert_allclose(actions(model.learn(400), show), before, atol=1e-4)


def test_a_frozen_actors_weights_stay_bit_for_bit():
    model = small().learn(30)
    before = weights(model.actor.requires_grad_(False))
    assert th.equal(weights(model.learn(100, reset_num_timesteps=False).actor), before)


def test_the_actors_layers_give_predict():
    model, states = small().learn(40), 5 * th.rand(16, 3)
    for layers in ([model.actor.latent_pi], model.actor.latent_pi):
        found = th.nn.Sequential(*layers, model.actor.mu, th.nn.Tanh())(states)
        np.testing.assert_allclose(2 * found.detach(), model.predict(states.numpy(), deterministic=True)[0], atol=1e-6)


def test_only_boxes_that_are_not_images_are_scaled():
    parts = {"a": spaces.Discrete(2), "b": spaces.Box(0, 255, (1, 36, 36), np.uint8), "c": spaces.Box(100, 101, (2,))}
    model = small(SpaceEnv(spaces.Dict(parts)), policy="MultiInputPolicy").learn(12)
    assert model.critic.input_scale.centre.nonzero().flatten().tolist() == [258, 259]


@pytest.mark.parametrize(("n_bins", "tolerance"), [(0, 1e-5), (32, 0.04)])
def test_a_new_support_keeps_a_critics_values(n_bins, tolerance):
    model = trained(Aiming(), 500, policy_kwargs={"net_arch": [32], "n_bins": n_bins})
    critic, inputs = model.critic, (2 * th.rand(64, 1) - 1, 2 * th.rand(64, 1) - 1)
    before, reach = critic.stacked(*inputs), 5 * critic.value_scale.item()
    critic.cover(critic.value_offset.item() - reach, critic.value_offset.item() + 1.2 * reach, 0.0, keep_values=True)
    assert 5 * critic.value_scale > 1.5 * reach
    assert (critic.stacked(*inputs) - before).abs().mean() < tolerance * reach


@given(st.integers(0, 999))
def test_the_projection_matches_a_sum_of_triangles(seed):
    th.manual_seed(seed)
    probs, places, atoms = th.rand(3, 7).softmax(-1), 3 * th.randn(3, 7), th.linspace(-3, 3, 7)
    triangles = (1 - (places.clamp(-3, 3).unsqueeze(-1) - atoms).abs()).clamp_min(0)
    th.testing.assert_close(project(probs, places, 3.0), (probs.unsqueeze(-1) * triangles).sum(1))


@given(st.integers(0, 999))
def test_the_sum_for_gpus_is_right_in_any_order_and_keeps_a_nan(seed):
    th.manual_seed(seed)
    masses, bins, order = (3 * th.randn(2, 200)).softmax(-1), th.randint(5, (2, 200)), th.randperm(200)
    found = add_in_any_order(th.zeros(2, 5), bins, masses)
    expected = (th.nn.functional.one_hot(bins, 5) * masses.double().unsqueeze(-1)).sum(1)
    th.testing.assert_close(found, expected.float(), rtol=3e-7, atol=1e-12)
    assert th.equal(found, add_in_any_order(th.zeros(2, 5), bins[:, order], masses[:, order]))
    masses[1, 0] = th.nan
    assert add_in_any_order(th.zeros(2, 5), bins, masses).isnan().any(1).tolist() == [False, True]


@pytest.mark.parametrize(
    ("are_sparse", "value", "moved"), [(False, 104, [0.5, 0.5, 0]), (True, 106, [0.25, 0.5, 0.25])], ids=["lesser", "mean"]
)
def test_the_categorical_target_is_the_critics_distribution_moved_by_the_reward(are_sparse, value, moved):
    model = small(ent_coef=0, policy_kwargs={"net_arch": [8], "n_bins": 11})
    critic = model.critic_target
    critic.follow_rewards(are_sparse)
    critic.value_scale.fill_(2), critic.value_offset.fill_(100), critic.head.weight.zero_()
    # The bins stand for 90, 92, ..., 110. One critic is sure of 108, and the other of 104.
    critic.head.bias.copy_(50 * th.eye(11)[[9, 7]].unsqueeze(1))
    batch = Batch(None, None, th.zeros(2, 3), th.tensor([[45.0], [91.5]]), th.tensor([[0.5], [0.0]]))
    targets = critic.td_target(model.policy.states(batch.next_observations, bootstrap=True), batch, th.randn)
    th.testing.assert_close(targets, th.tensor([[0, 0, 0, *moved] + [0] * 5, [0.25, 0.75] + [0] * 9]))
    model.critic.load_state_dict(critic.state_dict())
    for bootstrap in (False, True):
        assert model.policy.states(th.zeros(1, 3), bootstrap).value(1, th.randn).item() == pytest.approx(value)


@pytest.mark.parametrize(
    ("pay", "terminates", "share"),
    [
        (lambda reward, t: float(reward > -0.01), False, 1),
        (lambda reward, t: 5 * (reward > -0.3) - 7.0, False, 1),
        (lambda reward, t: reward if t % 25 == 0 else 0.0, False, 1),
        (lambda reward, t: reward, False, 0),
        (lambda reward, t: max(reward, -0.1), False, 0),
        (lambda reward, t: 1.0, True, 0),
    ],
    ids=["rare", "all or nothing", "rare and graded", "dense", "dense with a floor", "for staying alive"],
)
def test_the_critics_are_averaged_only_if_the_rewards_are_sparse(pay, terminates, share):
    env = Aiming(pay=pay, terminates=False)
    env = EndsAtTheLimit(env) if terminates else env
    model = trained(env, 220)
    model.policy.save("policy")
    for policy in (model.policy, type(model.policy).load("policy")):
        assert policy.critic.mean_share == policy.critic_target.mean_share == share
