"""Jonkers 5.2.3.3: the five measures.

Each takes the (height, width, 3) RGB `pixels` of one region of a left-facing head.
"""

from typing import NamedTuple

import cv2
import numpy as np
from skimage.graph import MCP_Geometric
from skimage.morphology import thin

from equinet.baseline.descriptors import to_grayscale
from equinet.geometry.arrays import BoolArray, FloatArray, ImageArray

# On OpenCV's scale of 0 to 255.
_SCLERA_MAX_SATURATION = 70
_SCLERA_MIN_VALUE = 130
_DARK_THRESHOLD_OFFSET = 6  # Below the local mean.

_MIN_NOSTRIL_AREA_PX = 4
_EAR_GAMMA = 0.5
_EDGE_THRESHOLD_FRACTION = 0.3  # Of the 99th percentile of the gradient magnitude.
_MIN_EDGE_MAGNITUDE = 1e-3


class MeasureResult(NamedTuple):
    """A measure's values, and the masks of its intermediate steps for visualization."""

    values: list[float]
    intermediate_masks: dict[str, BoolArray]


def measure_sclera_fraction(pixels: ImageArray, eye_polygon: FloatArray) -> MeasureResult:
    """Measure the fraction of the (points, 2) `eye_polygon` that is bright and unsaturated."""
    empty_mask = np.zeros(pixels.shape[:2], np.uint8)
    eye_mask = cv2.fillPoly(empty_mask, [eye_polygon.round().astype(np.int32)], 1) > 0
    _, saturation, value = np.moveaxis(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV), -1, 0)
    sclera_mask = eye_mask & (saturation <= _SCLERA_MAX_SATURATION) & (value >= _SCLERA_MIN_VALUE)
    sclera_fraction = sclera_mask.sum() / max(eye_mask.sum(), 1)
    return MeasureResult([sclera_fraction], {"mask": eye_mask, "white": sclera_mask})


def measure_eye_corner_ratio(pixels: ImageArray) -> MeasureResult:
    """Measure the intersection over union of the eye's top and left boundaries.

    It is near 0 for a right-angled corner, and near 1 for a slope.
    """
    dark_mask = _segment_dark_component(pixels)
    top_boundary = dark_mask & (dark_mask.cumsum(axis=0) == 1)
    left_boundary = dark_mask & (dark_mask.cumsum(axis=1) == 1)
    intersection, union = top_boundary & left_boundary, top_boundary | left_boundary
    corner_ratio = intersection.sum() / max(int(union.sum()), 1)
    return MeasureResult(
        [corner_ratio], {"dark": dark_mask, "boundary": union, "corner": intersection}
    )


def measure_nostril_openness(pixels: ImageArray) -> MeasureResult:
    """Measure the nostril's mean convexity defect and its width, each divided by its height."""
    dark_mask = _segment_dark_component(pixels)
    if dark_mask.sum() < _MIN_NOSTRIL_AREA_PX:
        return MeasureResult([0.0, 0.0], {"dark": dark_mask})
    contours, _ = cv2.findContours(
        dark_mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )
    contour = contours[0]
    hull = cv2.convexHull(contour)
    _, _, width, height = cv2.boundingRect(contour)
    # cv2.convexityDefects rejects self-touching contours, so measure the depths directly.
    defect_depths_px = [
        cv2.pointPolygonTest(hull, point, measureDist=True)
        for point in contour.reshape(-1, 2).tolist()
    ]
    hull_mask = cv2.fillConvexPoly(np.zeros(dark_mask.shape, np.uint8), hull, 1) > 0
    return MeasureResult(
        [float(np.mean(defect_depths_px)) / height, width / height],
        {"dark": dark_mask, "defects": hull_mask & ~dark_mask},
    )


