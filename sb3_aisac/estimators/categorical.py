"""Distributions over evenly spaced bins (Bellemare et al., 2017)."""

import torch as th


def project(probs: th.Tensor, places: th.Tensor, reach: float, n_bins: int | None = None) -> th.Tensor:
    """
    Share each mass between the two bins around its place, which keeps the mean. The last axis lists the masses.

    :param reach: the bins run from minus this to this. A place beyond them counts as the end.
    :param n_bins: by default as many as there are masses
    """
    n_bins = n_bins or probs.shape[-1]
    index = (places.clamp(-reach, reach) + reach) * ((n_bins - 1) / (2 * reach))
    # A NaN must reach the result, and not the indexing.
    lower = index.nan_to_num(0.0).floor().clamp(max=n_bins - 2)
    upper_share = probs * (index - lower)
    bins, masses = th.cat([lower, lower + 1], -1).long(), th.cat([probs - upper_share, upper_share], -1)
    return probs.new_zeros((*probs.shape[:-1], n_bins)).scatter_add_(-1, bins, masses)
