"""Type aliases for the arrays that are passed between layers, and basic operations on them.

Coordinates are continuous: (0, 0) is the top-left corner of the top-left pixel of the upright
image. A missing value is NaN.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]
type ImageArray = NDArray[np.uint8]
"""(height, width, 3), RGB."""


def is_finite_point(points: FloatArray) -> BoolArray:
    """Return a (...,) mask of the (..., 2) `points` whose coordinates are both finite."""
    return np.asarray(np.isfinite(points).all(axis=-1))


def compute_softmax(logits: FloatArray) -> FloatArray:
    """Return the softmax of `logits` along the last axis."""
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=-1, keepdims=True))


def compute_nanmean(values: FloatArray, axis: int = 0) -> FloatArray:
    """Return `np.nanmean(values, axis)`, without its warning for an empty or all-NaN slice."""
    valid_mask = ~np.isnan(values)
    if valid_mask.all() and values.shape[axis]:
        return np.asarray(values.sum(axis) / values.shape[axis])
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(valid_mask, values, 0).sum(axis) / valid_mask.sum(axis))
