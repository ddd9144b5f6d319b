"""Aligning a head to canonical coordinates by its landmarks, and cropping its regions."""

from dataclasses import dataclass

import numpy as np

from equinet.anatomy.head import Head
from equinet.anatomy.pose import View
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import LandmarkLayout, Region, Scheme
from equinet.geometry import boxes
from equinet.geometry.affine import build_flip_matrix, build_similarity_matrix, transform_points
from equinet.geometry.arrays import BoolArray, FloatArray, compute_nanmean, is_finite_point
from equinet.geometry.crops import Crop

# The angle between the eye-nostril line and the vertical after alignment. These values keep the
# region crops approximately upright.
_TILT_DEGREES = {View.FRONTAL: 0.0, View.TILTED: 20.0, View.PROFILE: 35.0}
_REGION_CONTEXT_FACTOR = 1.25  # The side of a region's crop divided by the long side of its box.
LANDMARK_NOISE_LEVELS = (0.02, 0.06)
"""The landmark noise of Hummel et al. 2020, in eye-nostril distances."""


def is_region_visible(region: Region, landmarks: FloatArray) -> bool:
    """Return whether at least half of the region's points are finite in (points, 2) `landmarks`."""
    return bool(is_finite_point(landmarks[list(region.points)]).mean() >= 0.5)


def compute_region_center(region: Region, landmarks: FloatArray) -> FloatArray:
    """Return the (2,) mean of the region's points in (points, 2) `landmarks`, ignoring NaN."""
    return compute_nanmean(landmarks[list(region.points)])


def compute_eye_nostril_distance(layout: LandmarkLayout, landmarks: FloatArray) -> float:
    """Return the distance from eye to nostril, the unit of length of Hummel et al. 2020.

    It is the mean over the visible sides of the face, or NaN if neither side is visible.
    """
    return _compute_mean_distance(*_compute_eye_and_nostril_centers(layout, landmarks))


def _compute_eye_and_nostril_centers(
    layout: LandmarkLayout, landmarks: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the (sides, 2) centers of the eyes, and those of the nostrils on the same sides."""

    def compute_centers(part: str) -> FloatArray:
        regions = layout.get_part_regions(part)
        return np.array([compute_region_center(r, landmarks) for r in regions]).reshape(-1, 2)

    eyes, nostrils = compute_centers("eye"), compute_centers("nostril")
    side_count = min(len(eyes), len(nostrils))
    return eyes[:side_count], nostrils[:side_count]


def _compute_mean_distance(eyes: FloatArray, nostrils: FloatArray) -> float:
    """Return the mean distance, with NaN instead of 0 because callers divide by it."""
    return float(compute_nanmean(np.linalg.norm(nostrils - eyes, axis=1))) or np.nan


def add_landmark_noise(
    head: Head, scheme: Scheme, noise_level: float, rng: np.random.Generator
) -> FloatArray:
    """Return the (points, 2) landmarks of `head` with uniform noise added to each coordinate.

    Args:
        head: A head with a pose and landmarks.
        scheme: The scheme of the landmarks.
        noise_level: The maximum offset, in eye-nostril distances.
        rng: The source of the noise.
    """
    assert head.pose is not None and head.landmarks is not None
    layout = scheme.get_layout(head.pose)
    max_offset_px = noise_level * compute_eye_nostril_distance(layout, head.landmarks)
    return head.landmarks + max_offset_px * rng.uniform(-1, 1, head.landmarks.shape)


@dataclass(frozen=True, eq=False)
class AlignedHead:
    """A head in canonical coordinates.

    It is upright and faces left, the eye (or the midpoint of both eyes) is at the origin, and the
    eye-nostril distance is 1.

    Attributes:
        scheme: The scheme of the landmarks.
        view: The view of the head's pose.
        matrix: (3, 3) transform from image coordinates to canonical coordinates.
        landmarks: (points, 2) canonical coordinates, NaN where not visible.
        eye_nostril_distance_px: The eye-nostril distance in image pixels.
    """

    scheme: Scheme
    view: View
    matrix: FloatArray
    landmarks: FloatArray
    eye_nostril_distance_px: float

    @classmethod
    def from_head(cls, head: Head, scheme: Scheme) -> AlignedHead | None:
        """Align `head`. Return None if it has no pose, or no landmarks of an eye and a nostril."""
        if head.pose is None or head.landmarks is None:
            return None
        view, layout = head.pose.view, scheme.get_layout(head.pose)
        flip_matrix = build_flip_matrix(0) if head.pose.is_facing_right else np.eye(3)
        left_facing_landmarks = transform_points(flip_matrix, head.landmarks)
        eyes, nostrils = _compute_eye_and_nostril_centers(layout, left_facing_landmarks)
        distance_px = _compute_mean_distance(eyes, nostrils)
        if np.isnan(distance_px):
            return None
        dx, dy = compute_nanmean(nostrils - eyes)
        degrees = np.degrees(np.arctan2(dx, dy)) + _TILT_DEGREES[view]
        similarity_matrix = build_similarity_matrix(
            compute_nanmean(eyes), np.zeros(2), 1 / distance_px, degrees
        )
        matrix = similarity_matrix @ flip_matrix
        landmarks = head.apply_transform(matrix, scheme).visible_landmarks
        return cls(scheme, view, matrix, landmarks, distance_px)

    @property
    def tilt_degrees(self) -> float:
        """The clockwise angle from the vertical to the line from nostril to eye."""
        return _TILT_DEGREES[self.view]

    def get_visible_regions(self, part: str) -> list[Region]:
        """Return the visible regions of `part`, such as one or both ears for "ear"."""
        regions = self.scheme.views[self.view].get_part_regions(part)
        return [region for region in regions if is_region_visible(region, self.landmarks)]

    def list_region_item_masks(self, scale: Scale) -> list[tuple[Region, BoolArray]]:
        """Return each visible region that `scale` grades, with an (items,) mask of its items."""
        item_parts = np.array(
            [item.part if self.view in item.views else "" for item in scale.items]
        )
        return [
            (region, item_parts == part)
            for part in dict.fromkeys(item_parts)
            for region in self.get_visible_regions(part)
        ]

    def compute_region_crop(self, region: Region, output_size: int) -> Crop:
        """Return a square crop of the image around a visible region, `output_size` pixels wide.

        In the frontal view, a region on the animal's right side is flipped to match the left side.
        """
        box = boxes.compute_bounding_box(self.landmarks[list(region.points)])
        center = boxes.compute_box_center(box)
        side_length = max(
            boxes.compute_long_side(box) * _REGION_CONTEXT_FACTOR,
            self.scheme.min_crop_sizes[region.part],
        )
        crop = Crop.from_center(center, side_length, output_size)
        crop = crop.flip_horizontal(self.view is View.FRONTAL and center[0] < 0)
        return Crop(crop.matrix @ self.matrix, crop.size)
