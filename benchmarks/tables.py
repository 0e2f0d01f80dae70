"""The cells that the benchmarks' tables share."""

import numpy as np

from sb3_aisac.study import statistics


def mean_and_seeds(returns: np.ndarray, spec: str = ".0f") -> list[str]:
    return [statistics.mean(returns).text(spec), ", ".join(f"{value:{spec}}" for value in returns)]
