import numpy as np
import pytest
from scipy import stats

from sb3_aisac.study.statistics import interquartile_mean, mean, paired_difference, probability_of_improvement


def test_the_interquartile_mean_drops_the_outer_quarters_of_all_runs():
    assert interquartile_mean([np.array([-99.0, 1, 2, 3]), np.array([0.0, 6, 7, 99])]).value == 3


def test_the_bootstrap_resamples_within_each_env():
    assert interquartile_mean([np.zeros(4), np.ones(4)]) == (0.5, 0.5, 0.5)


def test_the_probability_of_improvement_is_mann_whitneys_averaged_over_envs():
    first, second = [np.array([1.0, 2, 3]), np.array([5.0, 6])], [np.array([2.0, 0]), np.array([7.0, 5.5, 9])]
    expected = np.mean([stats.mannwhitneyu(a, b).statistic / (len(a) * len(b)) for a, b in zip(first, second, strict=True)])
    assert probability_of_improvement(first, second).value == pytest.approx(expected)


def test_the_interval_of_a_mean_is_the_normal_one_for_many_seeds_and_absent_for_one():
    scores = np.random.randn(400)
    assert mean(scores)[1:] == pytest.approx(scores.mean() + np.array([-1.96, 1.96]) * scores.std() / 20, abs=0.01)
    assert mean(np.array([3.0])).text(".0f") == "3"


def test_a_paired_difference_ignores_what_a_seed_gives_both_sides():
    # The differences are 3 and 5, so the standard error is 1 with one degree of freedom, whose t is 12.706.
    found = paired_difference(np.array([3.0, 1005.0]), np.array([0.0, 1000.0]))
    assert found == pytest.approx((4, 4 - 12.706, 4 + 12.706), abs=1e-3)
