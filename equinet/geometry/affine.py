"""2D affine transforms, as (3, 3) homogeneous matrices that act on (..., 2) points."""

import numpy as np

from equinet.geometry.arrays import FloatArray, is_finite_point


def transform_points(matrix: FloatArray, points: FloatArray) -> FloatArray:
    """Apply a (3, 3) affine `matrix` to (..., 2) `points`."""
    return np.asarray(points @ matrix[:2, :2].T + matrix[:2, 2])


def build_similarity_matrix(
    source: FloatArray, target: FloatArray, scale: float, degrees: float = 0.0
) -> FloatArray:
    """Return the (3, 3) matrix that scales and rotates about `source` and maps it to `target`.

    Args:
        source: (2,) center of the scaling and rotation.
        target: (2,) point that `source` is mapped to.
        scale: Isotropic scale factor.
        degrees: Rotation angle, clockwise in image coordinates (the y axis points down).
    """
    cos, sin = scale * np.cos(np.radians(degrees)), scale * np.sin(np.radians(degrees))
    matrix = np.array([[cos, -sin, 0.0], [sin, cos, 0.0], [0.0, 0.0, 1.0]])
    matrix[:2, 2] = target - matrix[:2, :2] @ source
    return matrix


def build_rotation_matrix(degrees: float) -> FloatArray:
    """Return the (3, 3) matrix of a clockwise rotation about the origin."""
    return build_similarity_matrix(np.zeros(2), np.zeros(2), 1, degrees)


def build_flip_matrix(width: float) -> FloatArray:
    """Return the (3, 3) matrix that flips an image of `width` pixels horizontally."""
    return np.array([[-1.0, 0.0, width], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]])


def compute_determinant(matrix: FloatArray) -> float:
    """Return the factor by which `matrix` scales areas. It is negative for a reflection."""
    return float(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0])


def fit_similarity(source: FloatArray, target: FloatArray) -> FloatArray:
    """Return the (3, 3) least-squares similarity transform from `source` to `target`.

    Args:
        source: (points, 2) coordinates. A point that is NaN in either array is ignored.
        target: (points, 2) corresponding coordinates.
    """
    valid_mask = is_finite_point(source) & is_finite_point(target)
    source_centroid = source[valid_mask].mean(axis=0)
    target_centroid = target[valid_mask].mean(axis=0)
    # In the complex plane, scale and rotation are one multiplication. This takes half the time of
    # scikit-image's SimilarityTransform, and supports missing points.
    source_complex = (source[valid_mask] - source_centroid) @ [1, 1j]
    target_complex = (target[valid_mask] - target_centroid) @ [1, 1j]
    squared_norm = max(np.vdot(source_complex, source_complex).real, 1e-12)
    factor = np.vdot(source_complex, target_complex) / squared_norm
    return build_similarity_matrix(
        source_centroid, target_centroid, abs(factor), np.angle(factor, deg=True)
    )
