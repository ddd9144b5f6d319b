"""Geometric augmentation: random affine changes to the matrix of a crop."""

import numpy as np

from equinet.geometry.affine import build_similarity_matrix
from equinet.geometry.crops import Crop

_LARGE_ROTATION_PROBABILITY = 0.25


def sample_rotation_degrees(rng: np.random.Generator) -> float:
    """Sample a rotation that simulates a recumbent horse or a rotated camera.

    Returns:
        Usually 0; otherwise a multiple of 90 or a uniform angle, with equal probability.
    """
    if rng.random() >= _LARGE_ROTATION_PROBABILITY:
        return 0.0
    if rng.random() < 0.5:
        return 90.0 * rng.integers(1, 4)
    return rng.uniform(-180, 180)


def jitter_crop(
    crop: Crop,
    rng: np.random.Generator,
    max_log_zoom: float,
    max_degrees: float,
    max_shift_fraction: float,
    max_log_stretch: float = 0.0,
    base_degrees: float = 0.0,
) -> Crop:
    """Randomly scale, rotate, stretch and translate a crop about its center.

    Args:
        crop: The crop to perturb.
        rng: Source of every random draw.
        max_log_zoom: Limit of the absolute log scale factor.
        max_degrees: Limit of the rotation, which has a triangular distribution.
        max_shift_fraction: Limit of the translation, as a fraction of `crop.size`.
        max_log_stretch: Limit of the absolute change in log aspect ratio.
        base_degrees: Fixed rotation that is added to the random rotation.

    Returns:
        A crop with the same output size.
    """
    center, origin = np.array(crop.size) / 2, np.zeros(2)
    zoom = np.exp(rng.uniform(-max_log_zoom, max_log_zoom))
    degrees = rng.triangular(-1, 0, 1) * max_degrees + base_degrees
    stretch = np.exp(rng.uniform(-max_log_stretch, max_log_stretch) / 2)
    shift_fraction = rng.uniform(-max_shift_fraction, max_shift_fraction, 2)

    similarity_matrix = build_similarity_matrix(center, origin, zoom, degrees)
    stretch_matrix = np.diag([stretch, 1 / stretch, 1])
    translation_matrix = build_similarity_matrix(origin, center * (1 + 2 * shift_fraction), 1.0)
    return Crop(translation_matrix @ stretch_matrix @ similarity_matrix @ crop.matrix, crop.size)
