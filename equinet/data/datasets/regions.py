"""The dataset of ear, eye, nostril and mouth crops, for the pain scorer."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from equinet.anatomy.head import Head
from equinet.anatomy.pose import View
from equinet.anatomy.regions import LANDMARK_NOISE_LEVELS, AlignedHead, add_landmark_noise
from equinet.anatomy.scale import DegradationType, Scale
from equinet.anatomy.scheme import Region
from equinet.anatomy.shape_features import compute_geometry_features
from equinet.annotations.records import Record
from equinet.data.datasets.base import HeadDataset, NumpyValue
from equinet.geometry import boxes
from equinet.geometry.affine import build_flip_matrix, build_similarity_matrix, transform_points
from equinet.geometry.arrays import BoolArray, FloatArray, ImageArray
from equinet.geometry.crops import Crop
from equinet.io.image import ImagePyramid
from equinet.transforms.occlusion import add_distractor, degrade_region
from equinet.transforms.photometric import apply_photometric_augmentation
from equinet.transforms.warp import jitter_crop

_DEGRADATION_PROBABILITIES = {
    DegradationType.OCCLUDED: 0.1,
    DegradationType.TRUNCATED: 0.06,
    DegradationType.BLURRED: 0.05,
    DegradationType.UNDEREXPOSED: 0.02,
}
_DISTRACTOR_PROBABILITY = 0.1  # Among the examples that are not degraded.


class RegionExample[Array](NamedTuple):
    """An example, or a batch of examples, for the pain scorer.

    Attributes:
        image: (size, size, 3) uint8 RGB crop of one region.
        geometry: (features,) shape features of the whole head; NaN where landmarks are hidden.
        grades: (items,) grades; NaN for items that are unlabelled or belong to another region.
        readability: (items + degradation types,) whether each item is readable, followed by the
            one-hot `DegradationType`; NaN where there is no target.
        fold_index: The fold that holds this example out of its training, or -1 if none does.
    """

    image: Array
    geometry: Array
    grades: Array
    readability: Array
    fold_index: Array


@dataclass(eq=False, kw_only=True)
class RegionDataset(HeadDataset[RegionExample[NumpyValue]]):
    """One example for each visible region of each graded head.

    Attributes:
        scale: The scale whose items are graded.
        fold_by_record: The fold index of each record, below `fold_count`; empty for a single fold.
        fold_count: Number of cross-validation folds.
        empty_is_unreadable: Whether a missing grade is a label that its item is unreadable.
        record_indices: For each example, the index of its record in `records`.
        regions: For each example, its region.
        item_masks: For each example, the (items,) mask of the items that its region shows.
    """

    scale: Scale
    fold_by_record: Mapping[Record, int] = field(default_factory=dict)
    fold_count: int = 1
    empty_is_unreadable: bool = False

    def __post_init__(self) -> None:
        self.record_indices: list[int] = []
        self.regions: list[Region] = []
        self.item_masks: list[BoolArray] = []
        self._head_size_px_by_record: dict[Record, int] = {}
        for record_index, record in enumerate(self.records):
            aligned_head = AlignedHead.from_head(record.head, self.scheme)
            if aligned_head is None:
                continue
            self._head_size_px_by_record[record] = self._compute_head_size_px(record, aligned_head)
            grades = np.asarray(record.head.grades)
            for region, item_mask in aligned_head.list_region_item_masks(self.scale):
                if self._has_unreadable_labels(record) or np.isfinite(grades[item_mask]).any():
                    self.record_indices.append(record_index)
                    self.regions.append(region)
                    self.item_masks.append(item_mask)

    def __len__(self) -> int:
        return len(self.record_indices)

    def get_record_index(self, example_index: int) -> int:
        return self.record_indices[example_index]

    def build_example(
        self, example_index: int, rng: np.random.Generator
    ) -> RegionExample[NumpyValue]:
        record = self.records[self.record_indices[example_index]]
        region = self.regions[example_index]
        head_crop = self.sample_head_crop(record, rng, self._head_size_px_by_record[record])
        aligned_head, geometry = self._augment_landmarks(head_crop.head, rng)
        crop = self._sample_region_crop(region, aligned_head, rng)

        degradation = _sample_degradation(rng) if self.strength else None
        if degradation or (self.strength and rng.random() < _DISTRACTOR_PROBABILITY):
            # The landmarks that are predicted for a partly hidden region are off its center.
            crop = jitter_crop(
                crop,
                rng,
                max_log_zoom=0.1 * self.strength,
                max_degrees=0,
                max_shift_fraction=0.08 * self.strength,
            )
            region_box = _compute_region_box(region, aligned_head, crop)
            image = _extract_corrupted_crop(head_crop.image, crop, region_box, degradation, rng)
        else:
            image = head_crop.image.extract_crop(crop)
        if self.strength and degradation is not DegradationType.UNDEREXPOSED:
            image = apply_photometric_augmentation(image, rng, preserve_detail=True)

        grades, readability = self._build_targets(
            record, self.item_masks[example_index], degradation
        )
        fold_index = np.int64(self.fold_by_record.get(record, -1))
        return RegionExample(image, geometry, grades, readability, fold_index)

    def _compute_head_size_px(self, record: Record, aligned_head: AlignedHead) -> int:
        """Return the head size at which the smallest region is `size` pixels wide.

        Loading the head at this size loses no detail that a crop of the original image would have.
        """
        min_relative_crop_size = min(self.scheme.min_crop_sizes.values())
        min_crop_size_px = aligned_head.eye_nostril_distance_px * min_relative_crop_size
        head_size_px = boxes.compute_long_side(np.asarray(record.head.box))
        return round(self.size * head_size_px / min_crop_size_px)

    def _has_unreadable_labels(self, record: Record) -> bool:
        """Return whether a missing grade in `record` means that a rater found it unreadable."""
        has_unanswered_items = record.user_columns.get("unanswered")  # Set by the grading page.
        is_fully_rated = not (record.has_predicted_grades or has_unanswered_items)
        return self.empty_is_unreadable and is_fully_rated

    def _augment_landmarks(
        self, head: Head, rng: np.random.Generator
    ) -> tuple[AlignedHead, FloatArray]:
        """Return the alignment for cropping and the geometry features, with independent noise."""
        cropping_head = geometry_head = head
        if self.strength:
            cropping_noise_level = self.strength * rng.choice(LANDMARK_NOISE_LEVELS)
            cropping_head = self._add_noise(head, cropping_noise_level, rng)
            # The geometry gets less noise: the paper's 6% is about the whole opening of an eye.
            geometry_noise_level = self.strength * LANDMARK_NOISE_LEVELS[0] / 2
            geometry_head = self._add_noise(head, geometry_noise_level, rng)
            if head.pose and head.pose.view is View.FRONTAL and rng.random() < 0.5:
                geometry_head = geometry_head.apply_transform(build_flip_matrix(0), self.scheme)
        cropping_alignment = AlignedHead.from_head(cropping_head, self.scheme)
        geometry_alignment = AlignedHead.from_head(geometry_head, self.scheme)
        assert cropping_alignment is not None and geometry_alignment is not None
        return cropping_alignment, compute_geometry_features(geometry_alignment)

    def _add_noise(self, head: Head, noise_level: float, rng: np.random.Generator) -> Head:
        return replace(head, landmarks=add_landmark_noise(head, self.scheme, noise_level, rng))

    def _sample_region_crop(
        self, region: Region, aligned_head: AlignedHead, rng: np.random.Generator
    ) -> Crop:
        crop = aligned_head.compute_region_crop(region, self.size)
        if not self.strength:
            return crop
        return jitter_crop(
            crop,
            rng,
            max_log_zoom=0.08 * self.strength,
            max_degrees=10 * self.strength,
            max_shift_fraction=0.0,
        )

    def _build_targets(
        self, record: Record, item_mask: BoolArray, degradation: DegradationType | None
    ) -> tuple[FloatArray, FloatArray]:
        """Return the `grades` and `readability` fields of a `RegionExample`."""
        if degradation:
            grades = np.full(len(item_mask), np.nan)
            degradation_targets = np.array([degradation is kind for kind in DegradationType])
        else:
            grades = np.where(item_mask, np.asarray(record.head.grades), np.nan)
            degradation_targets = np.full(len(DegradationType), np.nan)
        is_readable = np.isfinite(grades)
        has_target = (
            item_mask if degradation or self._has_unreadable_labels(record) else is_readable
        )
        readability = np.append(np.where(has_target, is_readable, np.nan), degradation_targets)
        return grades.astype(np.float32), readability.astype(np.float32)


def _sample_degradation(rng: np.random.Generator) -> DegradationType | None:
    outcomes = [*_DEGRADATION_PROBABILITIES, None]
    probabilities = list(_DEGRADATION_PROBABILITIES.values())
    probabilities.append(1 - sum(probabilities))
    return outcomes[int(rng.choice(len(outcomes), p=probabilities))]


def _compute_region_box(region: Region, aligned_head: AlignedHead, crop: Crop) -> FloatArray:
    """Return the bounding box of the landmarks of `region`, in the coordinates of `crop`."""
    aligned_to_crop = crop.matrix @ np.linalg.inv(aligned_head.matrix)
    aligned_points = aligned_head.landmarks[list(region.points)]
    return boxes.compute_bounding_box(transform_points(aligned_to_crop, aligned_points))


def _extract_corrupted_crop(
    source_image: ImagePyramid,
    crop: Crop,
    region_box: FloatArray,
    degradation: DegradationType | None,
    rng: np.random.Generator,
) -> ImageArray:
    """Extract `crop` and apply `degradation`, or add a distractor if that is None."""
    image = source_image.extract_crop(crop)
    texture_image = source_image.extract_crop(_sample_adjacent_crop(crop, rng))
    if degradation:
        return degrade_region(image, region_box, degradation, texture_image, rng)
    return add_distractor(image, region_box, texture_image, rng)


def _sample_adjacent_crop(crop: Crop, rng: np.random.Generator) -> Crop:
    """Return a crop of the same size next to `crop`, in a random direction."""
    center = np.array(crop.size) / 2
    shifted_center = center * [rng.uniform(2.5, 4), 1]
    offset_matrix = build_similarity_matrix(center, shifted_center, 1.0, rng.uniform(0, 360))
    return Crop(offset_matrix @ crop.matrix, crop.size)
