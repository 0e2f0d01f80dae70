import math

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from scipy import integrate, stats

from sb3_aisac import AISAC
from sb3_aisac.aisac.update import actor_gradient, entropy
from sb3_aisac.behavior.head import BehaviorHead
from sb3_aisac.behavior.metrics import WeightedSamples, behavior_metrics
from sb3_aisac.behavior.rule import BehaviorRule
from sb3_aisac.behavior.samples import behavior_loss, sample_behavior
from sb3_aisac.diagnostics.inspection import behavior_owner
from tests.helpers import ALGORITHMS, CountingEnv, collected_actions, gaussian_states, small

SLOPE = th.tensor([2.0, -1.0])
MEAN, STD = th.tensor([0.3, -0.5]), th.tensor([0.4, 0.8])


def head_with(shift, stretch, scales):
    head = BehaviorHead(1, len(scales))
    head.bias.data = (th.tensor([shift, math.log(stretch), *map(math.log, scales)]) / 1.5).atanh()
    return head


def outputs():
    return th.cat([MEAN, STD.log()]).requires_grad_()


def quadratic_q(u):
    return 50 + (SLOPE * u - u**2).sum(-1)


@pytest.mark.parametrize("source", ["replayed", "collected"])
@pytest.mark.parametrize("active", [True, False])
@pytest.mark.parametrize("tangent", [True, False])
def test_the_gradient_is_unbiased_for_a_quadratic_q(source, active, tangent):
    parameters, rule, head = outputs(), BehaviorRule(active, tangent=tangent), head_with(0.5, 1.8, [1.3, 1.1])
    states, collected = gaussian_states(parameters.expand(100_000, -1), quadratic_q, 0.0, rule, head), None
    if source == "collected":
        # Another, older policy drew these, and only its stored density can correct for that.
        older = gaussian_states((parameters.detach() + 0.2).expand(100_000, -1), quadratic_q, 0.0, rule, head)
        collected = collected_actions(*(value[0] for value in older.draw(th.randn)[:2]))
    samples = sample_behavior(states, 4, th.randn, collected and collected.draws)
    gradient = actor_gradient(samples, collected, 0 if collected else 4)[0].sum(0)
    # E[Q] = 50 + slope . mean - |mean|^2 - |std|^2
    th.testing.assert_close(gradient, th.cat([SLOPE - 2 * MEAN, -2 * STD**2]), atol=0.03, rtol=0)


def test_the_tangent_gives_a_linear_qs_gradient_exactly_with_each_state_at_its_weight():
    states = gaussian_states(outputs().expand(3, -1), lambda u: (SLOPE * u).sum(-1), rule=BehaviorRule(False, tangent=True))
    collected = collected_actions(th.randn(1, 2), th.zeros(1), state_ratio=0.5)
    gradient = actor_gradient(sample_behavior(states, 4, th.randn, collected.draws), collected, 4)[0]
    th.testing.assert_close(gradient, th.outer(th.tensor([4, 4, 0.5]) / 9, th.cat([SLOPE, th.zeros(2)])))


def test_a_multi_step_advantage_gets_no_tangent_added():
    states = gaussian_states(outputs()[None], quadratic_q, rule=BehaviorRule(False, tangent=True))
    collected = collected_actions(th.randn(1, 2), th.zeros(1))._replace(advantages=th.zeros(1))
    assert not actor_gradient(sample_behavior(states, 4, th.randn, collected.draws), collected, 4)[0].any()


def test_algorithm_1_has_no_tangent_whether_it_is_built_or_loaded():
    small().save("model")
    models = small(), small(n_action_samples=0), AISAC.load("model", n_action_samples=0)
    assert [model.policy.behavior_rule.tangent for model in models] == [True, False, False]


def test_a_policy_at_the_soft_optimum_gets_no_noise():
    # Q = log pi of the bounded action, up to a constant, so every draw has the same soft value.
    def q_function(u):
        return (-0.5 * ((u - MEAN) / STD) ** 2 + 2 * u.cosh().log()).sum(-1)

    states = gaussian_states(outputs().expand(50, -1), q_function, 1.0, BehaviorRule(False, tangent=True))
    assert actor_gradient(sample_behavior(states, 4, th.randn), None, 4)[0].abs().max() < 1e-5


