"""Aggregate scores with stratified bootstrap intervals (Agarwal et al., 2021). A stratum is one env's seeds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

N_RESAMPLES = 5000


class Interval(NamedTuple):
    """An estimate and its 95% interval, which is NaN when some stratum has a single seed."""

    value: float
    low: float
    high: float

    def text(self, spec: str) -> str:
        bounds = "" if np.isnan(self.low) else f" [{self.low:{spec}}, {self.high:{spec}}]"
        return f"{self.value:{spec}}{bounds}"


def _bootstrap(statistic: Callable[..., np.ndarray], strata: Sequence[np.ndarray]) -> Interval:
    value = float(statistic(*strata, axis=-1))
    if min(map(len, strata)) < 2:
        return Interval(value, np.nan, np.nan)
    result = stats.bootstrap(strata, statistic, n_resamples=N_RESAMPLES, method="percentile", rng=0, vectorized=True)
    return Interval(value, *map(float, result.confidence_interval))


def mean(scores: np.ndarray) -> Interval:
    return _bootstrap(np.mean, [scores])


def paired_difference(first: np.ndarray, second: np.ndarray) -> Interval:
    """The mean of first less second, seed by seed. Student's interval, unlike a bootstrap, is wide enough for few seeds."""
    differences = first - second
    value, n_seeds = float(differences.mean()), len(differences)
    half_width = float(stats.t.ppf(0.975, n_seeds - 1) * stats.sem(differences)) if n_seeds > 1 else np.nan
    return Interval(value, value - half_width, value + half_width)


def interquartile_mean(scores_by_env: Sequence[np.ndarray]) -> Interval:
    """The mean of the middle half of all runs."""
    return _bootstrap(lambda *strata, axis: stats.trim_mean(np.concatenate(strata, axis), 0.25, axis), scores_by_env)


def probability_of_improvement(first_by_env: Sequence[np.ndarray], second_by_env: Sequence[np.ndarray]) -> Interval:
    """The chance that a run of the first beats a run of the second, on a random env. A tie counts half."""

    def statistic(*strata: np.ndarray, axis: int) -> np.ndarray:
        pairs = zip(strata[: len(first_by_env)], strata[len(first_by_env) :], strict=True)
        # In one expression, these take mypy 20 seconds.
        gaps: list[np.ndarray] = [first[..., :, None] - second[..., None, :] for first, second in pairs]
        signs = [np.sign(gap).mean((-2, -1)) for gap in gaps]
        return (1 + np.mean(signs, axis=0)) / 2

    return _bootstrap(statistic, [*first_by_env, *second_by_env])
