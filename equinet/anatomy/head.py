"""The labels or the predictions of one head."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from equinet.anatomy.pose import Pose, View
from equinet.anatomy.scale import DegradationType
from equinet.anatomy.scheme import Scheme
from equinet.anatomy.withheld_reason import WithheldReason
from equinet.geometry import boxes
from equinet.geometry.affine import compute_determinant, transform_points
from equinet.geometry.arrays import FloatArray

MIN_VISIBLE_CONFIDENCE = 0.5
"""A landmark with a lower confidence counts as hidden."""


@dataclass(frozen=True, eq=False)
class Head:
    """One head, in pixels of the upright image. An unknown value is None or NaN.

    Attributes:
        box: (4,) x0, y0, x1, y1.
        pose: The pose class.
        landmarks: (points, 2) x and y, in the scheme's order.
        grades: (items,) in the scale's order.
        box_conf: The confidence of the detection, from 0 to 1.
        pose_conf: The probability of `pose`.
        landmark_conf: (points,) the confidence that each landmark is visible.
        grade_conf: (items,) the probability that each grade is correct.
        scores: (items,) the continuous values that are thresholded into `grades`.
        withheld_reasons: Why a result is empty, by the name of its item or column.
        degradations: (items,) what kept the scorer from reading each item, or None. Empty if the
            scorer does not predict degradations.
        target_scores: (blocks,) the scores of the model's target classifier; NaN for a hidden part.
    """

    box: FloatArray | None = None
    pose: Pose | None = None
    landmarks: FloatArray | None = None
    grades: FloatArray | None = None
    box_conf: float | None = None
    pose_conf: float | None = None
    landmark_conf: FloatArray | None = None
    grade_conf: FloatArray | None = None
    scores: FloatArray | None = None
    withheld_reasons: Mapping[str, WithheldReason] = field(default_factory=dict)
    degradations: Sequence[DegradationType | None] = ()
    target_scores: FloatArray | None = None

    @property
    def visible_landmarks(self) -> FloatArray:
        """(points, 2) the landmarks, with NaN for the hidden ones."""
        assert self.landmarks is not None
        if self.landmark_conf is None:
            return self.landmarks
        is_visible = self.landmark_conf >= MIN_VISIBLE_CONFIDENCE
        return np.where(is_visible[:, None], self.landmarks, np.nan)

    @property
    def notes(self) -> tuple[str, ...]:
        """`withheld_reasons` for display, such as "ears: the ear is hidden"."""
        return tuple(f"{name}: {reason}" for name, reason in self.withheld_reasons.items())

    def add_withheld_reasons(self, reasons: Mapping[str, WithheldReason]) -> Head:
        """Return a copy with `reasons` appended to `withheld_reasons`."""
        return replace(self, withheld_reasons={**self.withheld_reasons, **reasons})

    def withhold_grades(
        self, item_names: Sequence[str], reasons: Mapping[str, WithheldReason]
    ) -> Head:
        """Return a copy of a graded head with NaN grades, scores and confidences for some items.

        Args:
            item_names: All items of the scale, in the order of `grades`.
            reasons: The items to withhold, each with its reason.
        """
        assert self.grades is not None and self.grade_conf is not None and self.scores is not None
        nan_if_withheld = np.where([name in reasons for name in item_names], np.nan, 0.0)
        return replace(
            self.add_withheld_reasons(reasons),
            grades=self.grades + nan_if_withheld,
            grade_conf=self.grade_conf + nan_if_withheld,
            scores=self.scores + nan_if_withheld,
        )

    def apply_transform(self, matrix: FloatArray, scheme: Scheme) -> Head:
        """Return the head transformed by the affine `matrix`.

        A reflection also mirrors the pose, and swaps the left and right landmarks of `scheme`.
        """
        box, pose = self.box, self.pose
        landmarks, landmark_conf = self.landmarks, self.landmark_conf
        if box is not None:
            box = boxes.compute_bounding_box(transform_points(matrix, boxes.get_box_corners(box)))
        if landmarks is not None:
            landmarks = transform_points(matrix, landmarks)
        if compute_determinant(matrix) < 0:
            # Landmarks without a pose occur only in schemes whose views share their mirror pairs.
            flip_indices = scheme.get_flip_indices(pose.view if pose else View.FRONTAL)
            landmarks = None if landmarks is None else landmarks[flip_indices]
            landmark_conf = None if landmark_conf is None else landmark_conf[flip_indices]
            pose = pose.mirrored_pose if pose else None
        return replace(self, box=box, pose=pose, landmarks=landmarks, landmark_conf=landmark_conf)

    def to_dict(self) -> dict[str, Any]:
        """Return a JSON-compatible dictionary that `from_dict` restores without loss.

        Arrays keep their dtype, so that computations on the restored head round identically.
        """
        return {
            "box": _serialize_array(self.box),
            "pose": self.pose.value if self.pose else None,
            "landmarks": _serialize_array(self.landmarks),
            "grades": _serialize_array(self.grades),
            "box_conf": self.box_conf,
            "pose_conf": self.pose_conf,
            "landmark_conf": _serialize_array(self.landmark_conf),
            "grade_conf": _serialize_array(self.grade_conf),
            "scores": _serialize_array(self.scores),
            "withheld_reasons": {
                name: reason.to_dict() for name, reason in self.withheld_reasons.items()
            },
            "degradations": [kind.value if kind else None for kind in self.degradations],
            "target_scores": _serialize_array(self.target_scores),
        }

    @classmethod
    def from_dict(cls, serialized: Mapping[str, Any]) -> Head:
        """Return the head that `to_dict` serialized."""
        return cls(
            box=_deserialize_array(serialized["box"]),
            pose=Pose(serialized["pose"]) if serialized["pose"] else None,
            landmarks=_deserialize_array(serialized["landmarks"]),
            grades=_deserialize_array(serialized["grades"]),
            box_conf=serialized["box_conf"],
            pose_conf=serialized["pose_conf"],
            landmark_conf=_deserialize_array(serialized["landmark_conf"]),
            grade_conf=_deserialize_array(serialized["grade_conf"]),
            scores=_deserialize_array(serialized["scores"]),
            withheld_reasons={
                name: WithheldReason.from_dict(reason)
                for name, reason in serialized["withheld_reasons"].items()
            },
            degradations=tuple(
                DegradationType(value) if value else None for value in serialized["degradations"]
            ),
            target_scores=_deserialize_array(serialized["target_scores"]),
        )


class LocatedHeadMixin:
    """Adds non-optional `box` and `pose` properties to a class whose `head` has both."""

    head: Head

    @property
    def box(self) -> FloatArray:
        """(4,) x0, y0, x1, y1, in pixels."""
        assert self.head.box is not None
        return self.head.box

    @property
    def pose(self) -> Pose:
        """The head's pose class."""
        assert self.head.pose is not None
        return self.head.pose


def _serialize_array(array: FloatArray | None) -> dict[str, Any] | None:
    return None if array is None else {"values": array.tolist(), "dtype": array.dtype.name}


def _deserialize_array(serialized: Mapping[str, Any] | None) -> FloatArray | None:
    return None if serialized is None else np.array(serialized["values"], serialized["dtype"])
