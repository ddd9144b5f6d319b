"""The target classifier: one linear model for each facial part and one for the geometry.

Their scores are summed. Another linear model takes the image with the head masked. It is a control
for confounding by the background, and is not used in predictions.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from equinet.anatomy.regions import AlignedHead
from equinet.anatomy.scheme import Scheme
from equinet.anatomy.shape_features import compute_geometry_features
from equinet.geometry import boxes
from equinet.geometry.affine import transform_points
from equinet.geometry.arrays import FloatArray, ImageArray
from equinet.geometry.crops import Crop
from equinet.io.image import PADDING_COLOR, HeadCrop
from equinet.models.runtime import InferenceBackend, Runtime

GEOMETRY_BLOCK = "geometry"
BACKGROUND_BLOCK = "surroundings"
_MASK_MARGIN = 0.1  # around the head's box, as a fraction of its long side

BlockFeatures = dict[str, FloatArray]
"""One head's feature vectors by block name. A block that is not visible has no key."""


def list_face_blocks(scheme: Scheme) -> list[str]:
    """Return the names of the blocks that predictions use: the facial parts and the geometry."""
    return [*scheme.min_crop_sizes, GEOMETRY_BLOCK]


@dataclass
class TargetClassifier:
    """Scores heads for a binary target column.

    Attributes:
        scheme: the landmark scheme, which defines the facial parts.
        backend: the frozen `FeatureNet`.
        linear_models: by block name, a (3, features) array of means, scales and weights.
    """

    scheme: Scheme
    backend: InferenceBackend
    linear_models: dict[str, FloatArray]

    def extract_face_features(
        self, head_crops: Sequence[HeadCrop], excluded_parts: Sequence[Collection[str]]
    ) -> list[BlockFeatures]:
        """Return each head's features. A part's features are the mean over its visible regions.

        Args:
            head_crops: heads with landmarks.
            excluded_parts: for each head, the parts to omit because they are not gradable.
        """
        head_features: list[BlockFeatures] = [{} for _ in head_crops]
        region_images: list[ImageArray] = []
        part_slices = []
        for features, head_crop, excluded in zip(
            head_features, head_crops, excluded_parts, strict=True
        ):
            aligned_head = AlignedHead.from_head(head_crop.head, self.scheme)
            if not aligned_head:
                continue
            for part in self.scheme.min_crop_sizes:
                regions = [] if part in excluded else aligned_head.get_visible_regions(part)
                if not regions:
                    continue
                start = len(region_images)
                for region in regions:
                    crop = aligned_head.compute_region_crop(region, self.backend.size)
                    region_images.append(head_crop.image.extract_crop(crop))
                part_slices.append((features, part, slice(start, len(region_images))))
                features[GEOMETRY_BLOCK] = compute_geometry_features(aligned_head)
        region_features = self._encode_images(region_images)
        for features, part, part_slice in part_slices:
            features[part] = region_features[part_slice].mean(axis=0)
        return head_features

    def extract_background_features(self, head_crops: Sequence[HeadCrop]) -> list[BlockFeatures]:
        """Return the features of each image with the head masked. It must be the whole scene."""
        masked_images = [self._mask_head(head_crop) for head_crop in head_crops]
        return [{BACKGROUND_BLOCK: features} for features in self._encode_images(masked_images)]

    def compute_block_scores(
        self, head_features: Sequence[BlockFeatures], blocks: Sequence[str]
    ) -> FloatArray:
        """Return (heads, blocks) scores: above 0 for the positive class, NaN if not visible."""
        scores = np.full((len(head_features), len(blocks)), np.nan)
        for row, features in zip(scores, head_features, strict=True):
            for block_index, block in enumerate(blocks):
                if block in features and block in self.linear_models:
                    mean, scale, weights = self.linear_models[block]
                    row[block_index] = standardize_features(features[block], mean, scale) @ weights
        return scores

    def save(self, directory: Path) -> None:
        """Write the network and the linear models to `directory`."""
        self.backend.save(directory / "network")
        (directory / "arrays.safetensors").write_bytes(save(self.linear_models))

    @classmethod
    def load(cls, directory: Path, scheme: Scheme, runtime: Runtime) -> TargetClassifier:
        """Load a classifier that `save` wrote."""
        linear_models = load_file(directory / "arrays.safetensors")
        return cls(scheme, runtime.load_backend(directory / "network"), linear_models)

    def _mask_head(self, head_crop: HeadCrop) -> ImageArray:
        size = self.backend.size
        scene_crop = Crop.from_box_resized(head_crop.image.box, (size, size))
        margin = _MASK_MARGIN * boxes.compute_long_side(head_crop.box)
        corners = boxes.get_box_corners(boxes.expand_box(head_crop.box, margin))
        mask_box = boxes.compute_bounding_box(transform_points(scene_crop.matrix, corners))
        left, top, right, bottom = mask_box.clip(0).astype(int)
        image = head_crop.image.extract_crop(scene_crop)
        image[top : bottom + 1, left : right + 1] = PADDING_COLOR
        return image

    def _encode_images(self, images: list[ImageArray]) -> FloatArray:
        return self.backend(np.stack(images))[0] if images else np.empty((0, 0))


def standardize_features(features: FloatArray, mean: FloatArray, scale: FloatArray) -> FloatArray:
    """Return z-scores clipped to ±6. NaN, from a hidden landmark, is imputed with the mean."""
    return np.asarray(np.nan_to_num((features - mean) / scale).clip(-6, 6))
