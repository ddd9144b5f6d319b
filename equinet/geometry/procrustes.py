"""Generalized Procrustes analysis of shapes with missing points (Gower 1975)."""

import numpy as np

from equinet.geometry.affine import fit_similarity, transform_points
from equinet.geometry.arrays import FloatArray, compute_nanmean, is_finite_point


def compute_mean_shape(shapes: FloatArray, iteration_count: int = 5) -> FloatArray:
    """Return the mean of `shapes` after removing translation, scale and rotation.

    Args:
        shapes: (n, points, 2) coordinates, NaN where missing.
        iteration_count: How many times the shapes are aligned to the current mean.

    Returns:
        (points, 2) shape with its centroid at the origin, a root-mean-square radius of 1 and the
        average orientation of `shapes`. A point that is missing from every shape is NaN.
    """
    shapes = np.stack([_normalize_shape(shape) for shape in shapes])
    initial_mean = _normalize_shape(compute_nanmean(shapes))
    mean_shape = initial_mean
    for _ in range(iteration_count):
        aligned_shapes = np.stack([_align_shape(shape, mean_shape) for shape in shapes])
        # Aligning to the initial mean prevents the orientation from drifting.
        mean_shape = _normalize_shape(_align_shape(compute_nanmean(aligned_shapes), initial_mean))
    return mean_shape


def impute_missing_points(shape: FloatArray, mean_shape: FloatArray) -> FloatArray:
    """Fill the NaN points of a (points, 2) `shape` from `mean_shape`, aligned to the others."""
    return np.where(is_finite_point(shape)[:, None], shape, _align_shape(mean_shape, shape))


def _align_shape(shape: FloatArray, reference: FloatArray) -> FloatArray:
    return transform_points(fit_similarity(shape, reference), shape)


def _normalize_shape(shape: FloatArray) -> FloatArray:
    """Center `shape` on the origin and scale it to a root-mean-square radius of 1."""
    centered = shape - compute_nanmean(shape)
    return np.asarray(centered / np.sqrt(2 * np.nanmean(centered**2)))
