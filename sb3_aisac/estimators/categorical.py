"""Distributions over evenly spaced bins (Bellemare et al., 2017)."""

import torch as th

# Masses are at most one, so a sum of these units has room in 64 bits and is finer than float32 needs.
UNITS_PER_MASS = 2.0**48


def add_in_any_order(sums: th.Tensor, bins: th.Tensor, masses: th.Tensor) -> th.Tensor:
    """A GPU adds in no fixed order. Whole numbers give the same sum in each, so that a seed repeats there."""
    units = th.zeros_like(sums, dtype=th.long).scatter_add_(-1, bins, (masses * UNITS_PER_MASS).long())
    # An integer cannot carry a NaN.
    return sums + units / UNITS_PER_MASS + 0 * masses.sum(-1, keepdim=True)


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
    sums = probs.new_zeros((*probs.shape[:-1], n_bins))
    return sums.scatter_add_(-1, bins, masses) if sums.is_cpu else add_in_any_order(sums, bins, masses)
