"""Hummel IV-B: the supervised descent method on SIFT features (Xiong and De la Torre 2013)."""

import cv2
import numpy as np

from equinet.anatomy.pose import View
from equinet.baseline.descriptors import compute_sift_at_points
from equinet.baseline.landmarker import (
    MEAN_SHAPE_KEY,
    PERTURBATION_COUNTS,
    PerViewLandmarker,
    TrainingFaces,
)
from equinet.baseline.parallel import map_in_threads
from equinet.geometry.affine import build_similarity_matrix, transform_points
from equinet.geometry.arrays import FloatArray, ImageArray

# Keys of arrays.safetensors, each under `<view>/`.
_KEYPOINT_SIZES_KEY = "sizes"  # (steps,)
_WEIGHTS_KEY = "weights"  # (steps, 2 * points, features)
_BIAS_KEY = "bias"  # (steps, 2 * points)

_STEP_COUNT = 4
_DOWNSCALE_FACTOR = 8  # On a smaller image, SIFT covers the same area at a far lower cost.
_FIRST_KEYPOINT_SIZE_PX = 2.4
_LAST_KEYPOINT_SIZE_PX = 1.2
_RIDGE_ALPHA_PER_PERTURBATION = 1.5
_SHIFT_STD_PX = 12
_SCALE_STD = 0.04
_ROTATION_STD_DEGREES = 4


class SdmLandmarker(PerViewLandmarker):
    """A cascade of ridge regressions from the SIFT features at a shape to its update."""

    kind = "sdm"

    def fit_view(self, view: View, faces: TrainingFaces, seed: int) -> dict[str, FloatArray]:
        from sklearn.linear_model import Ridge

        rng = np.random.default_rng(seed)
        perturbation_count, mean_shape = PERTURBATION_COUNTS[view], faces.mean_shape
        images = [_downscale_image(image) for image in faces.images]
        shapes = np.array(  # (faces, perturbations, points, 2)
            [[_perturb_shape(mean_shape, rng) for _ in range(perturbation_count)] for _ in images]
        )

        keypoint_sizes = np.linspace(_FIRST_KEYPOINT_SIZE_PX, _LAST_KEYPOINT_SIZE_PX, _STEP_COUNT)
        weights, biases = [], []
        for keypoint_size in keypoint_sizes:
            features = _compute_training_features(images, shapes, keypoint_size)
            # A missing point has a target update of 0, which favors no direction.
            residuals = np.nan_to_num(faces.shapes[:, None] - shapes)
            targets = residuals.reshape(len(features), -1).astype(np.float32)
            ridge = Ridge(_RIDGE_ALPHA_PER_PERTURBATION * perturbation_count).fit(features, targets)
            shapes = shapes + ridge.predict(features).reshape(shapes.shape)
            weights.append(ridge.coef_)
            biases.append(ridge.intercept_)
        return {
            _KEYPOINT_SIZES_KEY: keypoint_sizes,
            _WEIGHTS_KEY: np.stack(weights),
            _BIAS_KEY: np.stack(biases),
        }

    def predict_shape(self, view: View, gray_image: ImageArray) -> FloatArray:
        arrays, image = self.get_arrays_with_prefix(view), _downscale_image(gray_image)
        shape: FloatArray = arrays[MEAN_SHAPE_KEY]
        for keypoint_size, weights, bias in zip(
            arrays[_KEYPOINT_SIZES_KEY], arrays[_WEIGHTS_KEY], arrays[_BIAS_KEY], strict=True
        ):
            update = _compute_features(image, shape[None], keypoint_size) @ weights.T + bias
            shape = shape + update.reshape(shape.shape)
        return shape


def _downscale_image(image: ImageArray) -> ImageArray:
    scale = 1 / _DOWNSCALE_FACTOR
    resized_image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return np.asarray(resized_image, np.uint8)


def _perturb_shape(shape: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return the (points, 2) `shape` after a random similarity transform about its centroid."""
    centroid = shape.mean(axis=0)
    shift_px = rng.normal(0, _SHIFT_STD_PX, 2)
    scale = rng.normal(1, _SCALE_STD)
    rotation_degrees = rng.normal(0, _ROTATION_STD_DEGREES)
    matrix = build_similarity_matrix(centroid, centroid + shift_px, scale, rotation_degrees)
    return transform_points(matrix, shape)


def _compute_features(
    downscaled_image: ImageArray, shapes: FloatArray, keypoint_size_px: float
) -> FloatArray:
    """Return (shapes, features) for (shapes, points, 2) `shapes` in full-resolution pixels."""
    points = shapes.reshape(-1, 2) / _DOWNSCALE_FACTOR
    descriptors = compute_sift_at_points(downscaled_image, points, keypoint_size_px)
    return descriptors.reshape(len(shapes), -1)


def _compute_training_features(
    downscaled_images: list[ImageArray], shapes: FloatArray, keypoint_size_px: float
) -> FloatArray:
    """Return (faces * perturbations, features) for (faces, perturbations, points, 2) `shapes`."""
    features_per_face = map_in_threads(
        lambda i: _compute_features(downscaled_images[i], shapes[i], keypoint_size_px),
        range(len(shapes)),
    )
    return np.concatenate(features_per_face)
