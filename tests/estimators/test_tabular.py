"""The product's own actor loss and behavior policy, on problems small enough to enumerate."""

import itertools

import pytest
import torch as th
from hypothesis import given
from hypothesis import strategies as st

from sb3_aisac.aisac.update import actor_gradient
from sb3_aisac.behavior.rule import BehaviorRule
from sb3_aisac.behavior.samples import sample_behavior
from sb3_aisac.estimators.importance import next_state_ratio
from tests.helpers import categorical_states, collected_actions

OBJECTIVES = st.sampled_from(["parameter", "output", "norm"])
SEEDS = st.integers(0, 999)


def one_sample_gradient(logits, q_values, rule, state, action, state_ratio=1.0):
    """The gradient that the actor takes from one collected action, and that action's probability under b."""
    states = categorical_states(logits[[state]], q_values[[state]], rule=rule)
    actions, gradient = th.tensor([action]), th.zeros_like(logits)
    log_b = states.behavior().log_prob(actions).detach()
    collected = collected_actions(actions, log_b, state_ratio)
    gradient[state] = actor_gradient(sample_behavior(states, 1, th.randn, collected.draws), collected, n_action_samples=0)[0][
        0
    ]
    return gradient, log_b.exp().item()


@pytest.mark.parametrize(
    ("rule", "variance"),
    [
        (BehaviorRule(active=False, raw_q=True), 0.0625),
        (BehaviorRule(active=False), 0.0),
        (BehaviorRule(defensive_coef=0.0, objective="parameter", raw_q=True), 0.0),
    ],
    ids=["reinforce", "baseline", "paper"],
)
def test_the_lessons_bandit(rule, variance):
    # The sigmoid's theta is the first logit.
    outcomes = [one_sample_gradient(th.zeros(1, 2), th.tensor([[1.0, 0.0]]), rule, 0, action) for action in range(2)]
    outcomes = [(gradient[0, 0].item(), probability) for gradient, probability in outcomes if probability > 1e-6]
    assert sum(p * g for g, p in outcomes) == pytest.approx(0.25, abs=1e-6)
    assert sum(p * (g - 0.25) ** 2 for g, p in outcomes) == pytest.approx(variance, abs=1e-6)


class RandomMDP:
    """Three states and actions, for three steps from state 0, with mostly negative rewards."""

    horizon = 3

    def __init__(self, seed):
        th.manual_seed(seed)
        self.logits = th.randn(3, 3, dtype=th.float64, requires_grad=True)
        self.transitions = th.randn(3, 3, 3, dtype=th.float64).softmax(-1)
        rewards, value, self.q_values = th.randn(3, 3, dtype=th.float64) - 1, th.zeros(3, dtype=th.float64), []
        for _ in range(self.horizon):
            q_values = rewards + self.transitions @ value
            value = (self.logits.softmax(-1) * q_values).sum(-1)
            self.q_values.insert(0, q_values.detach())
        (self.gradient,) = th.autograd.grad(value[0], self.logits)

    def expected_estimate(self, rule, decay):
        """The mean, over every trajectory of b, of the summed one-sample gradients."""
        target, total, paths = self.logits.detach().softmax(-1), 0, [(0, 1.0, 1.0)]
        for q_values in self.q_values:
            cells = itertools.product(range(3), repeat=2)
            steps = {cell: one_sample_gradient(self.logits, q_values, rule, *cell, 1.0) for cell in cells}
            longer = []
            for (state, chance, state_ratio), action in itertools.product(paths, range(3)):
                gradient, b = steps[state, action]
                total += chance * b * state_ratio * gradient
                trace = next_state_ratio(state_ratio, target[state, action] / b, decay)
                longer += [(to, chance * b * p, trace) for to, p in enumerate(self.transitions[state, action])]
            paths = longer
        return total


