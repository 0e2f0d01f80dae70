import copy

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sb3_aisac.aisac import update
from tests.helpers import SCALAR, CountingEnv, OnStep, counting_envs, real_rows, small, take_collected


@given(st.integers(1, 3), st.sampled_from([12, 400]), st.sampled_from(["active", "target"]), st.booleans())
def test_each_stored_density_belongs_to_its_own_row(n_envs, buffer_size, behavior, discrete):
    env = counting_envs(n_envs, action_space=spaces.Discrete(3, start=-1) if discrete else None)
    model = small(env, buffer_size=buffer_size, behavior=behavior, learning_starts=6, learning_rate=0.03)
    policies = []

    def keep_the_acting_policy(model):
        with model._engine.learner.average.ahead():
            policies.append(copy.deepcopy(model.policy))

    model.learn(14 * n_envs, OnStep(keep_the_acting_policy))
    buffer = model.replay_buffer
    for step in range(14 - buffer.size(), 14):
        row, policy = step % buffer.buffer_size, policies[step]
        observations, raw_actions = th.tensor(buffer.observations[row]), th.tensor(buffer.raw_actions[row])
        raw_actions = raw_actions[:, 0].long() if discrete else raw_actions
        with th.no_grad():
            log_pi = policy.get_target_distribution(observations).log_prob(raw_actions).numpy()
            log_b = policy.get_behavior_distribution(observations).log_prob(raw_actions).numpy()
        assert log_pi.shape == log_b.shape == (n_envs,)
        if step * n_envs < 6:
            log_b = np.full(n_envs, -np.log(3)) if discrete else stats.logistic(scale=0.5).logpdf(raw_actions).sum(1)
        elif behavior == "target":
            assert (buffer.importance_ratios[row] == 1).all()
        np.testing.assert_allclose(buffer.behavior_log_probs[row], log_b, atol=1e-4)
        np.testing.assert_allclose(buffer.importance_ratios[row], np.exp(log_pi - log_b), rtol=1e-3)
        received = [each.actions[step] for each in env.envs]
        np.testing.assert_allclose(received, raw_actions - 1 if discrete else 2 * raw_actions.tanh(), atol=1e-6)


def test_warm_up_actions_are_uniform():
    model = small(counting_envs(20), learning_starts=2000, buffer_size=2000).learn(2000)
    assert stats.kstest(model.replay_buffer.actions.ravel(), stats.uniform(-1, 2).cdf).pvalue > 0.01


def with_a_head_twice_as_wide(mean, n_envs=1, **kwargs):
    """The target's standard deviation is 0.3."""
    env = counting_envs(n_envs, action_space=spaces.Box(-1, 1, (1,)))
    model = small(env, learning_starts=0, gradient_steps=0, **kwargs)
    for layer, value in ((model.actor.mu, mean), (model.actor.log_std, np.log(0.3))):
        layer.weight.data.zero_()
        layer.bias.data.fill_(value)
    model.policy.behavior_head.bias.data[1] = np.arctanh(np.log(2) / 1.5)
    return model


@pytest.mark.parametrize(
    ("arguments", "heads_share"),
    [({}, 0.225), ({"n_action_samples": 0}, 0.9), ({"acting_share": 0}, 0), ({"acting_share": 0.5, "defensive_coef": 0}, 0.5)],
)
def test_the_env_gets_the_acting_share_of_the_head_and_replayed_draws_get_all_of_it(arguments, heads_share):
    model = with_a_head_twice_as_wide(0.0, 50, buffer_size=5000, **arguments)
    buffer, target, head = model.learn(5000).replay_buffer, stats.norm(0, 0.3), stats.norm(0, 0.6)

    def check(raw_actions, ratios, share):
        assert stats.kstest(raw_actions, lambda u: (1 - share) * target.cdf(u) + share * head.cdf(u)).pvalue > 0.01
        np.testing.assert_allclose(1 / ratios, 1 - share + share * head.pdf(raw_actions) / target.pdf(raw_actions), rtol=1e-3)

    check(buffer.raw_actions.ravel(), buffer.importance_ratios.ravel(), heads_share)
    draws = model.policy.states(th.ones(1, 3)).cover(5000, th.randn)
    check(draws.raw_actions.numpy().ravel(), draws.ratios.numpy().ravel(), 1 - model.defensive_coef)


