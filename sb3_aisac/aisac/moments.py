"""The running statistics of each feature, and the gain and the limit that they call for."""

import numpy as np

from sb3_aisac.networks.scaling import MAX_INPUT

# A feature that varies is clipped at this many interquartile ranges before it is measured.
FENCE = 10.0
# Large values are no spikes if they fill this share of the rows, and no code for "missing" if this many differ.
COMMON_SHARE, LEAST_DISTINCT = 0.05, 10
# Once scaled, a feature that could drown the others is clipped at this.
CLIPPED_INPUT = 5.0


class FeatureMoments:
    """The mean, variance, fourth moment and extremes of each feature."""

    mean = variance = fourth = np.zeros(())
    least, most = np.array(np.inf), np.array(-np.inf)
    # A feature that mostly rests has quartiles that span only its jitter, and a fence would cut off all its motion.
    is_fenced = np.ones((), dtype=bool)

    def update(self, features: np.ndarray, weight: float) -> None:
        self.least, self.most = np.minimum(self.least, features.min(0)), np.maximum(self.most, features.max(0))
        before = self.mean, self.variance, self.fourth
        self._add(features, weight)
        rounding = rounding_spread(self.mean, features.dtype)
        rests = self.is_fenced & (common_reach(features, self.mean) * self.gain(rounding) > MAX_INPUT)
        if rests.any():
            self.is_fenced = self.is_fenced & ~rests
            self.mean, self.variance, self.fourth = before
            self._add(features, weight)

    def _add(self, features: np.ndarray, weight: float) -> None:
        low, median, high = np.quantile(features[:256], [0.25, 0.5, 0.75], axis=0)
        is_fenced = self.is_fenced & (high - low > rounding_spread(median, features.dtype))
        reach = np.where(is_fenced, FENCE * (high - low), np.inf)
        features = features.astype(np.float64).clip(median - reach, median + reach)
        shift = features.mean(0) - self.mean
        self.mean = self.mean + weight * shift
        squares = np.square(features - self.mean)
        self.variance = (1 - weight) * (self.variance + np.square(weight * shift)) + weight * squares.mean(0)
        self.fourth = (1 - weight) * self.fourth + weight * np.square(squares).mean(0)

    def gain(self, rounding: np.ndarray) -> np.ndarray:
        """One over the standard deviation. A rare or spiky feature is shrunk by its kurtosis, and a constant gets 0."""
        varies = np.sqrt(self.variance) > rounding
        variance = np.where(varies, self.variance, 1)
        return varies / (np.sqrt(variance) * np.maximum(self.fourth / (3 * variance**2), 1))

    def limit(self, gain: np.ndarray) -> np.ndarray:
        """Rare motion looks like spikes, and clipping spares the other features from both without losing the usual range."""
        drowns = np.maximum(self.most - self.mean, self.mean - self.least) * gain > MAX_INPUT
        return np.divide(CLIPPED_INPUT, gain, out=np.full_like(gain, np.inf), where=drowns)


def common_reach(features: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """By feature, the distance from the centre that is still common. It is 0 if only a few values lie that far."""
    farthest = np.sort(np.abs(features - centre), axis=0)[-int(COMMON_SHARE * len(features)) :]
    return farthest[0] * (np.count_nonzero(np.diff(farthest, axis=0), axis=0) >= LEAST_DISTINCT)


def rounding_spread(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A spread that rounding alone could give."""
    return np.maximum(8 * np.finfo(dtype).eps * np.abs(values), 1e-12 * (1 + np.abs(values)))
