"""Threshold scores into grades, and withhold the grades that are unreliable."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from equinet.anatomy.head import Head
from equinet.anatomy.regions import AlignedHead, is_region_visible
from equinet.anatomy.scale import DegradationType, Item, Scale
from equinet.anatomy.scheme import Scheme
from equinet.anatomy.withheld_reason import WithheldKind, WithheldReason
from equinet.geometry.arrays import FloatArray
from equinet.io.image import ImagePyramid
from equinet.pipeline.resolution import estimate_effective_size
from equinet.results.head_prediction import HeadPrediction
from equinet.storage.item_calibration import ItemCalibration
from equinet.storage.model_directory import ModelDirectory

# In eye-nostril distances. A landmark network keeps its points inside the image, so the landmarks
# of a truncated part collect at the border.
_MIN_BORDER_DISTANCE = 0.02


@dataclass(frozen=True)
class Grader:
    """Converts any scorer's output to grades, confidences and withheld reasons.

    Attributes:
        scheme: The landmarks and regions.
        scale: The items.
        item_calibrations: The calibration of each item, in the scale's order.
    """

    scheme: Scheme
    scale: Scale
    item_calibrations: tuple[ItemCalibration, ...]

    @classmethod
    def from_directory(cls, model_directory: ModelDirectory) -> Grader:
        """Return the grader of a stored model that has a scorer."""
        calibrations = tuple(model_directory.item_calibrations.values())
        return cls(model_directory.scheme, model_directory.scale, calibrations)

    def replace_min_sizes(self, min_sizes: Sequence[float]) -> Grader:
        """Return a copy with these (items,) minimum eye-nostril distances, in pixels."""
        calibrations = tuple(
            replace(calibration, min_head_size=min_size)
            for calibration, min_size in zip(self.item_calibrations, min_sizes, strict=True)
        )
        return replace(self, item_calibrations=calibrations)

    def grade_head(self, head: Head, scores: FloatArray, degradations: Sequence[str] = ()) -> Head:
        """Return `head` with a grade and a confidence for every item that has a score.

        Args:
            head: The head that was scored.
            scores: (items,) the scorer's output; NaN where it has none.
            degradations: (items,) the value of a `DegradationType`, or "" for a readable item.
                Empty if the scorer does not predict degradations.
        """
        grades, confidences = [], []
        for calibration, score in zip(self.item_calibrations, scores, strict=True):
            grade = float(calibration.grade_scores(score))
            grades.append(grade)
            confidences.append(calibration.compute_grade_probability(score, grade))
        return replace(
            head,
            scores=scores,
            grades=np.array(grades),
            grade_conf=np.array(confidences),
            degradations=tuple(DegradationType(value) if value else None for value in degradations),
        )

    def apply_abstention(
        self, head: Head, image_size: tuple[int, int], image: ImagePyramid | None = None
    ) -> Head:
        """Return `head` with NaN for each unreliable item, and the cause in `withheld_reasons`.

        Args:
            head: A result of `grade_head`, with a pose and landmarks.
            image_size: Width and height in pixels.
            image: If set, the minimum sizes also apply to the head's effective size, which is
                smaller than its size in pixels if the image was upscaled or is out of focus.
        """
        assert head.grades is not None
        aligned_head = AlignedHead.from_head(head, self.scheme)
        size_px = aligned_head.eye_nostril_distance_px if aligned_head else np.nan
        effective_size_px = np.inf
        if image and aligned_head and head.box is not None:
            effective_size_px = estimate_effective_size(image, head.box, size_px)

        reasons = {}
        for item_index, (item, calibration, grade) in enumerate(
            zip(self.scale.items, self.item_calibrations, head.grades, strict=True)
        ):
            reason = (
                self._check_visibility(item, head, aligned_head, image_size)
                or _check_degradation(item, item_index, head)
                or _check_head_size(size_px, effective_size_px, calibration.min_head_size)
                or calibration.withheld_reason
                or (WithheldReason(WithheldKind.NO_SCORE) if np.isnan(grade) else None)
            )
            if reason:
                reasons[item.name] = reason
        return head.withhold_grades(self.scale.item_names, reasons)

    def _check_visibility(
        self, item: Item, head: Head, aligned_head: AlignedHead | None, image_size: tuple[int, int]
    ) -> WithheldReason | None:
        """Return why the pose or the landmarks of `head` rule out grading `item`, or None."""
        assert head.pose is not None and head.landmarks is not None
        regions = self.scheme.get_layout(head.pose).get_part_regions(item.part)
        if head.pose.view not in item.views or not regions:
            return WithheldReason(WithheldKind.NOT_IN_VIEW, {"view": str(head.pose.view)})
        if aligned_head is None:
            return WithheldReason(WithheldKind.ALIGNMENT_FAILED)
        border_distances_px = np.minimum(head.landmarks, image_size - head.landmarks).min(axis=1)
        border_distances = border_distances_px / aligned_head.eye_nostril_distance_px
        is_at_border = border_distances < _MIN_BORDER_DISTANCE
        visible_regions = [
            region for region in regions if is_region_visible(region, head.visible_landmarks)
        ]
        if all(is_at_border[list(region.points)].any() for region in visible_regions or regions):
            return WithheldReason(WithheldKind.OUTSIDE_IMAGE, {"part": item.part})
        if not visible_regions:
            return WithheldReason(WithheldKind.PART_HIDDEN, {"part": item.part})
        return None


def build_head_prediction(
    head: Head, image: ImagePyramid, model_directory: ModelDirectory, grader: Grader | None
) -> HeadPrediction:
    """Return the prediction for a scored head, with its unreliable results withheld.

    Args:
        head: The output of the model's stages.
        image: The image that shows the head.
        model_directory: The model.
        grader: The model's grader; None if it has no scorer.
    """
    if grader is None:
        head = head.add_withheld_reasons({"not graded": WithheldReason(WithheldKind.NO_SCORER)})
    else:
        head = grader.apply_abstention(head, image.size, image)
    calibration = model_directory.target_calibration
    if calibration and (reason := calibration.get_withheld_reason(head.target_scores)):
        head = head.add_withheld_reasons({calibration.probability_column: reason})
    return HeadPrediction(head, model_directory)


def _check_degradation(item: Item, item_index: int, head: Head) -> WithheldReason | None:
    degradation = head.degradations[item_index] if head.degradations else None
    if not degradation:
        return None
    values = {"part": item.part, "degradation": str(degradation)}
    return WithheldReason(WithheldKind.PART_DEGRADED, values)


def _check_head_size(
    size_px: float, effective_size_px: float, min_size_px: float
) -> WithheldReason | None:
    if size_px < min_size_px:
        values = {"size": int(size_px), "min_size": min_size_px}
        return WithheldReason(WithheldKind.HEAD_TOO_SMALL, values)
    if effective_size_px < min_size_px:
        values = {"size": int(effective_size_px), "min_size": min_size_px}
        return WithheldReason(WithheldKind.RESOLUTION_TOO_LOW, values)
    return None
