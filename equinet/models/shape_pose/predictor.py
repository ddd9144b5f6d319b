"""From the landmark network's output to pose probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from equinet.anatomy.landmark_prediction import LandmarkPrediction
from equinet.anatomy.scheme import Scheme
from equinet.geometry.affine import build_rotation_matrix, transform_points
from equinet.geometry.arrays import FloatArray, compute_softmax
from equinet.models.landmarks.predictor import compute_flip_channels


@dataclass(frozen=True)
class ShapePosePredictor:
    """Adds a logistic regression on the points to the landmark network's own pose output.

    Attributes:
        weights: (poses, features) for `compute_shape_features`.
        bias: (poses,).
        network_weight: Scales the log-probabilities of the network's pose output.
    """

    scheme: Scheme
    weights: FloatArray
    bias: FloatArray
    network_weight: float

    def predict(self, predictions: Sequence[LandmarkPrediction]) -> FloatArray:
        """Return (heads, 5) probabilities in the order of `POSES`, which a flip reverses."""
        features = compute_shape_features(predictions, self.scheme)
        logits, flipped_logits = features @ self.weights.T + self.bias
        network_logits = np.log(
            [prediction.pose_probabilities + 1e-6 for prediction in predictions]
        )
        shape_logits = (logits + flipped_logits[:, ::-1]) / 2
        return compute_softmax(shape_logits + self.network_weight * network_logits)


def compute_shape_features(predictions: Sequence[LandmarkPrediction], scheme: Scheme) -> FloatArray:
    """Return (2, heads, 3 * channels) features: of each shape, and of its horizontal flip.

    A point has its x and y, normalized for position and size and scaled by its visibility, and that
    visibility. Only the landmark network's rotation is undone, since a small tilt helps to tell the
    pose.
    """
    points = np.stack(
        [
            transform_points(build_rotation_matrix(prediction.rotation_degrees), prediction.points)
            for prediction in predictions
        ]
    )
    visibility = np.stack([prediction.visibility for prediction in predictions])[..., None]
    weights = (visibility + 1e-6) / (visibility + 1e-6).sum(axis=1, keepdims=True)
    centered_points = points - (weights * points).sum(axis=1, keepdims=True)
    radius = np.sqrt((weights * centered_points**2).sum(axis=(1, 2), keepdims=True) + 1e-6)
    shapes = np.concatenate([visibility * centered_points / radius, visibility], axis=-1)
    flipped_shapes = shapes[:, compute_flip_channels(scheme)] * [-1, 1, 1]
    return np.stack([shapes, flipped_shapes]).reshape(2, len(predictions), -1)
