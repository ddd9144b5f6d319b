"""Jonkers 5.2.3.2 and 5.2.6: an Active Shape Model for each view (Cootes et al. 1995).

From coarse to fine, each point moves to the best match of its gray-level profile. The shape is then
projected onto the principal modes of the training shapes, within three standard deviations.
"""

import cv2
import numpy as np

from equinet.anatomy.pose import View
from equinet.baseline.landmarker import MEAN_SHAPE_KEY, PerViewLandmarker, TrainingFaces
from equinet.geometry.arrays import FloatArray, ImageArray, is_finite_point
from equinet.geometry.procrustes import impute_missing_points

# Keys of arrays.safetensors, each under `<view>/`. The two classes of profile are those at a
# landmark and those near it.
_MODES_KEY = "modes"  # (modes, 2 * points)
_MODE_STDS_KEY = "spreads"  # (modes,)
_MEAN_PROFILES_KEY = "profiles"  # (levels, 2 classes, points, samples)
_WHITENING_KEY = "whitening"  # (levels, 2 classes, points, samples, samples)

_LEVEL_SPACINGS_PX = (12.0, 6.0, 3.0)  # Between the samples of a profile.
_ITERATIONS_PER_LEVEL = 3
_EXPLAINED_VARIANCE_RATIO = 0.98
_MAX_MODE_STDS = 3
_CONTRAST_EPSILON = 4  # In gray levels.
_COVARIANCE_REGULARIZATION = 0.3

_GRID_RADIUS = 3  # Samples on each side of a point, both in its profile and in its search.
_GRID_AXIS = np.arange(-_GRID_RADIUS, _GRID_RADIUS + 1)
_GRID = np.stack(np.meshgrid(_GRID_AXIS, _GRID_AXIS), axis=-1).reshape(-1, 2)  # (samples, 2)


class AsmLandmarker(PerViewLandmarker):
    """An Active Shape Model with two-dimensional profiles."""

    kind = "asm"

    def fit_view(self, view: View, faces: TrainingFaces, seed: int) -> dict[str, FloatArray]:
        return _fit_shape_model(faces) | _fit_profile_model(faces)

    def predict_shape(self, view: View, gray_image: ImageArray) -> FloatArray:
        arrays = self.get_arrays_with_prefix(view)
        mean_shape, modes = arrays[MEAN_SHAPE_KEY], arrays[_MODES_KEY]
        shape: FloatArray = mean_shape
        for spacing_px, mean_profiles, whitening in zip(
            _LEVEL_SPACINGS_PX, arrays[_MEAN_PROFILES_KEY], arrays[_WHITENING_KEY], strict=True
        ):
            image = _blur_image(gray_image, spacing_px)
            for _ in range(_ITERATIONS_PER_LEVEL):
                matches = _match_profiles(image, shape, spacing_px, mean_profiles, whitening)
                shape = _constrain_shape(
                    matches, mean_shape, modes, arrays[_MODE_STDS_KEY], spacing_px
                )
        return shape


def _blur_image(gray_image: ImageArray, spacing_px: float) -> FloatArray:
    kernel_size = int(spacing_px) | 1  # Rounded up to an odd number.
    return cv2.blur(gray_image, (kernel_size, kernel_size)).astype(np.float32)


