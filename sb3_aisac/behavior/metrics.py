"""What the logger gets about the behavior policy. Nothing here draws a random number."""

import math
from typing import NamedTuple

import torch as th
from stable_baselines3.common.logger import Logger

from sb3_aisac.behavior.samples import BehaviorSamples
from sb3_aisac.estimators.importance import effective_sample_size, variance_reduction

# Updates between two refreshes of the logged values.
FLUSH_INTERVAL = 200


class WeightedSamples(NamedTuple):
    """What the metrics need of ``BehaviorSamples``, with no autograd graph."""

    ratios: th.Tensor
    target_shares: th.Tensor
    gradient_norms: th.Tensor

    @classmethod
    def of(cls, samples: BehaviorSamples, n_states: int | None = None) -> "WeightedSamples":
        """:param n_states: keep only this many of the first states"""
        states, draws, advantages = samples
        fields = draws.ratios, states.target_shares(draws), states.score_norms(draws.raw_actions) * advantages
        return cls(*(field[:, :n_states] for field in fields))


def behavior_metrics(samples: WeightedSamples) -> dict[str, float]:
    ratios, shares, norms = (values.cpu().double() for values in samples)
    # A discrete action that pi never takes adds nothing, whatever its ratio.
    ratios, shares, norms = (values[shares > 0] for values in (ratios, shares, norms))
    behavior_shares = shares / ratios
    behavior_shares /= behavior_shares.sum()
    metrics = {
        "ratio_mean": (behavior_shares * ratios).sum(),
        "ratio_min": ratios.min(),
        "ratio_max": ratios.max(),
        "effective_sample_size": effective_sample_size(ratios, shares),
        # ratio - 1 has mean zero under b, and makes every term non-negative.
        "behavior_kl": (behavior_shares * (ratios - 1 - ratios.log())).sum(),
        "variance_reduction": variance_reduction(ratios, shares, norms.square()),
    }
    return {name: float(value) for name, value in metrics.items()}


class TrainingLog:
    """Holds the latest update's tensors, and reads them from the device only now and then."""

    def __init__(self) -> None:
        self.scalars: dict[str, th.Tensor] = {}
        self.samples: WeightedSamples | None = None
        self.flushed_at = -math.inf

    def keep(self, scalars: dict[str, th.Tensor], samples: WeightedSamples | None) -> None:
        self.scalars |= scalars
        self.samples = samples or self.samples

    def flush(self, logger: Logger) -> None:
        values = {name: float(value) for name, value in self.scalars.items()}
        if self.samples is not None:
            values |= behavior_metrics(self.samples)
        for name, value in values.items():
            logger.record(f"train/{name}", value)
        self.scalars, self.samples = {}, None

    def flush_if_due(self, logger: Logger, n_updates: int) -> None:
        # A dump empties the logger, where callbacks expect to find the metrics.
        missing = any(f"train/{name}" not in logger.name_to_value for name in self.scalars)
        if missing or n_updates >= self.flushed_at + FLUSH_INTERVAL:
            self.flush(logger)
            self.flushed_at = n_updates