def test_ratios_stay_exact_where_tanh_saturates():
    buffer = with_a_head_twice_as_wide(12.0, acting_share=1).learn(50).replay_buffer
    raw_actions = buffer.raw_actions[:50, 0, 0]
    target, head = stats.norm(12, 0.3).pdf(raw_actions), stats.norm(12, 0.6).pdf(raw_actions)
    assert (buffer.actions[:50] == 1).all() and raw_actions.std() > 0.4
    np.testing.assert_allclose(buffer.importance_ratios[:50, 0], target / (0.1 * target + 0.9 * head), rtol=1e-4)


@pytest.fixture
def seen_by_the_actor(monkeypatch):
    seen, actor_gradient = [], update.actor_gradient

    def spy(samples, collected, n_action_samples):
        seen.append(collected)
        return actor_gradient(samples, collected, n_action_samples)

    monkeypatch.setattr(update, "actor_gradient", spy)
    return seen


@pytest.mark.parametrize(("train_freq", "gradient_steps", "n_updates"), [(1, 1, 5), (6, 7, 4), (2, 6, 12)])
def test_the_actor_sees_each_collected_action_once_and_in_order(seen_by_the_actor, train_freq, gradient_steps, n_updates):
    model = small(counting_envs(2), learning_starts=12, train_freq=train_freq, gradient_steps=gradient_steps).learn(36)
    assert len(seen_by_the_actor) == n_updates
    seen = th.cat([real_rows(part, part.draws.raw_actions) for part in seen_by_the_actor if part is not None])
    assert sum(part.weights.sum() for part in seen_by_the_actor if part is not None) == len(seen)
    np.testing.assert_array_equal(seen, model.replay_buffer.raw_actions[6:18].reshape(-1, 2))


@pytest.mark.parametrize("decay", [0.0, 0.5, 1.0])
def test_the_state_ratio_follows_each_episode_across_updates(seen_by_the_actor, decay):
    model = small(counting_envs(2), learning_starts=0, state_ratio_decay=decay, learning_rate=0.05).learn(42)
    buffer, expected = model.replay_buffer, np.ones((21, 2))
    for row in range(1, 21):
        trace = 1 - decay + decay * buffer.importance_ratios[row - 1] * expected[row - 1]
        expected[row] = np.where(buffer.observations[row, :, 2] == 0, 1, trace)
    assert (expected.std() > 0.01) == (decay > 0)
    np.testing.assert_allclose(
        th.cat([real_rows(part, part.weights) for part in seen_by_the_actor]), expected.ravel(), rtol=1e-4
    )


@pytest.mark.parametrize("terminates", [True, False])
@pytest.mark.parametrize(("advantage", "n_terms", "decay"), [("td", 1, 1), ("n_step", 2, 1), ("mc", 9, 1), ("gae", 9, 0.5)])
def test_multi_step_advantages_of_a_real_rollout(advantage, n_terms, decay, terminates):
    model = small(
        counting_envs(2, terminates=terminates),
        **{"advantage": advantage, "n_steps": 2, "gae_lambda": 0.5, "gamma": 0.9, "ent_coef": 0},
        **{"learning_starts": 0, "gradient_steps": 0, "policy_kwargs": SCALAR},
    )
    model.policy.behavior_head.bias.data.fill_(0.3)
    buffer = model.learn(16).replay_buffer
    # From here on Q is 10 everywhere.
    model.critic.head.weight.data.zero_()
    model.critic.head.bias.data.fill_(10)
    advantages = take_collected(model).advantages.view(8, 2)
    for start, env in np.ndindex(8, 2):
        expected, weight = 0, 1
        for row in range(start, min(start + n_terms, 8)):
            weight *= 1 if row == start else 0.9 * decay * buffer.importance_ratios[row, env]
            ends = row == 4 + env
            expected += weight * (buffer.rewards[row, env] + (0 if ends and terminates else 9) - 10)
            if ends:
                break
        assert advantages[start, env].item() == pytest.approx(expected, abs=1e-4)


def test_the_latest_critic_sees_only_the_latest_iteration(monkeypatch):
    model, steps = small(CountingEnv(length=99), critic_data="latest", train_freq=3, learning_starts=3, batch_size=64), []
    loss = model.critic.loss

    def spy(observations, *rest):
        steps.append(observations[:, 2].unique().tolist())
        return loss(observations, *rest)

    monkeypatch.setattr(model.critic, "loss", spy)
    model.learn(12)
    assert steps == [[3, 4, 5], [6, 7, 8], [9, 10, 11]]
