"""One number per run, for each thing that the paper claims."""

from pathlib import Path

import numpy as np

from sb3_aisac.study.results import Groups, Result, group, stack
from sb3_aisac.study.results_file import CSV_NAME, read_results

Runs = list[Result]


def load(folder: Path) -> Groups:
    """A stage's runs, of which there are none until it has started."""
    return group(read_results(folder / CSV_NAME)) if (folder / CSV_NAME).exists() else {}


def target_returns(runs: Runs) -> np.ndarray:
    return stack(runs, "returns")


def mean_return(runs: Runs) -> np.ndarray:
    """The target policy's return, averaged over training."""
    return target_returns(runs).mean(1)


def behavior_returns(runs: Runs) -> np.ndarray:
    """An evaluation before which no episode ended is interpolated. To skip it would drop the longest episodes."""
    curves = stack(runs, "behavior_returns")
    for curve, known in zip(curves, ~np.isnan(curves), strict=True):
        if known.any():
            curve[~known] = np.interp(np.flatnonzero(~known), np.flatnonzero(known), curve[known])
    return curves


def mean_behavior_return(runs: Runs) -> np.ndarray:
    return behavior_returns(runs).mean(1)


def mean_setback(runs: Runs) -> np.ndarray:
    """How far the return lies below its best so far, averaged over training."""
    returns = target_returns(runs)
    return (np.maximum.accumulate(returns, axis=1) - returns).mean(1)


def median_critic_error(runs: Runs) -> np.ndarray:
    """The error is relative, so an evaluation with returns near zero would swamp a mean."""
    return np.nanmedian(stack(runs, "critic_error"), axis=1)


def median_variance_reduction(runs: Runs) -> np.ndarray:
    return np.nanmedian(stack(runs, "variance_reduction"), axis=1)


def on_shared_seeds(*sides: Runs) -> list[Runs]:
    """A seed sets the first weights and the envs of every arm alike, so arms are compared seed by seed."""
    shared = set.intersection(*({run.seed for run in side} for side in sides))
    return [[run for run in side if run.seed in shared] for side in sides] if shared else []