def measure_ear_direction(pixels: ImageArray) -> MeasureResult:
    """Measure in the front, middle and back third the fraction of columns with several edges."""
    gamma_corrected = ((to_grayscale(pixels) / 255) ** _EAR_GAMMA).astype(np.float32)
    blurred_image = cv2.GaussianBlur(gamma_corrected, (5, 5), 0)
    gradient_magnitude = np.hypot(
        cv2.Sobel(blurred_image, cv2.CV_32F, 1, 0), cv2.Sobel(blurred_image, cv2.CV_32F, 0, 1)
    )
    threshold = _EDGE_THRESHOLD_FRACTION * float(np.quantile(gradient_magnitude, 0.99))
    edge_mask = gradient_magnitude > max(threshold, _MIN_EDGE_MAGNITUDE)
    edges_per_column = (np.diff(edge_mask.astype(int), axis=0, prepend=0) == 1).sum(axis=0)
    has_overlap = edges_per_column >= 2
    return MeasureResult(
        [float(third.mean()) for third in np.array_split(has_overlap, 3)],
        {"edges": edge_mask, "overlap": edge_mask & has_overlap},
    )


def measure_lip_deviation(pixels: ImageArray, prune_skeleton: bool = False) -> MeasureResult:
    """Measure the mean distance of the lip's skeleton from a fitted line, in region widths.

    Args:
        prune_skeleton: Use only the skeleton's longest path, as section 6.2.2.5 proposes.
    """
    dark_mask = _segment_dark_component(pixels, window_fraction=0.2)
    skeleton = np.asarray(thin(dark_mask))
    if skeleton.sum() < 2:
        return MeasureResult([0.0], {"dark": dark_mask, "skeleton": skeleton})
    if prune_skeleton:
        skeleton = _find_longest_path(skeleton)
    points = np.argwhere(skeleton).astype(np.float32)  # (row, column)
    line = cv2.fitLine(points, cv2.DIST_HUBER, 0, 0.01, 0.01).ravel()
    row_direction, column_direction, *origin = line
    deviation_px = np.abs((points - origin) @ [-column_direction, row_direction]).mean()
    return MeasureResult(
        [float(deviation_px) / pixels.shape[1]], {"dark": dark_mask, "skeleton": skeleton}
    )


def _segment_dark_component(pixels: ImageArray, window_fraction: float = 0.9) -> BoolArray:
    """Return the mask of the largest connected component that is darker than its local mean.

    Args:
        window_fraction: The side of the averaging window, relative to the image's long side.
    """
    blurred_image = cv2.GaussianBlur(to_grayscale(pixels), (3, 3), 0)
    window_size_px = max(int(window_fraction * max(blurred_image.shape)) | 1, 3)  # Must be odd.
    dark_mask = cv2.adaptiveThreshold(
        blurred_image,
        1,
        cv2.ADAPTIVE_THRESH_MEAN_C,
        cv2.THRESH_BINARY_INV,
        window_size_px,
        _DARK_THRESHOLD_OFFSET,
    )
    background_mask = np.asarray(pixels.max(axis=-1) == 0, np.uint8)  # Alignment made it black.
    dark_mask[cv2.dilate(background_mask, np.ones((5, 5), np.uint8)) > 0] = 0
    closed_mask = cv2.morphologyEx(dark_mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    label_count, labels, statistics, _ = cv2.connectedComponentsWithStats(closed_mask)
    if label_count <= 1:  # Label 0 is the background.
        return np.zeros(labels.shape, bool)
    return np.asarray(labels == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax())


def _find_longest_path(skeleton: BoolArray) -> BoolArray:
    """Return the mask of the longest path in `skeleton`, by two shortest-path searches.

    In a tree, the point that is farthest from any point is an end of the longest path.
    """
    endpoint = tuple(np.argwhere(skeleton)[0])
    for _ in range(2):
        path_finder = MCP_Geometric(np.where(skeleton, 1.0, np.inf))
        distances, _ = path_finder.find_costs([endpoint])
        farthest_index = np.where(np.isfinite(distances), distances, -1).argmax()
        endpoint = np.unravel_index(farthest_index, skeleton.shape)
    path_mask = np.zeros_like(skeleton)
    path_mask[tuple(np.transpose(path_finder.traceback(endpoint)))] = True
    return path_mask
