"""Section 3 for a softmax policy. Actions lie on the first axis and states on the second."""

import torch as th

from sb3_aisac.estimators.objectives import normalize_per_state


def softmax_scores(probs: th.Tensor) -> th.Tensor:
    """The gradient of log pi(a) in the logits, ``onehot(a) - pi``, shaped (action, state, logit)."""
    return th.eye(len(probs), dtype=probs.dtype, device=probs.device).unsqueeze(1) - probs.T


def expected_gradient(probs: th.Tensor, q_values: th.Tensor) -> th.Tensor:
    """The gradient of ``sum_a pi(a) Q(a)`` in the logits, shaped (state, logit)."""
    return (probs * (q_values - (probs * q_values).sum(0))).T


def closed_form_behavior(probs: th.Tensor, ideal_ratios: th.Tensor, defensive_coef: float) -> th.Tensor:
    """
    ``defensive_coef * pi + (1 - defensive_coef) * b*``, which is pi wherever b* has no mass.

    :param ideal_ratios: b* / pi up to a factor per state, from one of the rules in ``objectives``
    """
    ideal = normalize_per_state(probs * ideal_ratios, fallback=probs)
    return defensive_coef * probs + (1 - defensive_coef) * ideal