def test_the_entropy_and_its_gradient_match_quadrature():
    parameters = outputs()
    states = gaussian_states(
        parameters.expand(100_000, -1), lambda u: 0 * u.sum(-1), 1.0, head=head_with(0.3, 1.5, [1.0, 1.0])
    )
    samples = sample_behavior(states, 4, th.randn)
    nodes, node_weights = (th.tensor(values).float()[:, None] for values in np.polynomial.hermite_e.hermegauss(40))
    log_jacobian = -2 * (parameters[:2] + parameters[2:].exp() * nodes).cosh().log()
    exact = parameters[2:].sum() + math.log(2 * math.pi * math.e) + (node_weights * log_jacobian).sum() / node_weights.sum()
    assert entropy(samples, 100_000).item() == pytest.approx(exact.item(), abs=0.01)
    estimate = actor_gradient(samples, None, 4)[0].sum(0)
    th.testing.assert_close(estimate, th.autograd.grad(exact, parameters)[0], atol=0.02, rtol=0)


@pytest.mark.parametrize(("std", "stretch", "falls"), [(0.15, 1, False), (0.15, 3, False), (0.9, 4.4, True)])
def test_the_temperature_follows_the_target_policy_however_wide_the_head_is(std, stretch, falls):
    # The entropies of pi and b are -0.5 and -0.5, then -0.5 and 0.4, then 0.7 and -1.6.
    env = CountingEnv(action_space=spaces.Box(-1, 1, (1,)))
    model = small(env, ent_coef="auto_1", target_entropy=0, batch_size=256, actor_learning_rate=0, behavior_learning_rate=0)
    for layer, value in ((model.actor.mu, 0), (model.actor.log_std, math.log(std))):
        layer.weight.data.zero_()
        layer.bias.data.fill_(value)
    model.policy.behavior_head.bias.data = head_with(0, stretch, [1]).bias.data
    assert (model.learn(20).ent_coef_tensor < 1) == falls


def fit(states, rule, n_draws):
    states.rule, states.head = rule, BehaviorHead(1, states.mean.shape[1])
    optimizer = th.optim.Adam(states.head.parameters())
    for rate in np.linspace(0.03, 0, 300):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        behavior_loss(sample_behavior(states, n_draws, th.randn)).backward()
        optimizer.step()
    states.rule = rule._replace(defensive_coef=0.0)
    return states.behavior()


def test_the_fit_finds_variance_three_along_the_slope_of_a_linear_q():
    # With equal stds b* is pi * (w . z)^2, whose covariance in z is I + 2 w w^T.
    states = gaussian_states(th.tensor([0.3, -0.5, -1.0, -1.0]).expand(8, -1), lambda u: (SLOPE * u).sum(-1))
    z = ((fit(states, BehaviorRule(objective="output"), 256).sample((20_000,)) - states.mean) / states.std).flatten(0, 1)
    w = SLOPE / SLOPE.norm()
    th.testing.assert_close(z.mean(0), th.zeros(2), atol=0.05, rtol=0)
    th.testing.assert_close(z.T.cov(), th.eye(2) + 2 * w.outer(w), atol=0.1, rtol=0)


def test_the_isotropic_fit_spreads_the_same_variance_over_every_direction():
    states = gaussian_states(th.tensor([0.3, -0.5, -1.0, -1.0]).expand(8, -1), lambda u: (SLOPE * u).sum(-1))
    behavior = fit(states, BehaviorRule(objective="output", isotropic=True), 256)
    z = ((behavior.sample((20_000,)) - states.mean) / states.std).flatten(0, 1)
    # I + 2 w w^T has trace 4.
    th.testing.assert_close(z.T.cov(), 2 * th.eye(2), atol=0.1, rtol=0)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_isotropic_model_learns_one_width_and_no_direction(algorithm):
    model = small(algorithm=algorithm, behavior="isotropic").learn(30)
    owner = behavior_owner(model)
    head = owner.states(th.ones(1, 3)).behavior().head
    assert head.shift.abs().max() == head.log_stretch.abs().max() == 0
    assert head.log_scale[0, 0] == head.log_scale[0, 1] != 0


@pytest.mark.parametrize("tangent", [False, True])
def test_the_norm_rule_finds_its_own_optimum(tangent):
    # The tangent leaves the square alone to be sampled.
    states = gaussian_states(th.zeros(8, 2), lambda u: (u - tangent * u**2).sum(-1))

    def moment(power):
        return integrate.quad(lambda z: z**power * stats.norm.pdf(z) * math.hypot(z, z * z - 1) * z ** (1 + tangent), 0, 12)[0]

    variance = fit(states, BehaviorRule(objective="norm", tangent=tangent), 256).sample((20_000,)).var().item()
    assert variance == pytest.approx(moment(2) / moment(0), rel=0.04)


