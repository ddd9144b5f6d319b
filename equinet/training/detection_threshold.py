"""Fitting the minimum confidence at which a proposed box counts as a head.

The confidence combines the detector's and the landmark network's, so the threshold belongs to the
model and not to either stage.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from equinet.annotations.records import Record, Split, Stage
from equinet.data.image_cache import load_scene
from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray
from equinet.io.batches import map_batched
from equinet.io.image import ImagePyramid
from equinet.pipeline.model import InferenceModel
from equinet.stage import MIN_VALIDATION_ROWS

_THRESHOLD_BOUNDS = (0.35, 0.7)
_MIN_BACKGROUND_COUNT = 20
_MISS_WEIGHT = 2  # The cost of a missed head, relative to a false detection.


def choose_threshold(
    model: InferenceModel, base: InferenceModel, records: Sequence[Record], is_near_base: bool
) -> float:
    """Return the threshold of `model`, whose detector or landmarker differs from that of `base`.

    Args:
        records: Training and validation rows.
        is_near_base: Whether both networks are those of `base` or were continued from them. With
            too few validation rows, they then keep its threshold.
    """
    validation_records = [
        record
        for record in records
        if record.split is Split.VAL and record.has_labels_for(Stage.DETECTOR)
    ]
    has_same_verifiers = (
        model.landmarker.verifies_boxes == base.landmarker.verifies_boxes
        and model.detector.has_verifier == base.detector.has_verifier
    )
    if len(validation_records) < MIN_VALIDATION_ROWS and is_near_base and has_same_verifiers:
        return base.min_confidence
    return fit_threshold(validation_records, model.head_search.score_proposals)


def fit_threshold(
    records: Sequence[Record], score_proposals: Callable[[list[ImagePyramid]], Iterable[FloatArray]]
) -> float:
    """Return the threshold with the lowest cost of missed heads and false detections.

    With too few background images, return the highest that misses about 1% of the heads.

    Args:
        records: Validation rows that have a box or show no equine.
        score_proposals: Returns for each image (proposals, 5): a box and its confidence.
    """
    head_confidences: list[float] = []
    background_confidences: list[float] = []
    all_proposals = map_batched(score_proposals, map(load_scene, records))
    for record, proposals in zip(records, all_proposals, strict=True):
        if record.head.box is None:
            background_confidences.append(float(proposals[:, 4].max(initial=0)))
            continue
        is_match = boxes.compute_iou(proposals[:, :4], record.head.box) >= boxes.MIN_MATCH_IOU
        if is_match.any():
            head_confidences.append(float(proposals[is_match, 4].max()))
    if len(background_confidences) < _MIN_BACKGROUND_COUNT or not head_confidences:
        first_percentile = np.quantile(head_confidences or [0.0], 0.01, method="lower")
        return float(np.clip(first_percentile - 0.01, *_THRESHOLD_BOUNDS))
    thresholds = np.linspace(*_THRESHOLD_BOUNDS, 36)[:, None]
    miss_rates = (head_confidences < thresholds).mean(axis=1)
    false_positive_rates = (background_confidences >= thresholds).mean(axis=1)
    costs = _MISS_WEIGHT * miss_rates + false_positive_rates
    return float(thresholds[costs.argmin(), 0])
