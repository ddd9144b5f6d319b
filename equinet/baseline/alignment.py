"""Hummel IV-C and IV-D: alignment to a consensus shape, background removal and region crops."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from equinet.anatomy.head import Head
from equinet.anatomy.pose import View
from equinet.anatomy.regions import AlignedHead, add_landmark_noise, compute_eye_nostril_distance
from equinet.anatomy.scheme import Region, Scheme
from equinet.geometry import boxes
from equinet.geometry.affine import build_flip_matrix, fit_similarity, transform_points
from equinet.geometry.arrays import FloatArray, ImageArray, is_finite_point
from equinet.geometry.crops import Crop
from equinet.geometry.procrustes import compute_mean_shape, impute_missing_points
from equinet.io.image import HeadCrop, ImagePyramid

FACE_PARTS = ("ear", "eye", "nostril", "mouth")
MIN_IMAGES_PER_VIEW = 5
"""A view with fewer labelled images gets no model."""

_ARRAY_PREFIX = "consensus"
# The paper's (width, height) of the consensus shape.
_MAX_SHAPE_SIZES_PX = {
    View.FRONTAL: (243, 542),
    View.TILTED: (1358, 2424),
    View.PROFILE: (363, 403),
}
_REGION_MARGIN = 0.02  # In eye-nostril distances.
_OUTLINE_MARGIN = 0.08  # In eye-nostril distances.
_IMAGE_MARGIN = 0.3  # Around the consensus shape, as a fraction of its long side.
_MIN_VISIBLE_FRACTION = 0.25  # Of a view's heads, for a point to be part of that view's shape.
_MIN_ALIGNMENT_POINT_COUNT = 3


def get_left_facing_transform(head: Head) -> FloatArray:
    """Return a (3, 3) horizontal flip if `head` faces right, and otherwise the identity."""
    return build_flip_matrix(0) if head.pose and head.pose.is_facing_right else np.eye(3)


def mask_rare_landmarks(shapes: FloatArray) -> FloatArray:
    """Return the (heads, points, 2) `shapes` with NaN for the points that few of them show."""
    is_common = is_finite_point(shapes).mean(axis=0) >= _MIN_VISIBLE_FRACTION
    return np.where(is_common[:, None], shapes, np.nan)


@dataclass(frozen=True, eq=False)
class AlignedFace:
    """A left-facing head, aligned to its view's consensus shape, on a black background.

    Attributes:
        landmarks: (points, 2) in pixels of `image`. Missing points are imputed from the consensus.
        regions: The regions of `FACE_PARTS` that the consensus shape has points for.
        eye_nostril_distance: That of the consensus shape, in pixels.
    """

    image: ImagePyramid
    view: View
    landmarks: FloatArray
    regions: tuple[Region, ...]
    eye_nostril_distance: float

    def get_region_landmarks(self, region: Region) -> FloatArray:
        """Return the (points, 2) landmarks of `region`."""
        return self.landmarks[list(region.points)]

    def compute_region_box(self, region: Region, margin: float = _REGION_MARGIN) -> FloatArray:
        """Return the bounding box of `region`, expanded by `margin` eye-nostril distances."""
        box = boxes.compute_bounding_box(self.get_region_landmarks(region))
        return boxes.expand_box(box, margin * self.eye_nostril_distance)

    def extract_region_crop(
        self, region: Region, size: tuple[int, int] | None = None
    ) -> ImageArray:
        """Return the region's pixels, resized to the (width, height) `size` if there is one."""
        box = self.compute_region_box(region)
        width, height = np.ceil(boxes.compute_box_size(box)).astype(int).tolist()
        return self.image.extract_crop(Crop.from_box_resized(box, size or (width, height)))