@given(SEEDS, OBJECTIVES, st.booleans())
def test_the_closed_form_is_the_papers_formula_and_a_distribution_for_negative_q(seed, objective, raw_q):
    mdp = RandomMDP(seed)
    logits, q_values = mdp.logits.detach(), mdp.q_values[0] - 5
    assert (q_values < 0).all()
    probs = categorical_states(logits, q_values, rule=BehaviorRule(True, 0.0, objective, raw_q)).behavior().probs
    for state in range(3):
        target, jacobian = logits[state].softmax(0), th.autograd.functional.jacobian(lambda x: x.softmax(0), logits[state])
        signal = q_values[state] - (0 if raw_q else target @ q_values[state])
        size = jacobian.norm(dim=1) if objective == "norm" else jacobian @ (q_values[state] @ jacobian)
        th.testing.assert_close(probs[state], (size * signal).abs() / (size * signal).abs().sum())


@pytest.mark.parametrize("objective", ["parameter", "output", "norm"])
def test_a_flat_critic_leaves_the_target(objective):
    logits = th.randn(2, 3)
    behavior = categorical_states(logits, th.zeros(2, 3), rule=BehaviorRule(objective=objective)).behavior()
    th.testing.assert_close(behavior.probs, logits.softmax(-1))


@given(SEEDS, OBJECTIVES, st.booleans())
def test_the_full_state_ratio_recovers_the_on_policy_gradient(seed, objective, raw_q):
    mdp = RandomMDP(seed)
    th.testing.assert_close(mdp.expected_estimate(BehaviorRule(True, 0.1, objective, raw_q), decay=1.0), mdp.gradient)


def test_ignoring_the_state_ratio_is_biased():
    mdp = RandomMDP(0)
    assert (mdp.expected_estimate(BehaviorRule(), decay=0.0) - mdp.gradient).abs().max() > 0.01


def test_the_mixture_removes_the_bias_of_an_action_that_the_rule_never_takes():
    # The middle action's score is orthogonal to the expected gradient, but its raw Q is not zero.
    logits, q_values = th.zeros(1, 3, dtype=th.float64), th.tensor([[1.0, 2.0, 3.0]], dtype=th.float64)

    def mean_gradient(defensive_coef):
        rule = BehaviorRule(True, defensive_coef, "output", raw_q=True)
        outcomes = [one_sample_gradient(logits, q_values, rule, 0, action) for action in range(3)]
        return sum(probability * gradient[0] for gradient, probability in outcomes if probability > 1e-12).tolist()

    assert mean_gradient(0.1) == pytest.approx([-1 / 3, 0, 1 / 3])
    assert mean_gradient(0.0) == pytest.approx([-1 / 9, -4 / 9, 5 / 9])


@given(SEEDS)
def test_replayed_states_get_the_exact_gradient_of_the_soft_value(seed):
    mdp = RandomMDP(seed)
    samples = sample_behavior(categorical_states(mdp.logits, mdp.q_values[0], 0.3), 4, th.randn)
    gradient, _ = actor_gradient(samples, None, 4)
    soft_value = (mdp.logits.softmax(-1) * (mdp.q_values[0] - 0.3 * mdp.logits.log_softmax(-1))).sum(-1).mean()
    th.testing.assert_close(gradient, th.autograd.grad(soft_value, mdp.logits)[0])


@pytest.mark.parametrize("uniform", [True, False])
def test_discrete_draws_follow_the_density_that_they_report(uniform):
    states = categorical_states(
        th.tensor([[1.0, 0.0, -1.0]]).expand(100_000, -1), th.tensor([[0.0, 1.0, 5.0]]).expand(100_000, -1)
    )
    draws = states.draw_uniformly(th.randn) if uniform else states.draw(th.randn)
    chances = th.full((3,), 1 / 3) if uniform else states.behavior().probs[0]
    th.testing.assert_close(draws.raw_actions[0].bincount() / 100_000, chances, atol=0.005, rtol=0)
    th.testing.assert_close(draws.behavior_log_probs.exp(), chances[draws.raw_actions])
