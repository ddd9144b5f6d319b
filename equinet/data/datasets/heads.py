"""Datasets of head crops, for the pose classifier and the landmark network."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from equinet.anatomy.head import Head
from equinet.anatomy.pose import POSES, View
from equinet.annotations.records import Record
from equinet.data.datasets.base import HeadDataset, NumpyValue
from equinet.geometry import boxes
from equinet.geometry.arrays import BoolArray, FloatArray, ImageArray, is_finite_point
from equinet.geometry.crops import Crop
from equinet.io.image import HeadCrop
from equinet.transforms.occlusion import add_occluder, truncate_image
from equinet.transforms.warp import jitter_crop, sample_rotation_degrees

_OCCLUSION_PROBABILITY = 0.25
_TRUNCATION_PROBABILITY = 0.1
_HEADS_PER_OFF_HEAD_NEGATIVE = 10
_MIN_HEADS_PER_BACKGROUND_NEGATIVE = 4
_NEGATIVE_CANDIDATE_COUNT = 30


class ClassificationExample[Array](NamedTuple):
    """An example, or a batch of examples, for an image classifier.

    Attributes:
        image: (size, size, 3) uint8 RGB image.
        label: Class index, or -1 if unlabelled.
    """

    image: Array
    label: Array


class LandmarkExample[Array](NamedTuple):
    """An example, or a batch of examples, for the landmark network.

    Attributes:
        image: (size, size, 3) uint8 RGB image.
        points: (channels, 2) coordinates in [0, 1]; NaN if unlabelled or outside the image.
        visibility: (channels,) 1 if visible, 0 if hidden or occluded, NaN for other views' points.
        pose: Index in `POSES`, or -1 if unlabelled.
        is_equine: 1 for a labelled head, 0 for a negative example.
    """

    image: Array
    points: Array
    visibility: Array
    pose: Array
    is_equine: Array


class PoseDataset(HeadDataset[ClassificationExample[NumpyValue]]):
    """One head crop per record, labelled with the index of its pose in `POSES`."""

    def build_example(
        self, example_index: int, rng: np.random.Generator
    ) -> ClassificationExample[NumpyValue]:
        head_crop = self.sample_head_crop(self.records[example_index], rng, self.size)
        image, head = _extract_jittered_crop(self, head_crop, rng)
        if self.strength:
            image = self.augment_colors(image, rng)
        return ClassificationExample(image, _encode_pose(head))


@dataclass(eq=False, kw_only=True)
class LandmarkDataset(HeadDataset[LandmarkExample[NumpyValue]]):
    """Head crops with landmarks, followed by negative examples that show no equine head.

    The examples are ordered: labelled heads, off-head crops of their images, background crops.

    Attributes:
        proposals: Hard negatives: the detector's (n, 4) top-scoring boxes in background images.
        head_records: The records that have a head.
        background_records: The records whose images show no equine.
    """

    proposals: Mapping[Record, FloatArray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.head_records = [record for record in self.records if not record.is_background]
        self.background_records = [record for record in self.records if record.is_background]

    @property
    def _first_background_index(self) -> int:
        head_count = len(self.head_records)
        return head_count + head_count // _HEADS_PER_OFF_HEAD_NEGATIVE

    def __len__(self) -> int:
        max_background_count = len(self.head_records) // _MIN_HEADS_PER_BACKGROUND_NEGATIVE
        background_count = min(len(self.background_records), max_background_count)
        return self._first_background_index + background_count

    def build_example(
        self, example_index: int, rng: np.random.Generator
    ) -> LandmarkExample[NumpyValue]:
        is_equine = example_index < len(self.head_records)
        if is_equine:
            head_crop = self.sample_head_crop(self.head_records[example_index], rng, self.size)
        elif example_index < self._first_background_index:
            head_crop = self._sample_negative_crop(self.head_records, rng)
        else:
            head_crop = self._sample_negative_crop(self.background_records, rng)
        base_degrees = sample_rotation_degrees(rng) if self.strength else 0
        image, head = _extract_jittered_crop(self, head_crop, rng, base_degrees)

        landmarks = head.landmarks
        if landmarks is None:  # A random point gives negatives the same occlusion as heads.
            landmarks = rng.uniform(0, self.size, (1, 2))
        is_in_bounds = (np.abs(landmarks / self.size - 0.5) < 0.5).all(axis=1)
        is_inside = is_finite_point(landmarks) & is_in_bounds
        is_visible = is_inside.copy()
        if self.strength and is_inside.any():
            image, occlusion_mask = self._occlude_image(
                image, rng.choice(landmarks[is_inside]), rng
            )
            columns, rows = landmarks[is_inside].astype(int).T
            is_visible[is_inside] = ~occlusion_mask[rows, columns]
            image = self.augment_colors(image, rng)

        points = np.full((self.scheme.channel_count, 2), np.nan, np.float32)
        visibility = np.full(self.scheme.channel_count, np.nan, np.float32)
        if is_equine:
            view = head.pose.view if head.pose else View.FRONTAL
            channel_indices = self.scheme.get_channel_indices(view)
            points[channel_indices[is_inside]] = landmarks[is_inside] / self.size
            visibility[channel_indices] = is_visible
        return LandmarkExample(image, points, visibility, _encode_pose(head), np.float32(is_equine))

    def _occlude_image(
        self, image: ImageArray, point: FloatArray, rng: np.random.Generator
    ) -> tuple[ImageArray, BoolArray]:
        """Randomly occlude `point` or truncate the head. Also return the mask of hidden pixels."""
        random_value = rng.random()
        if random_value < _OCCLUSION_PROBABILITY:
            return add_occluder(image, point, self.size * rng.uniform(0.03, 0.16, 2), rng)
        if random_value < _OCCLUSION_PROBABILITY + _TRUNCATION_PROBABILITY:
            center = np.full(2, self.size / 2)
            return truncate_image(image, center, self.size * rng.uniform(0.08, 0.35), rng)
        return image, np.zeros(image.shape[:2], bool)

    def _sample_negative_crop(self, records: list[Record], rng: np.random.Generator) -> HeadCrop:
        """Sample one of `records`, and a box in it: a proposal, or a square that avoids a head."""
        record = records[rng.integers(len(records))]
        proposal_boxes = np.asarray(self.proposals.get(record, ()))
        if len(proposal_boxes):
            return HeadCrop(self.load_image(record), Head(rng.choice(proposal_boxes)))

        box_sizes = min(record.size) * rng.uniform(0.1, 0.6, (_NEGATIVE_CANDIDATE_COUNT, 1))
        top_left_corners = rng.uniform(0, np.array(record.size) - box_sizes)
        candidate_boxes = np.hstack([top_left_corners, top_left_corners + box_sizes])
        if record.head.box is not None:
            head_ious = boxes.compute_iou(candidate_boxes, record.head.box).round(2)
            candidate_boxes = candidate_boxes[np.argsort(head_ious, stable=True)]
        return HeadCrop(self.load_image(record), Head(candidate_boxes[0]))


def _extract_jittered_crop(
    dataset: HeadDataset, head_crop: HeadCrop, rng: np.random.Generator, base_degrees: float = 0.0
) -> tuple[ImageArray, Head]:
    """Return the network's input image, and the head's labels in its coordinates."""
    crop = Crop.from_head_box(head_crop.box, dataset.size)
    if strength := dataset.strength:
        crop = jitter_crop(
            crop,
            rng,
            max_log_zoom=0.2 * strength,
            max_degrees=40 * strength,
            max_shift_fraction=0.07 * strength,
            max_log_stretch=0.2 * strength,
            base_degrees=base_degrees,
        )
        crop = crop.flip_horizontal(rng.random() < 0.5)
    image = head_crop.image.extract_crop(crop)
    return image, head_crop.head.apply_transform(crop.matrix, dataset.scheme)


def _encode_pose(head: Head) -> np.int64:
    return np.int64(POSES.index(head.pose) if head.pose else -1)
