"""Decoded images, crop extraction, and the pairing of an image with one of its heads."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from equinet.anatomy.head import Head, LocatedHeadMixin
from equinet.anatomy.landmark_prediction import LandmarkPrediction
from equinet.geometry.affine import compute_determinant
from equinet.geometry.arrays import FloatArray, ImageArray
from equinet.geometry.crops import Crop
from equinet.io.cores import limit_opencv_threads
from equinet.io.image_decoding import (
    HEIF_SUFFIXES,
    MAX_PIXELS,
    UnreadableImageError,
    decode_image,
    decode_jpeg,
    read_image_file,
)

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".avif"}
    | HEIF_SUFFIXES
)
PADDING_COLOR = (114, 114, 114)
"""The RGB color of crop pixels that lie outside the image."""
_MAX_ASPECT_RATIO = 200  # Downscaling a thinner image would round its short side to 0 pixels.
# In a JPEG whose short side is at least this long, half resolution suffices for most heads.
_MIN_LAZY_JPEG_SIZE_PX = 1800
# Bilinear sampling aliases below this scale factor, so a smaller pyramid level is sampled instead.
_MIN_BILINEAR_SCALE = 0.6

limit_opencv_threads()


@dataclass(eq=False)
class ImagePyramid:
    """An upright 8-bit RGB image, with half-resolution levels that are computed on demand.

    `pixels` may be a downscaled copy of the image or of a part of it. Boxes and crops are always
    in the coordinates of the original image.

    Attributes:
        pixels: (height, width, 3) pixels of this level.
        size: Width and height of the original image.
        pixel_transform: (3, 3) transform from original image coordinates to those of `pixels`.
    """

    pixels: ImageArray
    size: tuple[int, int]
    pixel_transform: FloatArray = field(default_factory=lambda: np.eye(3))
    _next_level: ImagePyramid | None = field(default=None, init=False, repr=False)

    @classmethod
    def from_array(cls, pixels: ImageArray) -> ImagePyramid:
        """Wrap a uint8 array of shape (height, width), (height, width, 3) or (height, width, 4).

        Raises:
            UnreadableImageError: If the dtype, shape, pixel count or aspect ratio is unsupported.
        """
        if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
            raise UnreadableImageError(
                f"a photo array must be uint8 RGB of shape (height, width, 3), "
                f"not {pixels.dtype} of shape {pixels.shape}"
            )
        height, width = pixels.shape[:2]
        if not 0 < height * width <= MAX_PIXELS:
            raise UnreadableImageError(f"a photo array must hold 1 to {MAX_PIXELS:,} pixels")
        if max(height, width) > _MAX_ASPECT_RATIO * min(height, width):
            raise UnreadableImageError(
                f"over {_MAX_ASPECT_RATIO} times as long as it is wide; crop it"
            )
        rgb_pixels = np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels[..., :3]
        return cls(np.ascontiguousarray(rgb_pixels), (width, height))

    @classmethod
    def from_file(cls, path: Path, min_size: int | None = None) -> ImagePyramid:
        """Decode an image file.

        Args:
            path: The image file.
            min_size: If set, a JPEG may be decoded at a reduced resolution whose short side is at
                least this many pixels.

        Raises:
            UnreadableImageError: If the file cannot be decoded.
        """
        content, size = read_image_file(path)
        if isinstance(content, bytes) and not min_size and min(size) >= _MIN_LAZY_JPEG_SIZE_PX:
            return _LazyJpegPyramid(content, size)
        pixels = decode_jpeg(content, min_size) if isinstance(content, bytes) else content
        return cls.from_resized_array(pixels, size) if min_size else cls.from_array(pixels)

    @classmethod
    def from_resized_array(cls, pixels: ImageArray, size: tuple[int, int]) -> ImagePyramid:
        """Wrap `pixels`, a resized copy of a whole image whose `size` is (width, height)."""
        return cls(pixels, size, np.diag([pixels.shape[1] / size[0], pixels.shape[0] / size[1], 1]))

    @property
    def box(self) -> FloatArray:
        """The (4,) box of the whole original image."""
        return np.array([0.0, 0.0, *self.size])

    @property
    def nbytes(self) -> int:
        """The approximate memory use in bytes."""
        return self.pixels.nbytes

    def get_decoded_level(self) -> ImagePyramid:
        """Return the finest level that is already decoded. No model has seen a finer one."""
        return self

    def extract_crop(self, crop: Crop) -> ImageArray:
        """Return the (height, width, 3) pixels of `crop`, padded with `PADDING_COLOR`."""
        matrix = crop.matrix @ np.linalg.inv(self.pixel_transform)
        would_alias = abs(compute_determinant(matrix)) < _MIN_BILINEAR_SCALE**2
        if would_alias and (next_level := self._get_next_level()):
            return next_level.extract_crop(crop)
        # OpenCV's integer coordinates are pixel centers, whereas ours are pixel corners.
        translation = matrix[:2, 2] + matrix[:2, :2].sum(axis=1) / 2 - 0.5
        opencv_matrix = np.column_stack([matrix[:2, :2], translation])
        pixels = cv2.warpAffine(self.pixels, opencv_matrix, crop.size, borderValue=PADDING_COLOR)
        return np.asarray(pixels, np.uint8)

    def resample_region(self, box: FloatArray, scale: float) -> ImagePyramid:
        """Return a copy that stores only `box`, at `scale` times the original resolution."""
        crop = Crop.from_box_scaled(box, scale)
        return ImagePyramid(self.extract_crop(crop), self.size, crop.matrix)

    def _get_next_level(self) -> ImagePyramid | None:
        """Return the cached half-resolution level, or None if this level is too small to halve."""
        if self._next_level is None and min(self.pixels.shape[:2]) >= 4:
            height, width = (length // 2 for length in self.pixels.shape[:2])
            even_sized_pixels = self.pixels[: 2 * height, : 2 * width]
            pixels = cv2.resize(even_sized_pixels, (width, height), interpolation=cv2.INTER_AREA)
            pixel_transform = np.diag([0.5, 0.5, 1]) @ self.pixel_transform
            self._next_level = ImagePyramid(
                np.asarray(pixels, np.uint8), self.size, pixel_transform
            )
        return self._next_level


class _LazyJpegPyramid(ImagePyramid):
    """A JPEG that is decoded at half resolution, and in full only when `pixels` is accessed."""

    def __init__(self, jpeg_bytes: bytes, size: tuple[int, int]) -> None:
        self._jpeg_bytes = jpeg_bytes
        self.size = size
        self.pixel_transform = np.eye(3)
        half_resolution_pixels = decode_jpeg(jpeg_bytes, min(size) // 2)
        self._next_level = ImagePyramid.from_resized_array(half_resolution_pixels, size)

    @cached_property
    def pixels(self) -> ImageArray:  # type: ignore[override]
        return decode_jpeg(self._jpeg_bytes)

    @property
    def nbytes(self) -> int:
        half_resolution_bytes = 3 * self.size[0] * self.size[1] // 4
        return len(self._jpeg_bytes) + half_resolution_bytes

    def get_decoded_level(self) -> ImagePyramid:
        is_fully_decoded = "pixels" in vars(self)
        return self if is_fully_decoded else self._next_level or self


@dataclass(frozen=True, eq=False)
class HeadCrop(LocatedHeadMixin):
    """A head and its image: the input of every stage after the detector.

    Attributes:
        image: The image that contains the head.
        head: The head's box, and whatever else is labelled or already predicted.
        mask_path: A mask file of the image's size, light on the head and dark elsewhere.
        rotation_degrees: The clockwise rotation of the image that makes the head upright.
        landmark_prediction: The landmark network's raw output for this box, if it has run.
    """

    image: ImagePyramid
    head: Head
    mask_path: Path | None = None
    rotation_degrees: float = 0.0
    landmark_prediction: LandmarkPrediction | None = None


def try_load_image(source: Path | ImageArray | Image.Image) -> ImagePyramid | str:
    """Load a file, array or Pillow image. Return the error message if it is unreadable."""
    try:
        if isinstance(source, Path):
            return ImagePyramid.from_file(source)
        pixels = decode_image(source) if isinstance(source, Image.Image) else source
        return ImagePyramid.from_array(pixels)
    except UnreadableImageError as error:
        return str(error)
