"""Section 3 for a softmax policy. Actions lie on the first axis and states on the second."""

import torch as th

from sb3_aisac.estimators.objectives import normalize_per_state


def softmax_scores(probs: th.Tensor) -> th.Tensor:
    """The gradient of log pi(a) in the logits, ``onehot(a) - pi``, shaped (action, state, logit)."""
    return th.eye(len(probs), dtype=probs.dtype, device=probs.device).unsqueeze(1) - probs.T


def score_norms(probs: th.Tensor) -> th.Tensor:
    """The length of each action's score, at a cost that is linear in the number of actions."""
    squares = probs.square()
    return ((1 - probs).square() + (squares.sum(0) - squares).clamp_min(0)).sqrt()


def score_products(probs: th.Tensor, direction: th.Tensor) -> th.Tensor:
    """The dot product of each action's score with a direction shaped (state, logit)."""
    return direction.T - (probs * direction.T).sum(0)


def weighted_scores(probs: th.Tensor, weights: th.Tensor) -> th.Tensor:
    """``sum_a weights(a) * score(a)``, shaped (state, logit). Weights of ``pi * Q`` give the expected gradient."""
    return (weights - probs * weights.sum(0)).T


def closed_form_behavior(probs: th.Tensor, ideal_ratios: th.Tensor, defensive_coef: float) -> th.Tensor:
    """
    ``defensive_coef * pi + (1 - defensive_coef) * b*``, which is pi wherever b* has no mass.

    :param ideal_ratios: b* / pi up to a factor per state, from ``objectives``
    """
    ideal = normalize_per_state(probs * ideal_ratios, fallback=probs)
    return defensive_coef * probs + (1 - defensive_coef) * ideal
