import math

import numpy as np
import pytest
import torch as th
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sb3_aisac.estimators.gaussian import DefensiveMixture, StretchedGaussian, tanh_log_jacobian, uniform_log_prob, unit_vector


def random_mixture(dim, defensive_coef):
    mean, log_std, log_scale, direction = 0.5 * th.randn(4, 1, dim, dtype=th.float64)
    shift, log_stretch = 0.5 * th.randn(2, 1, 1, dtype=th.float64)
    w = unit_vector(direction)
    mixture = DefensiveMixture(mean, log_std, StretchedGaussian.along(w, shift, log_stretch, log_scale), defensive_coef)
    mean, std, scale, w = (value[0].numpy() for value in (mean, log_std.exp(), log_scale.exp(), w))
    rank_one = (math.exp(2 * log_stretch) - 1) / np.sum((w / scale) ** 2) * np.outer(w, w)
    head = stats.multivariate_normal(mean + std * float(shift) * w, np.outer(std, std) * (np.diag(scale**2) + rank_one))
    return mixture, stats.multivariate_normal(mean, np.diag(std**2)), head


@given(st.integers(0, 999), st.integers(1, 6), st.sampled_from([0.0, 0.1, 0.6, 1.0]))
def test_the_density_is_that_of_two_gaussians_and_bounds_the_ratio(seed, dim, share):
    th.manual_seed(seed)
    mixture, target, head = random_mixture(dim, share)
    points = 2 * th.randn(20, 1, dim, dtype=th.float64)
    with np.errstate(divide="ignore"):
        expected = np.logaddexp(np.log(share) + target.logpdf(points), np.log(1 - share) + head.logpdf(points))
    np.testing.assert_allclose(mixture.log_prob(points)[:, 0], expected)
    assert (share * np.exp(target.logpdf(points) - mixture.log_prob(points)[:, 0].numpy()) <= 1 + 1e-9).all()


def test_the_samples_have_the_mixtures_moments():
    mixture, target, head = random_mixture(3, 0.3)
    samples = mixture.sample((400_000,))[:, 0].numpy()
    gap = target.mean - head.mean
    np.testing.assert_allclose(mixture.mean[0], 0.3 * target.mean + 0.7 * head.mean)
    np.testing.assert_allclose(samples.mean(0), mixture.mean[0], atol=0.02)
    np.testing.assert_allclose(
        np.cov(samples.T), 0.3 * target.cov + 0.7 * head.cov + 0.21 * np.outer(gap, gap), rtol=0.02, atol=0.02
    )


@pytest.mark.parametrize("u", [-60.0, -10.0, 0.0, 0.5, 10.0, 60.0])
def test_the_jacobian_of_tanh_is_exact_where_tanh_saturates(u):
    assert tanh_log_jacobian(th.tensor([u])).item() == pytest.approx(-2 * math.log(math.cosh(u)), abs=1e-5)


def test_the_warm_up_density_is_logistic():
    points = th.randn(10, 3)
    np.testing.assert_allclose(uniform_log_prob(points), stats.logistic(scale=0.5).logpdf(points).sum(1), rtol=1e-5)


def test_unit_vectors_at_any_scale():
    vectors = th.tensor([[3e-30, 4e-30], [3e30, 4e30], [0.0, 0.0]])
    th.testing.assert_close(unit_vector(vectors), th.tensor([[0.6, 0.8], [0.6, 0.8], [0.0, 0.0]]))
