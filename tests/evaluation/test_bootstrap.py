import numpy as np
import pytest

from equinet.evaluation.bootstrap import Bootstrap, Statistic
from equinet.evaluation.metrics import build_mean_rows, compute_ratio

# Ten animals, each with 20 equal rows.
VALUES = np.repeat(np.random.default_rng(0).normal(size=10), 20)
GROUPS = [str(index // 20) for index in range(200)]


def build_mean_statistic(values):
    return Statistic(build_mean_rows(values), compute_ratio)


def test_bootstrap_resamples_animals():
    statistic = build_mean_statistic(VALUES)
    by_animal = Bootstrap(GROUPS).estimate_metric(statistic)
    by_row = Bootstrap(list(map(str, range(200)))).estimate_metric(statistic)
    assert by_animal.high - by_animal.low > 3 * (by_row.high - by_row.low)


def test_differences_are_paired():
    first, second = build_mean_statistic(VALUES), build_mean_statistic(VALUES + 0.1)
    difference = Bootstrap(GROUPS).estimate_difference(first, second).difference
    assert (difference.low, difference.high) == pytest.approx((0.1, 0.1))
