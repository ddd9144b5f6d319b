"""Running the region heads. An item's score is the mean over the readable regions that show it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from equinet.anatomy.regions import AlignedHead
from equinet.anatomy.scale import DegradationType, Scale
from equinet.anatomy.scheme import Region, Scheme
from equinet.anatomy.shape_features import compute_imputed_geometry_features
from equinet.geometry.arrays import BoolArray, FloatArray
from equinet.io.image import HeadCrop
from equinet.models.runtime import InferenceBackend


@dataclass(frozen=True)
class RegionOutputs:
    """The network's outputs for the regions of several heads.

    Attributes:
        values: (regions, outputs): each item's score, then each item's probability of being
            readable, then each `DegradationType`'s probability. Only the scores if the network does
            not predict readability.
        item_masks: (regions, items) the items that each region shows.
        head_indices: (regions,) the head that each region belongs to.
        head_count: The number of heads, including those without a region.
    """

    values: FloatArray
    item_masks: BoolArray
    head_indices: list[int]
    head_count: int

    def aggregate_by_head(
        self, min_readability: FloatArray | None
    ) -> tuple[FloatArray, list[list[str]]]:
        """Return the result of `Scorer.predict_with_degradations`.

        An item without a readable region is scored on all its regions, and gets a degradation.

        Args:
            min_readability: (items,) thresholds; None if the network does not predict readability.
        """
        item_count = self.item_masks.shape[1]
        scores, readability, degradation_probabilities = np.split(
            self.values, [item_count, 2 * item_count], axis=1
        )
        unfiltered_scores = self._average_regions(scores, self.item_masks)
        if min_readability is None:
            return unfiltered_scores, [[]] * self.head_count
        readable_masks = self.item_masks & (readability >= min_readability)
        readable_scores = self._average_regions(scores, readable_masks)
        is_unreadable = np.isnan(readable_scores) & np.isfinite(unfiltered_scores)

        mean_probabilities = [
            self._average_regions(probabilities[:, None], self.item_masks)
            for probabilities in degradation_probabilities.T
        ]
        degradations = np.array(list(DegradationType))[np.argmax(mean_probabilities, axis=0)]
        return (
            np.where(is_unreadable, unfiltered_scores, readable_scores),
            np.where(is_unreadable, degradations, "").tolist(),
        )

    def _average_regions(self, values: FloatArray, masks: BoolArray) -> FloatArray:
        """Reduce (regions, items) to (heads, items); NaN for an item without a masked-in region."""
        sums, counts = np.zeros((2, self.head_count, masks.shape[1]))
        np.add.at(sums, self.head_indices, values * masks)
        np.add.at(counts, self.head_indices, masks)
        return np.asarray(sums / np.where(counts > 0, counts, np.nan))


@dataclass(frozen=True)
class RegionPredictor:
    """Scores heads with a fitted network.

    Attributes:
        mean_geometry: (features,) the training mean, which replaces those of hidden points.
        min_readability: As in `RegionOutputs.aggregate_by_head`.
    """

    backend: InferenceBackend
    scheme: Scheme
    scale: Scale
    mean_geometry: FloatArray
    min_readability: FloatArray | None

    def predict(self, head_crops: Sequence[HeadCrop]) -> tuple[FloatArray, list[list[str]]]:
        """Return the result of `Scorer.predict_with_degradations`."""
        images, geometries, head_indices, item_masks = [], [], [], []
        for head_index, head_crop in enumerate(head_crops):
            aligned_head = AlignedHead.from_head(head_crop.head, self.scheme)
            all_points_head = replace(head_crop.head, landmark_conf=None)
            estimated_head = AlignedHead.from_head(all_points_head, self.scheme)
            if aligned_head is None or estimated_head is None:
                continue
            geometry = compute_imputed_geometry_features(aligned_head, self.mean_geometry)
            for source_head, region, item_mask in self._list_regions(aligned_head, estimated_head):
                crop = source_head.compute_region_crop(region, self.backend.size)
                images.append(head_crop.image.extract_crop(crop))
                geometries.append(geometry)
                head_indices.append(head_index)
                item_masks.append(item_mask)
        head_count = len(head_crops)
        if not images:
            return np.full((head_count, len(self.scale.items)), np.nan), [[]] * head_count
        values = np.hstack(self.backend(np.stack(images), np.stack(geometries)))
        outputs = RegionOutputs(values, np.stack(item_masks), head_indices, head_count)
        return outputs.aggregate_by_head(self.min_readability)

    def _list_regions(
        self, aligned_head: AlignedHead, estimated_head: AlignedHead
    ) -> list[tuple[AlignedHead, Region, BoolArray]]:
        """Return the visible regions, and those of hidden parts at their estimated positions.

        Grades of hidden parts are withheld, but comparisons of methods score every item.
        """
        visible_regions = [
            (aligned_head, region, item_mask)
            for region, item_mask in aligned_head.list_region_item_masks(self.scale)
        ]
        hidden_regions = [
            (estimated_head, region, item_mask)
            for region, item_mask in estimated_head.list_region_item_masks(self.scale)
            if not aligned_head.get_visible_regions(region.part)
        ]
        return visible_regions + hidden_regions
