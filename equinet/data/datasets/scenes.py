"""The dataset of whole scenes, for the head detector."""

from typing import NamedTuple

import numpy as np

from equinet.anatomy.head import Head
from equinet.annotations.records import Record
from equinet.data.datasets.base import HeadDataset, NumpyValue
from equinet.geometry import boxes
from equinet.geometry.affine import transform_points
from equinet.geometry.arrays import FloatArray, ImageArray
from equinet.geometry.crops import Crop
from equinet.transforms.occlusion import add_occluder
from equinet.transforms.warp import jitter_crop, sample_rotation_degrees

_MOSAIC_PROBABILITY = 0.4
_OCCLUSION_PROBABILITY = 0.25
_RANDOM_CROP_PROBABILITY = 0.1  # A random crop ignores the position of the head.
_MIN_HEAD_FRACTION = 0.1  # Long side of the head box divided by that of the crop.
_MIN_VISIBLE_AREA_FRACTION = 0.4  # A head with no more of its box inside the crop has no target.
_MISSING_BOX = np.full(4, np.nan)


class SceneExample[Array](NamedTuple):
    """An example, or a batch of examples, for the detector.

    Attributes:
        image: (size, size, 3) uint8 RGB image.
        boxes: (2, 4) head boxes with coordinates in [0, 1], padded with NaN.
        is_fully_labeled: Whether the image is known to contain no head other than `boxes`.
    """

    image: Array
    boxes: Array
    is_fully_labeled: Array


class SceneDataset(HeadDataset[SceneExample[NumpyValue]]):
    """One scene per record, augmented by scale jitter, background crops and two-image mosaics."""

    def build_example(
        self, example_index: int, rng: np.random.Generator
    ) -> SceneExample[NumpyValue]:
        record = self.records[example_index]
        if self.strength and rng.random() < _MOSAIC_PROBABILITY:
            right_record = self.records[int(rng.integers(len(self)))]
            image, head_boxes = self._build_mosaic(record, right_record, rng)
            is_fully_labeled = record.is_background and right_record.is_background
        else:
            image, head_box = self._extract_tile(record, self.size, rng)
            head_boxes = np.stack([head_box, _MISSING_BOX])
            is_fully_labeled = record.is_background

        if self.strength:
            if rng.random() < _OCCLUSION_PROBABILITY:
                center = rng.uniform(0, self.size, 2)
                radii = self.size * rng.uniform(0.03, 0.13, 2)
                image, _ = add_occluder(image, center, radii, rng)
            image = self.augment_colors(image, rng)
        normalized_boxes = (head_boxes / self.size).astype(np.float32)
        return SceneExample(image, normalized_boxes, np.bool_(is_fully_labeled))

    def _build_mosaic(
        self, left_record: Record, right_record: Record, rng: np.random.Generator
    ) -> tuple[ImageArray, FloatArray]:
        """Return two tiles side by side, and their (2, 4) head boxes in pixels."""
        left_width = int(self.size * rng.uniform(0.35, 0.65))
        left_image, left_box = self._extract_tile(left_record, left_width, rng)
        right_image, right_box = self._extract_tile(right_record, self.size - left_width, rng)
        head_boxes = np.stack([left_box, right_box])
        head_boxes[1, ::2] += left_width
        return np.hstack([left_image, right_image]), head_boxes

    def _extract_tile(
        self, record: Record, width: int, rng: np.random.Generator
    ) -> tuple[ImageArray, FloatArray]:
        """Return a (size, width, 3) crop, and its head box in pixels or `_MISSING_BOX`."""
        scene = self.load_image(record)
        if self.strength:
            crop = _sample_scene_crop(scene.box, record.head.box, (width, self.size), rng)
            crop = jitter_crop(
                crop,
                rng,
                max_log_zoom=0,
                max_degrees=15 * self.strength,
                max_shift_fraction=0.03 * self.strength,
                max_log_stretch=0.25 * self.strength,
                base_degrees=sample_rotation_degrees(rng),
            )
            crop = crop.flip_horizontal(rng.random() < 0.5)
        else:
            crop = Crop.from_head_box(scene.box, self.size, context=1)
        return scene.extract_crop(crop), _compute_target_box(record.head, crop)


def _sample_scene_crop(
    image_box: FloatArray,
    head_box: FloatArray | None,
    output_size: tuple[int, int],
    rng: np.random.Generator,
) -> Crop:
    """Sample a crop that contains `head_box` or, occasionally, a random point of the image."""
    full_image_scale = max(output_size) / boxes.compute_long_side(image_box)
    if head_box is None or rng.random() < _RANDOM_CROP_PROBABILITY:
        scale = full_image_scale * np.exp(rng.uniform(-0.2, 1.0))
        required_box: FloatArray = np.tile(rng.uniform(0, image_box[2:]), 2)
    else:
        max_scale = 0.95 * (output_size / boxes.compute_box_size(head_box)).min()
        min_scale = _MIN_HEAD_FRACTION * max(output_size) / boxes.compute_long_side(head_box)
        if rng.random() < 0.8:  # Scales far below `full_image_scale` show mostly padding.
            min_scale = max(min_scale, 0.7 * full_image_scale)
        min_scale = min(min_scale, 0.8 * max_scale)
        scale = np.exp(rng.uniform(np.log(min_scale), np.log(max_scale)))
        required_box = head_box
    source_size = np.array(output_size) / scale
    top_left = rng.random(2) * (image_box[2:] - source_size)
    top_left = np.minimum(np.maximum(top_left, required_box[2:] - source_size), required_box[:2])
    return Crop.from_box_resized(np.concatenate([top_left, top_left + source_size]), output_size)


def _compute_target_box(head: Head, crop: Crop) -> FloatArray:
    """Return the head box in crop coordinates, or `_MISSING_BOX` if too little of it is inside."""
    if head.box is None:
        return _MISSING_BOX
    box = boxes.transform_box(head.box, crop.matrix)
    # After a diagonal rotation, an axis-aligned box is a poor estimate of the head's extent.
    scaled_cos, scaled_sin = np.abs(crop.matrix[0, :2])
    is_diagonal = min(scaled_cos, scaled_sin) > 0.35 * max(scaled_cos, scaled_sin)
    if is_diagonal and head.landmarks is not None:
        box = boxes.refine_box(box, transform_points(crop.matrix, head.landmarks))
    clipped_box = boxes.clip_box(box, crop.size)
    min_visible_area = _MIN_VISIBLE_AREA_FRACTION * boxes.compute_box_area(box)
    return clipped_box if boxes.compute_box_area(clipped_box) > min_visible_area else _MISSING_BOX
