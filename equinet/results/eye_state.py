"""The per-frame measurements of an eye, from which blinks are detected."""

from math import nan
from typing import NamedTuple

EYE_CLOSURE_ITEM = "orbital"


class EyeState(NamedTuple):
    """An eye in one video frame. An unknown value is NaN.

    Attributes:
        opening: The eye's height divided by its width, from the landmarks.
        score: The continuous score of `EYE_CLOSURE_ITEM`.
        is_max_grade: Whether that item has the scale's highest grade.
    """

    opening: float = nan
    score: float = nan
    is_max_grade: bool = False
