"""Axis-aligned boxes, as (..., 4) arrays of x0, y0, x1, y1."""

import numpy as np

from equinet.geometry.affine import transform_points
from equinet.geometry.arrays import FloatArray, is_finite_point

MIN_MATCH_IOU = 0.5
"""Two boxes with at least this IoU are considered to be of the same head."""
_MIN_REFINEMENT_POINT_COUNT = 6


def compute_bounding_box(points: FloatArray) -> FloatArray:
    """Return the (4,) bounding box of (n, 2) `points`, ignoring NaN."""
    return np.concatenate([np.fmin.reduce(points), np.fmax.reduce(points)])


def get_box_corners(box: FloatArray) -> FloatArray:
    """Return the (4, 2) corners of a (4,) box, clockwise from the top left."""
    return box[[[0, 1], [2, 1], [2, 3], [0, 3]]]


def compute_box_center(box: FloatArray) -> FloatArray:
    """Return the (..., 2) centers of (..., 4) boxes."""
    return (box[..., :2] + box[..., 2:]) / 2


def compute_box_size(box: FloatArray) -> FloatArray:
    """Return the (..., 2) widths and heights of (..., 4) boxes."""
    return box[..., 2:] - box[..., :2]


def compute_long_side(box: FloatArray) -> float:
    """Return the larger of the width and height of a (4,) box."""
    return float(compute_box_size(box).max())


def compute_box_area(box: FloatArray) -> FloatArray:
    """Return the (...,) areas of (..., 4) boxes. A box with a negative side has area 0."""
    return np.asarray(compute_box_size(box).clip(0).prod(axis=-1))


def expand_box(box: FloatArray, margin: float | FloatArray) -> FloatArray:
    """Move each edge of a (4,) box outwards by `margin`: a scalar, or (2,) for x and y."""
    return np.concatenate([box[:2] - margin, box[2:] + margin])


def transform_box(box: FloatArray, matrix: FloatArray) -> FloatArray:
    """Return the bounding box of the ellipse inscribed in `box`, after applying `matrix`.

    The bounding box of the transformed corners would overestimate the size of a rotated head.
    """
    center = transform_points(matrix, compute_box_center(box))
    half_size = np.hypot(*(matrix[:2, :2] * compute_box_size(box) / 2).T)
    return np.concatenate([center - half_size, center + half_size])


def refine_box(box: FloatArray, points: FloatArray) -> FloatArray:
    """Correct a loose or truncated detection by blending it with its landmarks' bounding box.

    Args:
        box: (4,) detected box. It is returned unchanged if too few landmarks are visible.
        points: (n, 2) landmarks, NaN where not visible.
    """
    if is_finite_point(points).sum() < _MIN_REFINEMENT_POINT_COUNT:
        return box
    landmark_box = expand_box(compute_bounding_box(points), 0.02 * compute_long_side(box))
    return 0.3 * box + 0.7 * landmark_box


def clip_box(box: FloatArray, size: tuple[int, int]) -> FloatArray:
    """Clip `box` to an image whose `size` is (width, height)."""
    return np.asarray(box.clip(0, [*size, *size]))


def compute_intersection_area(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the (...,) intersection areas of two broadcastable (..., 4) arrays of boxes."""
    top_left = np.maximum(first[..., :2], second[..., :2])
    bottom_right = np.minimum(first[..., 2:], second[..., 2:])
    return compute_box_area(np.concatenate([top_left, bottom_right], axis=-1))


def compute_iou(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the (...,) intersection over union of two broadcastable (..., 4) arrays of boxes."""
    intersection = compute_intersection_area(first, second)
    union = compute_box_area(first) + compute_box_area(second) - intersection
    return np.asarray(intersection / np.maximum(union, 1e-9))
