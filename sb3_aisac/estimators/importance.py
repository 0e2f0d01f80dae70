"""Importance ratios, and measures of what they gain and cost."""

import numpy as np
import torch as th


def importance_ratio(target_log_prob: th.Tensor, behavior_log_prob: th.Tensor) -> th.Tensor:
    """pi / b, detached: a weight on the gradient and never a part of it."""
    return (target_log_prob.detach() - behavior_log_prob.detach()).exp()


def next_state_ratio[Values: (th.Tensor, np.ndarray)](state_ratio: Values, ratio: Values, decay: float) -> Values:
    """
    One step of the trace that stands in for line 12's ratio of state distributions.

    ``x[t] = (1 - decay) + decay * ratio[t-1] * x[t-1]``, from ``x = 1`` at an episode's start.
    A decay of 1 gives the exact product of ratios, and 0 gives 1.
    """
    return (1 - decay) + decay * ratio * state_ratio


def effective_sample_size(ratios: th.Tensor, target_shares: th.Tensor) -> th.Tensor:
    """
    ``1 / E_pi[pi / b]``, Kish's effective sample size as a share of the samples: 1 when b = pi.

    :param target_shares: the share of pi that each sample stands for. For draws from b, that is their ratios.
    """
    return target_shares.sum() / (target_shares * ratios).sum()


def variance_reduction(ratios: th.Tensor, target_shares: th.Tensor, squared_norms: th.Tensor) -> th.Tensor:
    """
    The gradient's second moment under pi, divided by that of its weighted estimate under b.

    :param squared_norms: ``|score * advantage|^2`` of each sample
    """
    on_policy = target_shares * squared_norms
    weighted = (on_policy * ratios).sum()
    return th.where(weighted > 0, on_policy.sum() / weighted, 1.0)
