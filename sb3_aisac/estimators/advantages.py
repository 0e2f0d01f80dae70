"""Multi-step advantages of transitions that a behavior policy collected. Time is the first axis."""

import torch as th


def td_errors(rewards: th.Tensor, values: th.Tensor, next_values: th.Tensor, terminated: th.Tensor, gamma: float) -> th.Tensor:
    """``r + gamma * V(s') - V(s)``. A termination does not bootstrap; a time limit is no termination."""
    return rewards + gamma * th.where(terminated, 0.0, next_values) - values


def _carry(ratios: th.Tensor, continues: th.Tensor, discount: float) -> th.Tensor:
    """The factor by which the advantage at step t + 1 enters that at step t."""
    return th.where(continues[:-1], discount * ratios[1:], 0.0)


def generalized_advantages(
    errors: th.Tensor, ratios: th.Tensor, continues: th.Tensor, gamma: float, gae_lambda: float
) -> th.Tensor:
    """
    ``A[t] = errors[t] + gamma * gae_lambda * ratios[t+1] * A[t+1]``.

    ``gae_lambda=0`` gives the TD error, and 1 the Monte Carlo return less V(s). A sum ends where
    its episode or the rollout does, so the last TD error decides whether it bootstraps there.

    :param errors: TD errors
    :param ratios: pi / b of each action. Only those after step t enter ``A[t]``.
    :param continues: whether step t + 1 follows step t in the same episode
    """
    carry = _carry(ratios, continues, gamma * gae_lambda)
    advantages = errors.clone()
    for step in reversed(range(len(carry))):
        advantages[step] += carry[step] * advantages[step + 1]
    return advantages


def n_step_advantages(errors: th.Tensor, ratios: th.Tensor, continues: th.Tensor, gamma: float, n_steps: int) -> th.Tensor:
    """The n-step return less V(s): the Monte Carlo sum of ``generalized_advantages``, cut after ``n_steps`` terms."""
    carry = _carry(ratios, continues, gamma)
    advantages = errors
    for _ in range(min(n_steps, len(errors)) - 1):
        advantages = th.cat([errors[:-1] + carry * advantages[1:], errors[-1:]])
    return advantages
