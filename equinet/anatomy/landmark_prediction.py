"""The raw output of the landmark network for one head."""

from typing import NamedTuple

from equinet.geometry.arrays import FloatArray


class LandmarkPrediction(NamedTuple):
    """The landmark network's output for one head box, before any threshold is applied.

    Attributes:
        points: (channels, 2) landmark positions in image coordinates.
        visibility: (channels,) probability that each landmark is visible.
        peak_heights: (channels,) peak value of each landmark's heatmap.
        pose_probabilities: (poses,) probability of each pose.
        equine_probability: Probability that the box contains an equine's head.
        rotation_degrees: Clockwise rotation that makes the head upright.
    """

    points: FloatArray
    visibility: FloatArray
    peak_heights: FloatArray
    pose_probabilities: FloatArray
    equine_probability: float = 1.0
    rotation_degrees: float = 0.0
