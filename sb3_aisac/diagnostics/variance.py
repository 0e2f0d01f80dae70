"""The variance of the actor's gradient under each estimator, at fixed states."""

import copy
import math
from typing import Any, NamedTuple

import torch as th

from sb3_aisac.actions.base import States
from sb3_aisac.actions.box import GaussianStates
from sb3_aisac.actions.discrete import CategoricalStates
from sb3_aisac.active.base import ActiveAlgorithm
from sb3_aisac.aisac.aisac import AISAC
from sb3_aisac.behavior.rule import BehaviorRule
from sb3_aisac.behavior.samples import BehaviorSamples, sample_behavior
from sb3_aisac.diagnostics.inspection import behavior_owner, inspecting
from sb3_aisac.guards.arguments import check_values, integer
from sb3_aisac.guards.randomness import RandomStream
from sb3_aisac.replay.sampling import Sampler


class Estimate(NamedTuple):
    mean: float
    standard_error: float

    def __str__(self) -> str:
        return f"{self.mean:.3g} +- {self.standard_error:.2g}"


class GradientVariance(NamedTuple):
    """The total variance of a one-draw gradient in the actor's parameters, averaged over states."""

    raw_q: Estimate
    baseline: Estimate
    active: Estimate
    reparameterized: Estimate | None  # None for discrete actions
    reduction: Estimate  # baseline / active: above 1, active sampling helps

    def __str__(self) -> str:
        return "\n".join(f"{name:<16}{value}" for name, value in self._asdict().items() if value is not None)


def _gram_matrices(states: States) -> th.Tensor:
    """``J J^T`` at each state, which gives a gradient's norm in parameter space from its form in output space."""
    n_states, n_outputs = states.outputs.shape
    basis = th.eye(n_outputs, device=states.outputs.device)
    return th.stack([states.kernel(vector.expand(n_states, -1)) for vector in basis], dim=-1).double()


def _variance(gradients: th.Tensor, shares: th.Tensor, gram: th.Tensor) -> th.Tensor:
    """Per state, the variance of samples that have these shares of the distribution they came from."""
    gradients, shares = gradients.double(), shares.double()
    deviations = gradients - th.einsum("kn,kno->no", shares, gradients)
    return th.einsum("kn,kno,nop,knp->n", shares, deviations, gram, deviations)


def _score_function_variance(samples: BehaviorSamples, gram: th.Tensor) -> th.Tensor:
    states, draws, advantages = samples
    if not isinstance(states, CategoricalStates):
        ratios, shares = draws.ratios, th.full_like(draws.ratios, 1 / len(draws.ratios))
    else:
        # An action that b never takes has no part in the estimator.
        shares = (states.target_shares(draws) / draws.ratios).nan_to_num(0.0)
        ratios = th.where(shares > 0, draws.ratios, 0.0)
    return _variance(states.scores(draws.raw_actions) * (ratios * advantages).unsqueeze(-1), shares, gram)


def _reparameterized_variance(states: GaussianStates, raw_actions: th.Tensor, gram: th.Tensor) -> th.Tensor:
    _, slopes = states.value_and_slope(raw_actions)
    gradients = th.cat([slopes, slopes * (raw_actions - states.mean) + states.ent_coef], dim=-1)
    return _variance(gradients, th.full_like(slopes[..., 0], 1 / len(slopes)), gram)


def _mean(per_state: th.Tensor) -> Estimate:
    return Estimate(float(per_state.mean()), float(per_state.std()) / math.sqrt(len(per_state)))


def _ratio_of_means(numerators: th.Tensor, denominators: th.Tensor) -> Estimate:
    """The error comes from the delta method, with the two paired by state."""
    if th.equal(numerators, denominators):
        # Both may be zero, where the critic is flat.
        return Estimate(1.0, 0.0)
    ratio = numerators.mean() / denominators.mean()
    return Estimate(float(ratio), _mean((numerators - ratio * denominators) / denominators.mean()).standard_error)


def gradient_variance(
    model: AISAC | ActiveAlgorithm, observations: Any = None, n_states: int = 256, n_draws: int = 256, seed: int = 0
) -> GradientVariance:
    """
    Measure how noisy the actor's gradient is under raw Q, a baseline, active sampling and reparameterisation.

    :param observations: a batch of observations, as ``predict`` takes them. By default they come from replay.
    :param n_states: how many states to take from replay
    :param n_draws: actions drawn per state and estimator. Discrete actions are summed exactly.
    :param seed: for the states and the draws
    """
    owner = behavior_owner(model)
    check_values({"n_states": n_states, "n_draws": n_draws}, {"n_states": integer(2), "n_draws": integer(2)})
    with inspecting(model, seed) as noise:
        if observations is not None:
            observations, _ = model.policy.obs_to_tensor(observations)
        elif model.replay_buffer is not None and model.replay_buffer.size() > 0:
            n_choices = sum(model.policy.actions.sizes) if isinstance(model, AISAC) else 0
            sampler = Sampler(model.replay_buffer, model.get_vec_normalize_env(), n_choices, on_device=False)
            observations = sampler.batch(1, n_states, model.gamma, RandomStream(seed)).observations
        else:
            raise ValueError("The replay buffer is empty: pass observations, or call load_replay_buffer first.")
        states = owner.states(observations)
        if len(states.outputs) < 2:
            raise ValueError("observations must be a batch of at least 2, to give an error bar.")
        gram = _gram_matrices(states)

        rule, passive_states, raw_states = states.rule, copy.copy(states), copy.copy(states)
        passive_states.rule, raw_states.rule = rule._replace(active=False, raw_q=False), BehaviorRule(raw_q=True)
        on_policy = sample_behavior(passive_states, n_draws, noise)
        values = raw_states.advantages(on_policy.draws.raw_actions, on_policy.draws.log_probs)
        raw_q = _score_function_variance(on_policy._replace(advantages=values), gram)
        baseline = _score_function_variance(on_policy, gram)
        # A model that trains on raw Q samples actively for raw Q, so that is its on-policy counterpart.
        active = passive = raw_q if rule.raw_q else baseline
        if rule.active:
            active = _score_function_variance(sample_behavior(states, n_draws, noise), gram)
        reparameterized = None
        if isinstance(states, GaussianStates):
            reparameterized = _mean(_reparameterized_variance(states, on_policy.draws.raw_actions, gram))
    return GradientVariance(_mean(raw_q), _mean(baseline), _mean(active), reparameterized, _ratio_of_means(passive, active))
