"""Detect labels that are the model's own predictions, so that it is not evaluated against them.

A sheet does not record which model wrote a row, so there are two indicators: the row still has the
confidence columns of equinet's predictions, or the model reproduces its coordinates.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from equinet.anatomy.head import Head
from equinet.annotations.records import Record, Stage
from equinet.geometry import boxes
from equinet.geometry.arrays import BoolArray, is_finite_point

# A fraction of the box's long side: above rounding error, and far below an annotator's precision.
_COORDINATE_TOLERANCE = 5e-4
_MIN_REPRODUCED_POINT_COUNT = 5  # More than can coincide by chance.
_MIN_INTERIOR_EDGE_COUNT = 3  # A box edge on the image border is the same for any annotator.


@dataclass(frozen=True, eq=False)
class SelfLabels:
    """The labels of one row that are predictions.

    Attributes:
        stages: The stages for which the row has no independent label.
        point_mask: (points,) the landmarks that equal the model's prediction.
    """

    stages: frozenset[Stage] = frozenset()
    point_mask: BoolArray | None = None


def has_confidences(head: Head) -> bool:
    """Return whether `head` has a box, pose or grade confidence, as only predictions do."""
    confidences = head.box_conf, head.pose_conf, head.grade_conf
    return any(confidence is not None for confidence in confidences)


def detect_self_labels(record: Record, detections: Sequence[Head]) -> SelfLabels:
    """Return the labels of `record` that are predictions.

    Args:
        record: The labelled row.
        detections: The heads, with landmarks, that the model predicts from the image alone.
    """
    head = record.head
    point_mask = _find_reproduced_points(head, detections)
    is_prediction = (
        has_confidences(head)
        or _is_box_reproduced(record, detections)
        or (point_mask is not None and point_mask.sum() >= _MIN_REPRODUCED_POINT_COUNT)
    )
    if not is_prediction:
        return SelfLabels()
    stages = get_model_labelled_stages(record)
    if head.landmarks is not None and np.all(point_mask == is_finite_point(head.landmarks)):
        stages |= {Stage.LANDMARKS}
    return SelfLabels(stages, point_mask)


def get_model_labelled_stages(record: Record) -> frozenset[Stage]:
    """Return the stages that a row from a sheet of predictions excludes, whatever its landmarks.

    The box and the pose are excluded even if a person corrected or added them. Since the unchanged
    ones are excluded, the metrics would otherwise count only the model's errors.
    """
    stages = frozenset([Stage.DETECTOR, Stage.POSE])
    return stages | {Stage.PAIN} if record.label_source == "model" else stages


def _find_reproduced_points(head: Head, detections: Sequence[Head]) -> BoolArray | None:
    """Return the (points,) mask of the landmarks of `head` that any detection reproduces."""
    if head.landmarks is None or head.box is None:
        return None
    predicted_landmarks = np.array([detection.landmarks for detection in detections])
    predicted_landmarks = predicted_landmarks.reshape(-1, *head.landmarks.shape)
    distances = np.abs(predicted_landmarks - head.landmarks).max(axis=-1)
    tolerance_px = _COORDINATE_TOLERANCE * boxes.compute_long_side(head.box)
    return np.asarray((distances <= tolerance_px).any(axis=0))


def _is_box_reproduced(record: Record, detections: Sequence[Head]) -> bool:
    box = record.head.box
    if box is None:
        return False
    interior_edge_count = (~np.isclose(box, [0, 0, *record.size])).sum()
    if interior_edge_count < _MIN_INTERIOR_EDGE_COUNT:
        return False
    predicted_boxes = np.array([detection.box for detection in detections]).reshape(-1, 4)
    distances = np.abs(predicted_boxes - box).max(axis=1)
    return bool((distances <= _COORDINATE_TOLERANCE * boxes.compute_long_side(box)).any())
