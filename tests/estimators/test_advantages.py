import itertools

import pytest
import torch as th
from hypothesis import given
from hypothesis import strategies as st

from sb3_aisac.estimators.advantages import generalized_advantages, n_step_advantages, td_errors

GAMMA = 0.9


def random_rollout(seed, length):
    """One env's steps, with terminations and time limits among them."""
    generator = th.Generator().manual_seed(seed)
    rewards, values, next_values, ratios = th.rand(4, length, generator=generator, dtype=th.float64) * 2
    endings = th.randint(6, (length,), generator=generator)
    terminated, continues = endings == 0, endings > 1
    next_values[:-1] = th.where(continues[:-1], values[1:], next_values[:-1])
    return rewards, values, next_values, ratios, terminated, continues


def slow_advantage(t, n_steps, rewards, values, next_values, ratios, terminated, continues):
    """The per-decision return with control variates (Sutton and Barto, equation 7.13), less V."""

    def value_after(step, remaining):
        if terminated[step]:
            return 0.0
        if remaining == 0 or step + 1 == len(rewards) or not continues[step]:
            return next_values[step]
        ratio = ratios[step + 1]
        return ratio * (rewards[step + 1] + GAMMA * value_after(step + 1, remaining - 1)) + (1 - ratio) * values[step + 1]

    return rewards[t] + GAMMA * value_after(t, n_steps - 1) - values[t]


@given(st.integers(0, 999), st.integers(1, 12), st.integers(1, 5))
def test_every_form_matches_the_slow_returns(seed, length, n_steps):
    rollout = rewards, values, next_values, ratios, terminated, continues = random_rollout(seed, length)
    errors = td_errors(rewards, values, next_values, terminated, GAMMA)

    def slow(n):
        return th.stack([slow_advantage(t, n, *rollout) for t in range(length)])

    th.testing.assert_close(n_step_advantages(errors, ratios, continues, GAMMA, n_steps), slow(n_steps))
    th.testing.assert_close(generalized_advantages(errors, ratios, continues, GAMMA, 0.0), slow(1))
    th.testing.assert_close(generalized_advantages(errors, ratios, continues, GAMMA, 1.0), slow(length))
    blend = sum(0.3 * 0.7 ** (n - 1) * slow(n) for n in range(1, length)) + 0.7 ** (length - 1) * slow(length)
    th.testing.assert_close(generalized_advantages(errors, ratios, continues, GAMMA, 0.7), blend)


def test_on_policy_monte_carlo_is_the_discounted_return_less_the_value():
    rewards, values = th.tensor([1.0, 2.0, 4.0]), th.tensor([5.0, -3.0, 7.0])
    terminated = th.tensor([False, False, True])
    errors = td_errors(rewards, values, th.tensor([-3.0, 7.0, 99.0]), terminated, 0.5)
    assert generalized_advantages(errors, th.ones(3), ~terminated, 0.5, 1.0).tolist() == [3 - 5, 4 + 3, 4 - 7]


def test_the_ratios_make_monte_carlo_unbiased_for_the_target_even_with_a_wrong_critic():
    target, behavior, payoff = th.tensor([0.8, 0.2]), th.tensor([0.3, 0.7]), th.tensor([1.0, -2.0])
    wrong_values, terminated = th.tensor([4.0, -1.0, 9.0, 0.0]), th.tensor([False, False, True])
    expectation = 0.0
    for later in itertools.product(range(2), repeat=2):
        actions = th.tensor([0, *later])
        errors = td_errors(payoff[actions], wrong_values[:3], wrong_values[1:], terminated, GAMMA)
        advantages = generalized_advantages(errors, (target / behavior)[actions], ~terminated, GAMMA, 1.0)
        expectation += behavior[actions[1:]].prod() * advantages[0]
    assert expectation == pytest.approx(1 + (GAMMA + GAMMA**2) * (0.8 - 0.4) - 4, abs=1e-5)
