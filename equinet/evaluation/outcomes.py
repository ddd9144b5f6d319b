"""A model's prediction for one labelled row."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from equinet.anatomy.regions import compute_eye_nostril_distance
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import Record, Stage
from equinet.geometry import boxes
from equinet.geometry.arrays import BoolArray, FloatArray
from equinet.pipeline.matching import build_unmatched_issue
from equinet.results.head_prediction import HeadPrediction


class GroundTruthLevel(StrEnum):
    """The last stage whose labels replace predictions: the values of `--given`."""

    NOTHING = "nothing"
    BOX = "box"
    POSE = "pose"
    LANDMARKS = "landmarks"

    @property
    def ground_truth_stages(self) -> tuple[Stage, ...]:
        """The stages whose output is taken from the labels."""
        return tuple(Stage)[: tuple(GroundTruthLevel).index(self)]

    @property
    def predicted_stages(self) -> tuple[Stage, ...]:
        """The stages that the model runs."""
        return tuple(Stage)[len(self.ground_truth_stages) :]


class LandmarkDistances(NamedTuple):
    """One head's landmark errors, and the lengths that normalize them. NaN if not evaluated.

    Attributes:
        point_errors_px: (points,) the distance from each prediction to its label.
        eye_nostril_distance_px: Of the labelled landmarks.
        box_size_px: The square root of the labelled box's area.
    """

    point_errors_px: FloatArray
    eye_nostril_distance_px: float
    box_size_px: float


@dataclass(frozen=True, eq=False)
class RecordOutcome:
    """A labelled row and the model's prediction for it.

    Attributes:
        record: The row.
        evaluated_stages: The stages whose metrics count this row.
        detection_count: The number of heads detected in the image.
        head_prediction: The row's head as `predict` reports it, or None if it was missed.
        forced_grades: (items,) grades including the withheld ones, with `train_majority_grades`
            where the scorer has no score.
        train_majority_grades: (items,) the most frequent grade in the training labels.
        self_labelled_stages: The stages that are excluded because their label is a prediction.
        excluded_point_mask: (points,) the labelled points that landmark errors exclude.
        head_index: The index of the head among the image's detections, from the largest.
        target_scores: The face classifier's and the control's score, if the target is evaluated.
        fold_number: The cross-validation fold that tested the row, from 1, or 0 without folds.
    """

    record: Record
    evaluated_stages: frozenset[Stage]
    detection_count: int
    head_prediction: HeadPrediction | None
    forced_grades: FloatArray
    train_majority_grades: FloatArray
    self_labelled_stages: frozenset[Stage] = frozenset()
    excluded_point_mask: BoolArray | None = None
    head_index: int = 0
    target_scores: tuple[float, float] | None = None
    fold_number: int = 0

    @property
    def unmatched_reason(self) -> str:
        """The reason why the detections do not match the row's labels, or "" if they do."""
        record = self.record
        if record.is_background:
            return "a head was found on a photo labelled no_head" if self.detection_count else ""
        if self.head_prediction:
            return ""
        if record.head.box is not None and self.detection_count:
            return "none of the heads found overlaps the labelled box"
        issue = build_unmatched_issue(record, self.detection_count)
        return issue.message.removeprefix(f"{record.name}: ")

    def exclude_self_labelled_stages(self, stages: frozenset[Stage]) -> RecordOutcome:
        """Return a copy with `stages` moved from `evaluated_stages` to `self_labelled_stages`."""
        excluded_stages = self.evaluated_stages & stages
        return replace(
            self,
            evaluated_stages=self.evaluated_stages - excluded_stages,
            self_labelled_stages=self.self_labelled_stages | excluded_stages,
        )

    def compute_landmark_distances(self, scheme: Scheme) -> LandmarkDistances:
        """Return the errors of the points that `scheme` evaluates in the head's pose."""
        labelled_head, prediction = self.record.head, self.head_prediction
        errors = np.full(len(scheme.point_names), np.nan)
        if (
            Stage.LANDMARKS not in self.evaluated_stages
            or not prediction
            or labelled_head.landmarks is None
        ):
            return LandmarkDistances(errors, np.nan, np.nan)
        assert labelled_head.box is not None
        layout = scheme.get_layout(labelled_head.pose or prediction.pose)
        point_indices = list(layout.evaluated_points)
        offsets = np.asarray(prediction.head.landmarks) - labelled_head.landmarks
        errors[point_indices] = np.linalg.norm(offsets, axis=1)[point_indices]
        if self.excluded_point_mask is not None:
            errors[self.excluded_point_mask] = np.nan
        return LandmarkDistances(
            errors,
            compute_eye_nostril_distance(layout, labelled_head.landmarks),
            float(np.sqrt(boxes.compute_box_area(labelled_head.box))),
        )
