"""
The exact mean and variance of a one-sample policy gradient on a two-armed bandit.

The first arm pays 1 and the second 0. The policy takes the first with probability sigmoid(theta), at theta = 0.
"""

import torch as th

from sb3_aisac.estimators.discrete import closed_form_behavior, score_products, weighted_scores
from sb3_aisac.estimators.importance import importance_ratio
from sb3_aisac.estimators.objectives import ideal_ratios


def log_probs(theta: th.Tensor) -> th.Tensor:
    """Shaped (action, state), with one state."""
    return th.stack([theta, th.zeros(())]).log_softmax(0).unsqueeze(1)


def moments(behavior: th.Tensor, advantages: th.Tensor) -> tuple[float, float]:
    theta = th.zeros(())
    ratios = th.where(behavior > 0, importance_ratio(log_probs(theta), behavior.log()), 0.0)
    gradients = th.func.jacrev(lambda value: ratios * advantages * log_probs(value))(theta)
    mean = (behavior * gradients).sum()
    return float(mean), float((behavior * (gradients - mean).square()).sum())


q_values = th.tensor([[1.0], [0.0]])
target = log_probs(th.zeros(())).exp()
expected_gradient = weighted_scores(target, target * q_values)
ideal = ideal_ratios(score_products(target, expected_gradient), q_values)

print(f"{'Estimator':<28}{'Mean':<8}Variance")
for name, (mean, variance) in {
    "REINFORCE": moments(target, q_values),
    "With the baseline": moments(target, q_values - (target * q_values).sum()),
    "The paper's rule, raw Q": moments(closed_form_behavior(target, ideal, defensive_coef=0.0), q_values),
}.items():
    print(f"{name:<28}{mean:<8.4f}{variance:.4f}")
