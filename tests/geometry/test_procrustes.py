import numpy as np
import pytest
from hypothesis import given

from equinet.geometry.affine import fit_similarity, transform_points
from equinet.geometry.procrustes import compute_mean_shape, impute_missing_points
from tests.anatomy.support import SEEDS, sample_similarity_matrix


def sample_shape_pair(seed):
    """Return a shape, a similarity matrix, and the transformed shape with three points missing."""
    rng = np.random.default_rng(seed)
    source, matrix = rng.normal(size=(8, 2)), sample_similarity_matrix(rng)
    target = transform_points(matrix, source)
    target[:3] = np.nan
    return source, matrix, target


@given(SEEDS)
def test_similarity_fit_ignores_missing_points(seed):
    source, matrix, target = sample_shape_pair(seed)
    np.testing.assert_allclose(fit_similarity(source, target), matrix, atol=1e-8)


@given(SEEDS)
def test_missing_points_are_imputed(seed):
    source, matrix, target = sample_shape_pair(seed)
    np.testing.assert_allclose(
        impute_missing_points(target, source), transform_points(matrix, source), atol=1e-8
    )


@given(SEEDS)
def test_mean_of_transformed_copies_is_normalized_shape(seed):
    rng = np.random.default_rng(seed)
    shape = rng.normal(size=(12, 2))
    matrices = [sample_similarity_matrix(rng, max_degrees=40) for _ in range(6)]
    copies = np.stack([transform_points(matrix, shape) for matrix in matrices])
    copies[range(6), range(6)] = np.nan
    mean_shape = compute_mean_shape(copies)
    aligned_mean = transform_points(fit_similarity(mean_shape, shape), mean_shape)
    np.testing.assert_allclose(aligned_mean, shape, atol=1e-3)
    assert (mean_shape**2).sum(axis=1).mean() == pytest.approx(1)
