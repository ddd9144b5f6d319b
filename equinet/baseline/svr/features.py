"""Hummel IV-D and V-C: the descriptors of a face's regions, and the SVRs' input vector."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from equinet.anatomy.scheme import Region
from equinet.baseline.alignment import FACE_PARTS, AlignedFace
from equinet.baseline.descriptors import (
    compute_hog,
    compute_lbp_histogram,
    compute_sift_at_points,
    detect_sift_descriptors,
    encode_bag_of_words,
    to_grayscale,
)
from equinet.geometry.arrays import FloatArray, ImageArray
from equinet.io.cache import compute_cache_key, load_or_compute_arrays
from equinet.models.runtime import InferenceBackend

type _CropSize = tuple[int, int] | None  # Width and height in pixels; None for no resizing.

_CROP_DESCRIPTORS: dict[str, tuple[_CropSize, Callable[[ImageArray], FloatArray]]] = {
    "hog": ((64, 128), compute_hog),
    "lbp": (None, compute_lbp_histogram),
    "resized_lbp": ((48, 48), compute_lbp_histogram),
    "sift": (None, detect_sift_descriptors),
}
_LANDMARK_KEYPOINT_SIZE = 0.05  # In eye-nostril distances.


@dataclass(frozen=True)
class DescriptorExtractor:
    """Computes a descriptor for each region of a face.

    Attributes:
        use_cache: Whether descriptors are cached on disk, keyed by the pixels of their region.
        backend: Runs the network of the `vgg16` descriptor, if that is used.
        backend_cache_key: Identifies that network's weights and precision in the cache.
    """

    use_cache: bool = True
    backend: InferenceBackend | None = None
    backend_cache_key: Sequence[object] = ()

    def extract_descriptors(self, descriptor_name: str, face: AlignedFace) -> list[FloatArray]:
        """Return an array for each of `face.regions`: (keypoints, 128) for `sift`, else flat."""
        if descriptor_name == "landmark_sift":
            return _compute_landmark_sift(face)
        if descriptor_name == "vgg16":
            backend = self.backend
            assert backend is not None
            return self._load_or_compute_descriptors(
                face,
                (backend.size, backend.size),
                self.backend_cache_key,
                lambda crops: list(backend(np.stack(crops))[0]),
            )
        crop_size, compute_descriptor = _CROP_DESCRIPTORS[descriptor_name]
        return self._load_or_compute_descriptors(
            face, crop_size, [descriptor_name], lambda crops: list(map(compute_descriptor, crops))
        )

    def _load_or_compute_descriptors(
        self,
        face: AlignedFace,
        crop_size: _CropSize,
        cache_key_prefix: Sequence[object],
        compute_descriptors: Callable[[list[ImageArray]], list[FloatArray]],
    ) -> list[FloatArray]:
        crops = [face.extract_region_crop(region, crop_size) for region in face.regions]
        if not self.use_cache:
            return compute_descriptors(crops)
        return load_or_compute_arrays(
            [compute_cache_key(*cache_key_prefix, crop) for crop in crops],
            lambda missing_indices: compute_descriptors([crops[i] for i in missing_indices]),
        )


def build_feature_vector(
    descriptor_name: str,
    descriptors: list[FloatArray],
    regions: tuple[Region, ...],
    codebook: FloatArray | None,
    part_lengths: list[int] | None,
) -> FloatArray:
    """Return one face's input vector: by default, the concatenation of its `descriptors`.

    Args:
        descriptors: One for each of `regions`.
        codebook: (words, 128), with which `sift` descriptors are encoded as a bag of words.
        part_lengths: For the single model of all views, a length for each of `FACE_PARTS`. Only
            the first region of each part is then used, truncated or zero-padded to that length.
    """
    if descriptor_name == "sift":
        assert codebook is not None
        return encode_bag_of_words(np.concatenate(descriptors), codebook)
    if part_lengths is None:
        return np.concatenate(descriptors)
    part_descriptors = select_first_region_per_part(descriptors, regions)
    return np.concatenate(
        [
            np.pad(descriptor[:length], (0, max(length - len(descriptor), 0)))
            for descriptor, length in zip(part_descriptors, part_lengths, strict=True)
        ]
    )


def select_first_region_per_part(
    descriptors: list[FloatArray], regions: tuple[Region, ...]
) -> list[FloatArray]:
    """Return for each of `FACE_PARTS` the descriptor of its first region, or an empty array."""
    descriptor_by_part: dict[str, FloatArray] = {}
    for region, descriptor in zip(regions, descriptors, strict=True):
        descriptor_by_part.setdefault(region.part, descriptor)
    return [descriptor_by_part.get(part, np.zeros(0, np.float32)) for part in FACE_PARTS]


def _compute_landmark_sift(face: AlignedFace) -> list[FloatArray]:
    gray_image = to_grayscale(face.image.pixels)
    keypoint_size_px = _LANDMARK_KEYPOINT_SIZE * face.eye_nostril_distance
    region_points = [np.nan_to_num(face.get_region_landmarks(region)) for region in face.regions]
    return [
        compute_sift_at_points(gray_image, points, keypoint_size_px).ravel()
        for points in region_points
    ]
