import numpy as np
import pytest

from equinet.evaluation.icc import compute_icc, compute_icc_terms


def compute_icc_from_grades(grades):
    return compute_icc(compute_icc_terms(np.array(grades, float)).sum(axis=0))


def test_icc_matches_shrout_and_fleiss():
    grades = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert compute_icc_from_grades(grades) == pytest.approx(0.29, abs=1e-3)


def test_icc_with_missing_grades():
    # The variances of heads, raters and error are 2, 1 and 1.
    rng, rater_biases = np.random.default_rng(0), np.array([-1.0, 0, 1])
    grades = rng.normal(0, 2**0.5, (20_000, 1)) + rater_biases + rng.normal(size=(20_000, 3))
    grades[rng.random(grades.shape) < 0.3] = np.nan
    assert compute_icc_from_grades(grades) == pytest.approx(2 / (2 + 1 + 1), abs=0.015)
