"""Geometric measurements of a head, computed from its landmarks alone."""

from dataclasses import astuple, dataclass, fields

import numpy as np

from equinet.anatomy.pose import View
from equinet.anatomy.regions import AlignedHead
from equinet.anatomy.scheme import Region
from equinet.geometry.arrays import FloatArray, compute_nanmean, is_finite_point


@dataclass(frozen=True)
class Measurements:
    """Angles and lengths of a head. Lengths are in eye-nostril distances.

    A value is NaN if its landmarks are not visible, or the scheme has too few of them.

    Attributes:
        ear_angle: Degrees between the near ear (in the frontal view, the scheme's first ear) and
            the line from nostril to eye. Positive is backwards, or outwards in the frontal view.
        other_ear_angle: The same angle for the other ear.
        ear_spread: Distance between the tips of the ears.
        eye_opening: Height of the eye divided by its width.
        nostril_width: Extent of the nostril perpendicular to its long axis.
        nostril_length: Extent of the nostril along its long axis.
        head_size_px: The eye-nostril distance in image pixels.
    """

    ear_angle: float = np.nan
    other_ear_angle: float = np.nan
    ear_spread: float = np.nan
    eye_opening: float = np.nan
    nostril_width: float = np.nan
    nostril_length: float = np.nan
    head_size_px: float = np.nan

    def to_array(self) -> FloatArray:
        """Return the values in the order of `MEASUREMENT_NAMES`."""
        return np.array(astuple(self))


MEASUREMENT_NAMES = tuple(field.name for field in fields(Measurements))


def compute_measurements(aligned_head: AlignedHead, fill_value: float = np.nan) -> Measurements:
    """Measure a head. The values of two visible eyes or nostrils are averaged.

    Args:
        aligned_head: The head's landmarks in canonical coordinates.
        fill_value: The length or width of an eye or nostril that has too few points to define it.
    """
    layout, landmarks = aligned_head.scheme.views[aligned_head.view], aligned_head.landmarks

    def measure_part(part: str) -> FloatArray:
        """Return the (regions, 2) length and width of each region of `part`."""
        regions = layout.get_part_regions(part)
        return np.array([_measure_region(region, landmarks, fill_value) for region in regions])

    ear_axes = [
        _compute_ear_axis(landmarks[list(region.points)])
        for region in layout.get_part_regions("ear")
    ]
    missing_axis = np.full((2, 2), np.nan)  # A view may define fewer than two ears.
    near_ear, other_ear = [*ear_axes, missing_axis, missing_axis][:2]
    eye_widths, eye_heights = measure_part("eye").T
    nostril_length, nostril_width = compute_nanmean(measure_part("nostril"))
    return Measurements(
        ear_angle=_compute_ear_angle(near_ear, aligned_head),
        other_ear_angle=_compute_ear_angle(other_ear, aligned_head),
        ear_spread=float(np.linalg.norm(near_ear[1] - other_ear[1])),
        eye_opening=float(compute_nanmean(eye_heights / eye_widths.clip(1e-6))),
        nostril_width=float(nostril_width),
        nostril_length=float(nostril_length),
        head_size_px=aligned_head.eye_nostril_distance_px,
    )


def _compute_ear_axis(ear_points: FloatArray) -> FloatArray:
    """Return the (2, 2) base and tip of an ear, or NaN if a point is missing.

    `ear_points` are ordered from one edge of the base, around the tip, to the other edge.
    """
    if len(ear_points) < 3 or not is_finite_point(ear_points).all():
        return np.full((2, 2), np.nan)
    base = (ear_points[0] + ear_points[-1]) / 2
    tip = max(ear_points[1:-1], key=lambda point: float(np.linalg.norm(point - base)))
    return np.array([base, tip])


def _compute_ear_angle(ear_axis: FloatArray, aligned_head: AlignedHead) -> float:
    base, tip = ear_axis
    degrees_from_vertical = np.degrees(np.arctan2(tip[0] - base[0], base[1] - tip[1]))
    degrees = degrees_from_vertical - aligned_head.tilt_degrees
    degrees = (degrees + 180) % 360 - 180
    # In the frontal view, outwards is counterclockwise for the ear on the left of the image.
    is_mirrored = aligned_head.view is View.FRONTAL and base[0] < 0
    return float(-degrees if is_mirrored else degrees)


def _measure_region(
    region: Region, landmarks: FloatArray, fill_value: float
) -> tuple[float, float]:
    """Return the length of a region, and its width perpendicular to that length.

    The length is measured between the region's corners or, if it has none, along its longest chord.
    """
    contour = landmarks[list(region.points)]
    if not is_finite_point(contour).all():
        return np.nan, np.nan
    endpoints = landmarks[list(region.corners or region.points)]
    chords = (endpoints[:, None] - endpoints).reshape(-1, 2)
    long_axis = max(chords, key=lambda chord: float(chord @ chord))
    length = float(np.linalg.norm(long_axis))
    if not length:
        return fill_value, fill_value
    if len(set(region.points)) <= 2:
        return length, fill_value
    normal = [-long_axis[1], long_axis[0]]
    return length, float(np.ptp(contour @ normal)) / length
