"""
Line 7: the ideal behavior policy, ``b* = pi * size(score) * |A| / normaliser``.

A score is the gradient of log pi with respect to the policy's outputs: logits, or mean and log std.
Samples lie on the first axis, states on the second and the policy's outputs on the last.
"""

from collections.abc import Callable

import torch as th

Parameters = dict[str, th.Tensor]
Observations = th.Tensor | dict[str, th.Tensor]
# Multiplies one vector per state by ``J J^T``.
Kernel = Callable[[th.Tensor], th.Tensor]


def ideal_ratios(score_sizes: th.Tensor, advantages: th.Tensor) -> th.Tensor:
    """
    b* / pi, up to a factor per state.

    :param score_sizes: in the paper's rule, each score's dot product with the expected gradient g, or with ``J J^T g``
        from ``kernel_product`` for the dot product in parameter space. In that of Papini et al. (2024), its length.
    """
    return (score_sizes * advantages).abs()


def kernel_product(
    outputs_of: Callable[[Parameters, Observations], th.Tensor],
    parameters: Parameters,
    observations: Observations,
    vectors: th.Tensor,
) -> th.Tensor:
    """
    ``J J^T v`` at each state, where J is the Jacobian of the policy's outputs in its parameters.

    :param outputs_of: maps the parameters and one observation, with no batch axis, to the outputs
    :param vectors: one v per state
    """

    def at_state(observation: Observations, vector: th.Tensor) -> th.Tensor:
        outputs, pull_back = th.func.vjp(lambda values: outputs_of(values, observation), parameters)[:2]
        # The pull-back is linear, so its own pull-back is the Jacobian-vector product.
        # Unlike forward mode, that works for every layer that a features extractor may hold.
        in_parameter_space, push_forward = th.func.vjp(pull_back, vector.to(outputs.dtype))[:2]
        return push_forward(in_parameter_space)[0]

    return th.func.vmap(at_state)(observations, vectors)


def normalize_per_state(masses: th.Tensor, fallback: th.Tensor) -> th.Tensor:
    """Scale non-negative masses to sum to 1 over the samples. A state with no mass takes ``fallback``, scaled."""
    masses = th.where(masses.sum(0) > 0, masses, fallback)
    # Every draw of a very wide head can have a ratio that rounds to 0.
    return masses / masses.sum(0).clamp_min(th.finfo(masses.dtype).tiny)


def cross_entropy(head_log_probs: th.Tensor, ratios: th.Tensor, ideal: th.Tensor) -> th.Tensor:
    """
    The cross-entropy from b* to the behavior head, estimated on draws from the behavior policy.

    Where b* is zero at every draw, the head is drawn towards pi.

    :param head_log_probs: the head's log-density at each draw
    :param ratios: pi / b of each draw
    :param ideal: b* / pi of each draw, up to a factor per state
    """
    weights = normalize_per_state(ratios * ideal, fallback=ratios)
    return -(weights.detach() * head_log_probs).sum(0).mean()
