"""Fitting the logistic regression of the `shared` pose."""

from collections.abc import Sequence

import numpy as np

from equinet.anatomy.landmark_prediction import LandmarkPrediction
from equinet.anatomy.pose import POSES
from equinet.geometry.arrays import FloatArray

# Below this, the landmark network had no pose labels, or labels of another standard.
_MIN_NETWORK_ACCURACY = 0.8
_PRIOR_EXAMPLE_WEIGHT = 0.01


def choose_network_weight(predictions: Sequence[LandmarkPrediction], labels: list[int]) -> float:
    """Return 1 if the network's own pose output agrees with the pose indices `labels`, else 0."""
    predicted = np.argmax([prediction.pose_probabilities for prediction in predictions], axis=1)
    return float(np.mean(predicted == labels) >= _MIN_NETWORK_ACCURACY)


def fit_shape_regression(features: FloatArray, labels: list[int]) -> tuple[FloatArray, FloatArray]:
    """Return (poses, features) weights and (poses,) biases for unstandardized features.

    Args:
        features: (2, heads, features) from `compute_shape_features`.
        labels: Each head's index in `POSES`.
    """
    from sklearn.linear_model import LogisticRegression

    examples = np.concatenate(features)
    labels = labels + [len(POSES) - 1 - label for label in labels]  # A flip reverses `POSES`.
    mean, std = examples.mean(axis=0), examples.std(axis=0) + 1e-2
    # One lightly weighted mean shape per pose makes all five a class, even if the data lack one.
    inputs = np.concatenate([(examples - mean) / std, np.zeros((len(POSES), len(mean)))])
    sample_weights = np.append(np.ones(len(labels)), np.full(len(POSES), _PRIOR_EXAMPLE_WEIGHT))
    # Each head occurs twice, so halving the weights restores the default L2 penalty per head.
    regression = LogisticRegression(max_iter=1000)
    regression.fit(inputs, [*labels, *range(len(POSES))], sample_weights / 2)
    weights = regression.coef_ / std
    return weights, regression.intercept_ - weights @ mean