def test_the_head_starts_as_the_target_and_falls_back_to_it_on_a_flat_critic():
    points = th.randn(5, 1, 2)
    for head, q_function in ((BehaviorHead(1, 2), quadratic_q), (head_with(1, 2, [2, 2]), lambda u: 0 * u.sum(-1))):
        states = gaussian_states(outputs()[None], q_function, head=head)
        th.testing.assert_close(states.behavior().log_prob(points), states.log_prob(points))


def test_the_fit_stays_finite_for_the_widest_head_and_a_far_stored_action():
    states = gaussian_states(
        th.tensor([0.0, -20.0]).expand(1000, -1), lambda u: u.sum(-1), 1.0, head=head_with(1.4, 4.4, [4.4])
    )
    samples = sample_behavior(states, 4, th.randn, collected_actions(th.full((1, 1), 50.0), th.zeros(1)).draws)
    assert (samples.draws.ratios == 0).all(0).any() and behavior_loss(samples).isfinite()


def test_the_metrics_of_a_known_stretch():
    states = gaussian_states(
        th.zeros(1000, 2), lambda u: u.sum(-1), 0.0, BehaviorRule(True, 0.0), head_with(0, math.sqrt(3), [1])
    )
    samples = sample_behavior(states, 400, th.randn)
    metrics = behavior_metrics(WeightedSamples.of(samples))
    # pi^2 / b is 3 / sqrt(5) times N(0, 0.6), and |score * A|^2 is z^6 - z^4 + z^2.
    mass = 3 / math.sqrt(5)
    assert metrics["ratio_mean"] == pytest.approx(1, abs=0.01)
    assert metrics["ratio_max"] == pytest.approx(math.sqrt(3), abs=0.01)
    assert metrics["effective_sample_size"] == pytest.approx(1 / mass, abs=0.01)
    assert metrics["behavior_kl"] == pytest.approx(1 - math.log(3) / 2, abs=0.01)
    assert metrics["variance_reduction"] == pytest.approx(13 / (mass * (15 * 0.6**3 - 3 * 0.6**2 + 0.6)), rel=0.02)


@pytest.mark.parametrize("action_space", [spaces.Box(-1, 1, (2,)), spaces.Discrete(3)], ids=["box", "discrete"])
def test_the_parameter_space_rule_matches_a_brute_force_jacobian(action_space):
    policy = small(CountingEnv(action_space=action_space), behavior_objective="parameter").learn(20).policy
    observations = 3 * th.rand(4, 3)
    states = policy.states(observations)
    raw_actions = states.target().sample((3,))
    advantages = th.randn(3, 4)
    rule = states.ideal_ratios(raw_actions, advantages)

    def in_parameters(value):
        return th.cat(
            [part.flatten() for part in th.autograd.grad(value, policy.actor.trained_parameters(), retain_graph=True)]
        )

    target = policy.get_target_distribution(observations)
    if isinstance(action_space, spaces.Box):
        values = policy.critic.stacked(observations, target.mean.tanh()).amin(0)[:, 0]
        values = values + policy.ent_coef * (1 - target.mean.tanh() ** 2).log().sum(-1)
    else:
        q_values = th.cat([policy.critic.stacked(observations, th.full((4, 1), a)).mean(0) for a in range(3)], dim=1)
        values = (target.probs * q_values).sum(-1) + policy.ent_coef * target.entropy()
    log_probs = target.log_prob(raw_actions)
    expected = [[in_parameters(log_probs[k, s]) @ in_parameters(values[s]) for s in range(4)] for k in range(3)]
    th.testing.assert_close(rule, (th.tensor(expected) * advantages).abs(), rtol=1e-3, atol=1e-4)


def test_the_heads_loss_reaches_only_the_head():
    policy = small().learn(20).policy
    policy.zero_grad()
    behavior_loss(sample_behavior(policy.states(th.rand(5, 3)), 4, th.randn)).backward()
    assert {name.split(".")[0] for name, value in policy.named_parameters() if value.grad is not None} == {"behavior_head"}


def test_the_behavior_distribution_works_in_inference_mode():
    policy, observations, raw_actions = small().learn(20).policy, th.rand(3, 3), th.randn(3, 2)
    expected = policy.get_behavior_distribution(observations).log_prob(raw_actions)
    with th.inference_mode():
        assert th.equal(policy.get_behavior_distribution(observations.clone()).log_prob(raw_actions), expected)
