"""Distinguish a blink from a tightened eye, and from noise in the grades.

Dropping every frame that is graded above its neighbors would bias the mean of the graded sign
downwards. So a high grade alone is never a blink: the eye's landmarks must also show a closure.
"""

from collections.abc import Iterable, Sequence
from math import isfinite, nan
from statistics import median

from equinet.results.eye_state import EyeState

# Fractions of the eye's median opening.
_CLOSED_OPENING_FRACTION = 0.6
_NARROWED_OPENING_FRACTION = 0.9
_OUTLIER_Z_SCORE = 4
_STD_PER_MAD = 1.4826  # Of a normal distribution. MAD is the median absolute deviation.


def is_blink(eye: EyeState, window: Sequence[EyeState]) -> bool:
    """Return whether `eye` is blinking.

    Args:
        eye: The eye in the current frame.
        window: The same eye in the surrounding frames, including the current one. A closure that
            lasts for over half of them becomes the median, and so is not a blink.
    """
    median_opening = _compute_finite_median(state.opening for state in window)
    if eye.opening < _CLOSED_OPENING_FRACTION * median_opening:
        return True
    # The landmarks often follow the eyelids only partly, so a narrowed eye also counts if its
    # score is an outlier (a Hampel filter).
    median_score = _compute_finite_median(state.score for state in window)
    deviations = (abs(state.score - median_score) for state in window)
    robust_std = _STD_PER_MAD * _compute_finite_median(deviations)
    is_outlier = eye.score > median_score + _OUTLIER_Z_SCORE * robust_std
    is_narrowed = eye.opening < _NARROWED_OPENING_FRACTION * median_opening
    return eye.is_max_grade and is_outlier and is_narrowed


def _compute_finite_median(values: Iterable[float]) -> float:
    finite_values = list(filter(isfinite, values))
    return median(finite_values) if finite_values else nan
