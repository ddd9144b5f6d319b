"""Smooth one item's score and grade along a track.

The score is a moving average, which preserves the mean where a median would not. The grade has
hysteresis: thresholding the average would still flicker wherever it lies near a threshold.
"""

from bisect import bisect_left
from collections.abc import Sequence
from math import sqrt
from statistics import fmean

# Each of these durations falls between two frames at the default rate, since frame times jitter.
SMOOTHING_RADIUS_S = 0.9
_AVERAGING_RADIUS_S = 0.5
_MIN_LOOKAHEAD_S = 0.3

_HYSTERESIS_STANDARD_ERRORS = 2


def smooth_score_and_grade(
    samples: Sequence[tuple[float, float]], previous_grade: int | None, thresholds: Sequence[float]
) -> tuple[float, int]:
    """Return the smoothed score and the grade of the current frame.

    Args:
        samples: (offset_s, score) of each frame within `SMOOTHING_RADIUS_S`, in time order. The
            current frame has offset 0.
        previous_grade: The latest earlier grade within `SMOOTHING_RADIUS_S`, if any. It is kept
            unless the upcoming scores contradict it.
        thresholds: The scores that separate consecutive grades.
    """
    smoothed_score = fmean(
        score for offset_s, score in samples if abs(offset_s) < _AVERAGING_RADIUS_S
    )
    upcoming_scores = [score for offset_s, score in samples if offset_s >= 0]
    # Where a track ends or pauses, too few frames follow to distinguish a change from noise.
    has_lookahead = samples[-1][0] >= _MIN_LOOKAHEAD_S
    decision_scores = upcoming_scores if has_lookahead else [score for _, score in samples]
    mean, count = fmean(decision_scores), len(decision_scores)
    if previous_grade is not None:
        variance = sum((score - mean) ** 2 for score in decision_scores) / max(count - 1, 1)
        margin = _HYSTERESIS_STANDARD_ERRORS * sqrt(variance / count)
        # The interval includes the current score, so that the grade does not change before the
        # first frame that shows the change.
        current_score = upcoming_scores[0]
        min_grade = bisect_left(thresholds, min(mean - margin, current_score))
        max_grade = bisect_left(thresholds, max(mean + margin, current_score))
        if min_grade <= previous_grade <= max_grade:
            return smoothed_score, previous_grade
    return smoothed_score, bisect_left(thresholds, mean)