def _sample_profiles(image: FloatArray, points: FloatArray, spacing_px: float) -> FloatArray:
    """Return (points, samples) standardized gray levels on a grid around each of `points`.

    Eye corners and ear tips lie on no contour with a normal, so profiles are two-dimensional.
    """
    positions = (points[:, None] + spacing_px * _GRID - 0.5).astype(np.float32)
    samples = cv2.remap(image, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    centered_samples = samples - samples.mean(axis=1, keepdims=True)
    return np.asarray(centered_samples / (samples.std(axis=1, keepdims=True) + _CONTRAST_EPSILON))


def _match_profiles(
    image: FloatArray,
    shape: FloatArray,
    spacing_px: float,
    mean_profiles: FloatArray,
    whitening: FloatArray,
) -> FloatArray:
    """Return (points, 2): for each point of `shape`, the best position on the grid around it."""
    candidates = shape[:, None] + spacing_px * _GRID  # (points, candidates, 2)
    profiles = _sample_profiles(image, candidates.reshape(-1, 2), spacing_px)
    profiles = profiles.reshape(len(shape), len(_GRID), -1)
    whitened_residuals = (profiles[None] - mean_profiles[:, :, None]) @ whitening
    landmark_distances, nearby_distances = (whitened_residuals**2).sum(axis=-1)
    # The difference of the squared Mahalanobis distances gives the log-odds that a profile is from
    # a nearby position rather than from the landmark.
    displacement_penalty = (_GRID**2).sum(axis=1) / _GRID_RADIUS
    costs = landmark_distances - nearby_distances + displacement_penalty
    return np.asarray(candidates[np.arange(len(shape)), costs.argmin(axis=1)])


def _constrain_shape(
    shape: FloatArray,
    mean_shape: FloatArray,
    modes: FloatArray,
    mode_stds: FloatArray,
    spacing_px: float,
) -> FloatArray:
    """Project `shape` onto `modes`, shrinking those that are small against the search's noise."""
    shrinkage = mode_stds**2 / (mode_stds**2 + (2 * spacing_px) ** 2)
    coefficients = shrinkage * (modes @ (shape - mean_shape).ravel())
    coefficients = coefficients.clip(-_MAX_MODE_STDS * mode_stds, _MAX_MODE_STDS * mode_stds)
    return np.asarray(mean_shape + (coefficients @ modes).reshape(shape.shape))


def _fit_shape_model(faces: TrainingFaces) -> dict[str, FloatArray]:
    """Return the principal components of the shapes, and their standard deviations."""
    mean_shape = faces.mean_shape
    residuals = np.stack(
        [(impute_missing_points(shape, mean_shape) - mean_shape).ravel() for shape in faces.shapes]
    )
    _, singular_values, modes = np.linalg.svd(residuals, full_matrices=False)
    variances = singular_values**2
    required_variance = _EXPLAINED_VARIANCE_RATIO * variances.sum()
    mode_count = int(np.searchsorted(np.cumsum(variances), required_variance)) + 1
    return {
        _MODES_KEY: modes[:mode_count],
        _MODE_STDS_KEY: singular_values[:mode_count] / np.sqrt(len(residuals)),
    }


def _fit_profile_model(faces: TrainingFaces) -> dict[str, FloatArray]:
    """Return the mean and the whitening matrix of the profiles of each level, class and point."""
    rng = np.random.default_rng(0)
    means = np.zeros((len(_LEVEL_SPACINGS_PX), 2, len(faces.point_indices), len(_GRID)))
    whitening = np.zeros((*means.shape, len(_GRID)), np.float32)
    regularization = _COVARIANCE_REGULARIZATION * np.eye(len(_GRID))
    for level, spacing_px in enumerate(_LEVEL_SPACINGS_PX):
        for class_index, profiles in enumerate(_sample_training_profiles(faces, spacing_px, rng)):
            for point_index, is_labelled in enumerate(is_finite_point(faces.shapes).T):
                point_profiles = profiles[is_labelled, point_index]
                covariance = np.cov(point_profiles.T, bias=True) + regularization
                index = level, class_index, point_index
                means[index] = point_profiles.mean(axis=0)
                whitening[index] = np.linalg.cholesky(np.linalg.inv(covariance))
    return {_MEAN_PROFILES_KEY: means, _WHITENING_KEY: whitening}


def _sample_training_profiles(
    faces: TrainingFaces, spacing_px: float, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Return (faces, points, samples) profiles at the landmarks, and at random nearby positions."""
    landmark_profiles, nearby_profiles = [], []
    for gray_image, shape in zip(faces.images, np.nan_to_num(faces.shapes), strict=True):
        image = _blur_image(gray_image, spacing_px)
        offsets_px = spacing_px * rng.uniform(-_GRID_RADIUS, _GRID_RADIUS, shape.shape)
        landmark_profiles.append(_sample_profiles(image, shape, spacing_px))
        nearby_profiles.append(_sample_profiles(image, shape + offsets_px, spacing_px))
    return np.stack(landmark_profiles), np.stack(nearby_profiles)
