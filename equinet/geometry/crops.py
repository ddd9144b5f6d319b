"""Crops as affine transforms, shared by training, evaluation and prediction."""

from dataclasses import dataclass

import numpy as np

from equinet.geometry import boxes
from equinet.geometry.affine import build_flip_matrix, build_similarity_matrix, transform_points
from equinet.geometry.arrays import FloatArray

HEAD_CONTEXT_FACTOR = 1.2
"""The side length of a head crop divided by the long side of the head's box."""


@dataclass(frozen=True, eq=False)
class Crop:
    """The geometry of a crop. `ImagePyramid.extract_crop` returns its pixels.

    Attributes:
        matrix: (3, 3) transform from image coordinates to crop coordinates.
        size: Width and height of the crop in pixels.
    """

    matrix: FloatArray
    size: tuple[int, int]

    @classmethod
    def from_center(
        cls, center: FloatArray, side_length: float, output_size: int, degrees: float = 0.0
    ) -> Crop:
        """Return a square crop.

        Args:
            center: (2,) center of the square in image coordinates.
            side_length: Side of the square in image pixels.
            output_size: Side of the crop in pixels.
            degrees: Clockwise rotation applied to the image.
        """
        scale = output_size / max(side_length, 1e-3)
        matrix = build_similarity_matrix(center, np.full(2, output_size / 2), scale, degrees)
        return cls(matrix, (output_size, output_size))

    @classmethod
    def from_head_box(
        cls,
        box: FloatArray,
        output_size: int,
        context: float = HEAD_CONTEXT_FACTOR,
        degrees: float = 0.0,
    ) -> Crop:
        """Return a square crop centered on a head.

        Args:
            box: (4,) box of the head in image coordinates.
            output_size: Side of the crop in pixels.
            context: Side of the square divided by the long side of `box`.
            degrees: Clockwise rotation applied to the image.
        """
        side_length = boxes.compute_long_side(box) * context
        return cls.from_center(boxes.compute_box_center(box), side_length, output_size, degrees)

    @classmethod
    def from_box_resized(cls, box: FloatArray, size: tuple[int, int]) -> Crop:
        """Return a crop that resizes `box` to `size` (width, height), ignoring its aspect ratio."""
        matrix = np.diag([*(size / boxes.compute_box_size(box).clip(1e-3)), 1.0])
        matrix[:2, 2] = -matrix[:2, :2] @ box[:2]
        return cls(matrix, size)

    @classmethod
    def from_box_scaled(cls, box: FloatArray, scale: float) -> Crop:
        """Return a crop of `box`, rounded outwards to whole pixels and resized by `scale`."""
        origin = np.floor(box[:2])
        width, height = np.maximum((np.ceil(box[2:]) - origin) * scale, 1).astype(int).tolist()
        return cls(build_similarity_matrix(origin, np.zeros(2), scale), (width, height))

    @property
    def inverse_matrix(self) -> FloatArray:
        """The (3, 3) transform from crop coordinates to image coordinates."""
        return np.linalg.inv(self.matrix)

    def flip_horizontal(self, enabled: bool = True) -> Crop:
        """Return the horizontally flipped crop, or this crop if `enabled` is false."""
        if not enabled:
            return self
        return Crop(build_flip_matrix(self.size[0]) @ self.matrix, self.size)

    def to_image_coordinates(self, points: FloatArray) -> FloatArray:
        """Convert (..., 2) `points` from crop coordinates to image coordinates."""
        return transform_points(self.inverse_matrix, points)
