"""Measure the minimum head size of each item, by grading downscaled heads.

A scorer that lacks detail tends to give grade 0, with a high confidence. So the measure is the
false-zero rate: the fraction of the grades above 0 at full size that are given as 0 after
downscaling. Head sizes are eye-nostril distances in pixels.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from equinet.anatomy.regions import AlignedHead
from equinet.geometry import boxes
from equinet.geometry.arrays import BoolArray, FloatArray
from equinet.io.image import HeadCrop
from equinet.pipeline.grading import Grader
from equinet.stage import Scorer
from equinet.storage.item_calibration import get_default_min_size

HEAD_SIZES = (160, 128, 112, 96, 80, 64, 56, 48, 40, 32)
"""The candidate minimums, in descending order. The first is the upper limit, and is not tested.
Below the last, the landmarks become unreliable, which downscaled crops would not show."""
MAX_DOWNSCALE_FACTOR = 0.8
"""A head counts at a size only if it is downscaled by this factor or a smaller one."""

_MAX_TOTAL_FALSE_ZERO_RATE = 0.07  # Leaves a margin for 10% on other animals.
_MAX_ITEM_FALSE_ZERO_RATE = 0.15
_MAX_ITEM_CHANGE_RATE = 0.3
# A score near a threshold changes its grade at any size, so one error is not evidence of failure.
_TOLERATED_ERROR_COUNT = 1
# Passing needs 11 nonzero grades without a false zero, and 5 more for each false zero.
_MIN_PASSING_COUNT, _PASSING_COUNT_PER_ERROR = 11, 5


@dataclass(frozen=True)
class GradeChanges:
    """Counts per item, each of shape (items,), that compare downscaled heads with the originals.

    Attributes:
        nonzero_counts: Grades above 0 at full size.
        false_zero_counts: Nonzero grades that became 0. A withheld grade is not 0.
        nonzero_graded_counts: Nonzero grades that were not withheld after downscaling.
        graded_counts: Grades that were reported at both sizes.
        changed_counts: Grades that were reported at both sizes, and differ.
    """

    nonzero_counts: FloatArray
    false_zero_counts: FloatArray
    nonzero_graded_counts: FloatArray
    graded_counts: FloatArray
    changed_counts: FloatArray

    @classmethod
    def from_grades(cls, full_grades: FloatArray, downscaled_grades: FloatArray) -> GradeChanges:
        """Count the changes between two (heads, items) arrays, which are NaN where withheld."""
        nonzero, graded = full_grades > 0, np.isfinite(full_grades + downscaled_grades)
        false_zero, changed = downscaled_grades == 0, full_grades != downscaled_grades
        masks = nonzero, nonzero & false_zero, nonzero & graded, graded, graded & changed
        return cls(*(mask.sum(axis=0, dtype=float) for mask in masks))

    def find_passing_items(self) -> BoolArray:
        """Return which items have enough grades to show a low false-zero rate."""
        required = _MIN_PASSING_COUNT + _PASSING_COUNT_PER_ERROR * self.false_zero_counts
        return self.nonzero_graded_counts >= required

    def find_failing_items(self, enabled: BoolArray) -> BoolArray:
        """Return which of the `enabled` items must be withheld at this size.

        These are the items over their own limits, and then those with the highest false-zero
        rates until the rate over all items is within its limit.
        """
        failing = _exceeds_rate(
            self.false_zero_counts, self.nonzero_graded_counts, _MAX_ITEM_FALSE_ZERO_RATE
        )
        failing |= _exceeds_rate(self.changed_counts, self.graded_counts, _MAX_ITEM_CHANGE_RATE)
        false_zero_rates = self.false_zero_counts / np.maximum(self.nonzero_graded_counts, 1)
        order = np.argsort(false_zero_rates, kind="stable")
        cumulative_counts = np.cumsum((self.false_zero_counts * (enabled & ~failing))[order])
        failing[order] |= _exceeds_rate(
            cumulative_counts, float(self.nonzero_counts.sum()), _MAX_TOTAL_FALSE_ZERO_RATE
        )
        return failing & enabled


def _exceeds_rate(
    error_counts: FloatArray, counts: FloatArray | float, max_rate: float
) -> BoolArray:
    return np.asarray(error_counts > max_rate * counts + _TOLERATED_ERROR_COUNT)


def measure_min_sizes(
    head_sizes: FloatArray,
    full_grades: FloatArray,
    grade_scaled_head: Callable[[int, float], FloatArray],
    fallback_sizes: Sequence[float],
) -> list[float]:
    """Return each item's minimum head size.

    It is above every size at which the item fails. It is below the item's fallback only at a size
    at which the item passes, so few nonzero grades never lower it.

    Args:
        head_sizes: (heads,) at full size.
        full_grades: (heads, items) at full size, NaN where withheld.
        grade_scaled_head: Returns the (items,) grades of the head with an index at a scale factor.
        fallback_sizes: (items,) minimums that hold if the heads show nothing else.
    """
    min_sizes, enabled = np.array(fallback_sizes, float), (full_grades > 0).any(axis=0)
    for previous_size, size in pairwise(HEAD_SIZES):
        eligible = size <= MAX_DOWNSCALE_FACTOR * head_sizes
        grades = np.full_like(full_grades, np.nan)
        # Only a head with a nonzero grade of an enabled item can add a false zero.
        for index in np.flatnonzero(eligible & (full_grades[:, enabled] > 0).any(axis=1)):
            grades[index] = grade_scaled_head(int(index), size / head_sizes[index])
        changes = GradeChanges.from_grades(full_grades[eligible], grades[eligible])
        failing = changes.find_failing_items(enabled)
        enabled &= ~failing
        min_sizes[failing] = np.maximum(min_sizes[failing], previous_size)
        passing = enabled & changes.find_passing_items()
        min_sizes[passing] = np.minimum(min_sizes[passing], size)
    return list(min_sizes.tolist())


def calibrate_min_head_sizes(
    grader: Grader,
    scorer: Scorer,
    head_crops: Sequence[HeadCrop],
    unchanged_items: Collection[str] = (),
) -> Grader:
    """Return `grader` with each item's `min_head_size` set by `measure_min_sizes`.

    An item's fallback is the minimum that it inherited, if any. Otherwise it is the default for
    its part, or the median size of `head_crops` if that is smaller, since its kappa was measured
    on heads of that size.

    Args:
        grader: The calibrated items.
        scorer: The fitted scorer. It scores each head at most once per entry of `HEAD_SIZES`.
        head_crops: Heads with a pose and landmarks, preferably of held-out animals. Their labels
            are not used.
        unchanged_items: Names of items with the weights and thresholds of an earlier model. They
            keep their inherited minimums, so that their predictions stay the same.
    """
    aligned_heads = [AlignedHead.from_head(crop.head, grader.scheme) for crop in head_crops]
    crops = [crop for crop, aligned in zip(head_crops, aligned_heads, strict=True) if aligned]
    head_sizes = np.array([aligned.eye_nostril_distance_px for aligned in aligned_heads if aligned])
    median_size = float(np.floor(np.median(head_sizes))) if crops else np.inf
    fallback_sizes = [
        calibration.min_head_size or min(get_default_min_size(item), median_size)
        for item, calibration in zip(grader.scale.items, grader.item_calibrations, strict=True)
    ]
    unrestricted_grader = grader.replace_min_sizes([0.0] * len(grader.item_calibrations))

    def grade_crop(crop: HeadCrop) -> FloatArray:
        (scores,), (degradations,) = scorer.predict_with_degradations([crop])
        head = unrestricted_grader.grade_head(crop.head, scores, degradations)
        return np.asarray(unrestricted_grader.apply_abstention(head, crop.image.size).grades)

    def grade_scaled_head(index: int, scale: float) -> FloatArray:
        return grade_crop(_downscale_crop(crops[index], scale))

    full_grades = np.reshape(
        list(map(grade_crop, crops)), (len(crops), len(grader.item_calibrations))
    )
    # An item without grades is not measured, and gets its fallback.
    full_grades[:, [name in unchanged_items for name in grader.scale.item_names]] = np.nan
    min_sizes = measure_min_sizes(head_sizes, full_grades, grade_scaled_head, fallback_sizes)
    return grader.replace_min_sizes(min_sizes)


def _downscale_crop(crop: HeadCrop, scale: float) -> HeadCrop:
    """Reduce the resolution of the head and its surroundings. Its coordinates do not change."""
    window = boxes.expand_box(crop.box, boxes.compute_long_side(crop.box) / 2)
    return replace(crop, image=crop.image.resample_region(window, scale))