@dataclass(frozen=True, eq=False)
class Aligner:
    """Aligns heads to the Procrustes mean of their view.

    Attributes:
        consensus_shapes: Per view, (points, 2) in pixels of the aligned image.
    """

    scheme: Scheme
    consensus_shapes: dict[View, FloatArray]

    @classmethod
    def fit(cls, heads: Sequence[Head], scheme: Scheme) -> Aligner:
        """Compute the consensus shape of each view that has `MIN_IMAGES_PER_VIEW` usable heads."""
        consensus_shapes = {}
        for view in scheme.views:
            shapes, distances_px = [], []
            for head in heads:
                aligned_head = AlignedHead.from_head(head, scheme)
                if aligned_head and aligned_head.view is view:
                    left_facing_head = head.apply_transform(get_left_facing_transform(head), scheme)
                    shapes.append(left_facing_head.visible_landmarks)
                    distances_px.append(aligned_head.eye_nostril_distance_px)
            if len(shapes) >= MIN_IMAGES_PER_VIEW:
                consensus_shapes[view] = _compute_consensus_shape(
                    np.stack(shapes), distances_px, scheme, view
                )
        return cls(scheme, consensus_shapes)

    @classmethod
    def from_arrays(cls, scheme: Scheme, arrays: Mapping[str, FloatArray]) -> Aligner:
        """Restore an aligner from a stage's `arrays`, which include those of `to_arrays`."""
        consensus_shapes = {}
        for key, shape in arrays.items():
            prefix, _, view_name = key.partition("/")
            if prefix == _ARRAY_PREFIX:
                consensus_shapes[View(view_name)] = shape
        return cls(scheme, consensus_shapes)

    def to_arrays(self) -> dict[str, FloatArray]:
        """Return the consensus shapes by their keys in a stage's `arrays`."""
        return {f"{_ARRAY_PREFIX}/{view}": shape for view, shape in self.consensus_shapes.items()}

    def get_regions(self, view: View) -> tuple[Region, ...]:
        """Return the regions of `FACE_PARTS` that have a point in the view's consensus shape."""
        has_point = is_finite_point(self.consensus_shapes[view])
        return tuple(
            region
            for region in self.scheme.views[view].regions
            if region.part in FACE_PARTS and has_point[list(region.points)].any()
        )

    def can_align(self, head: Head) -> bool:
        """Return whether `head` has usable landmarks, and its view a consensus shape."""
        aligned_head = AlignedHead.from_head(head, self.scheme)
        return aligned_head is not None and aligned_head.view in self.consensus_shapes

    def align_face(self, head_crop: HeadCrop) -> AlignedFace:
        """Warp a head that passes `can_align` to the consensus shape, and mask its background."""
        view = head_crop.pose.view
        consensus_shape, layout = self.consensus_shapes[view], self.scheme.views[view]
        flip_matrix = get_left_facing_transform(head_crop.head)
        left_facing_head = head_crop.head.apply_transform(flip_matrix, self.scheme)

        points = left_facing_head.visible_landmarks
        shared_point_count = (is_finite_point(points) & is_finite_point(consensus_shape)).sum()
        if shared_point_count < _MIN_ALIGNMENT_POINT_COUNT:
            points = np.asarray(left_facing_head.landmarks)  # Includes the hidden points.
        similarity_matrix = fit_similarity(points, consensus_shape)
        landmarks = impute_missing_points(
            transform_points(similarity_matrix, points), consensus_shape
        )

        # The shape's top left corner is the margin, which is repeated on the opposite sides.
        box = boxes.compute_bounding_box(consensus_shape)
        width, height = np.ceil(box[2:] + box[:2]).astype(int).tolist()
        crop = Crop(similarity_matrix @ flip_matrix, (width, height))

        distance_px = compute_eye_nostril_distance(layout, consensus_shape)
        if head_crop.mask_path:
            mask_image = ImagePyramid.from_file(head_crop.mask_path)
            foreground_mask = _warp_mask(mask_image, head_crop.image, crop)
        else:
            outline = landmarks[list(layout.outline)]
            foreground_mask = _draw_outline_mask(outline, crop.size, _OUTLINE_MARGIN * distance_px)
        pixels = head_crop.image.extract_crop(crop) * foreground_mask[..., None]
        return AlignedFace(
            ImagePyramid.from_array(pixels), view, landmarks, self.get_regions(view), distance_px
        )


def perturb_head_crop(
    head_crop: HeadCrop, scheme: Scheme, noise_level: float, rng: np.random.Generator
) -> HeadCrop:
    """Return `head_crop` with noise on its landmarks, which is the paper's augmentation.

    A coordinate that the noise would move out of the image keeps its value.
    """
    head = head_crop.head
    noisy_landmarks = add_landmark_noise(head, scheme, noise_level, rng)
    is_in_image = (noisy_landmarks >= 0) & (noisy_landmarks <= head_crop.image.size)
    landmarks = np.where(is_in_image, noisy_landmarks, np.asarray(head.landmarks))
    return replace(head_crop, head=replace(head, landmarks=landmarks))


def _compute_consensus_shape(
    shapes: FloatArray, eye_nostril_distances_px: Sequence[float], scheme: Scheme, view: View
) -> FloatArray:
    """Return the mean of `shapes` at the median head's size or the paper's, if that is smaller."""
    mean_shape = compute_mean_shape(mask_rare_landmarks(shapes))
    mean_distance = compute_eye_nostril_distance(scheme.views[view], mean_shape)
    median_scale = np.median(eye_nostril_distances_px) / mean_distance
    mean_size = boxes.compute_box_size(boxes.compute_bounding_box(mean_shape))
    max_scales = _MAX_SHAPE_SIZES_PX[view] / mean_size
    scaled_shape = mean_shape * min(median_scale, *max_scales)

    box = boxes.compute_bounding_box(scaled_shape)
    margin_px = _IMAGE_MARGIN * boxes.compute_long_side(box)
    return np.asarray((scaled_shape - box[:2] + margin_px).round(2))


def _draw_outline_mask(outline: FloatArray, size: tuple[int, int], margin_px: float) -> ImageArray:
    """Return a 0/1 mask of (width, height) `size`: the convex hull of `outline` plus a margin."""
    hull = cv2.convexHull(outline[is_finite_point(outline)].round().astype(np.int32))
    mask = np.zeros(size[::-1], np.uint8)
    cv2.fillConvexPoly(mask, hull, 1)
    cv2.polylines(mask, [hull], isClosed=True, color=1, thickness=max(round(2 * margin_px), 1))
    return mask


def _warp_mask(mask: ImagePyramid, image: ImagePyramid, crop: Crop) -> ImageArray:
    """Return the 0/1 `crop` of a user's `mask` for `image`. Their resolutions may differ."""
    image_to_mask = np.diag([*np.divide(mask.size, image.size), 1.0])
    binary_pixels = (mask.pixels > mask.pixels.max() // 2).astype(np.uint8) * np.uint8(255)
    warped_pixels = ImagePyramid(binary_pixels, image.size, image_to_mask).extract_crop(crop)
    return np.asarray(warped_pixels.max(axis=-1) > 127, np.uint8)
