"""Decoding an image file or a Pillow image to upright sRGB pixels."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from equinet.errors import EquinetError
from equinet.geometry.arrays import ImageArray
from equinet.io.color import NEAR_BLACK_THRESHOLD, convert_to_srgb

MAX_PIXELS = 120_000_000
RAW_SUFFIXES = frozenset([".dng", ".nef", ".cr2", ".cr3", ".arw", ".orf", ".rw2", ".raf", ".pef"])
RAW_FILE_MESSAGE = "a camera's RAW file; export it as JPEG or TIFF"
HEIF_SUFFIXES = frozenset({".heic", ".heif", ".hif"})
# pillow_heif is an optional extra, because its wheels bundle x265, which is under the GPL.
_HAS_HEIF = find_spec("pillow_heif") is not None
PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "AVIF") + (("HEIF",) if _HAS_HEIF else ())
"""Pillow's names for the supported formats."""
_MISSING_HEIF_MESSAGE = (
    'a HEIC photo, which needs the `heic` extra; run `pip install ".[heic]"` in the equinet '
    "repository, or export it as JPEG"
)
_UNKNOWN_FORMAT_MESSAGE = "not a JPEG, PNG, TIFF, WebP, BMP or HEIC photo"
_JPEG_HUFFMAN_TABLE_MARKER = b"\xff\xc4"
_JPEG_START_OF_SCAN_MARKER = b"\xff\xda"
_JPEG_END_OF_IMAGE_MARKER = b"\xff\xd9"
# ImageOps.exif_transpose also rewrites the EXIF tags, which fails if any tag has the wrong type.
_TRANSPOSE_BY_EXIF_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

if _HAS_HEIF:
    import pillow_heif

    pillow_heif.register_heif_opener()
# Pillow warns above 89 megapixels, but the limit here is MAX_PIXELS.
warnings.simplefilter("ignore", Image.DecompressionBombWarning)


class UnreadableImageError(EquinetError):
    """An image is missing, corrupt, too large or in an unsupported format."""


def read_image_file(path: Path) -> tuple[ImageArray | bytes, tuple[int, int]]:
    """Read an image file, leaving a JPEG undecoded so that the caller can choose its resolution.

    Returns:
        The bytes of a JPEG, for `decode_jpeg`, or the pixels of any other format; and the width
        and height of the upright image.
    """
    with _open_image(path) as image:
        if isinstance(image, JpegImageFile):  # This includes the multi-picture JPEGs of phones.
            return path.read_bytes(), _get_upright_size(image)
        pixels = _decode_pixels(image)
        return pixels, (pixels.shape[1], pixels.shape[0])


def decode_jpeg(content: bytes, min_size: int | None = None) -> ImageArray:
    """Decode a JPEG to upright (height, width, 3) sRGB pixels.

    Args:
        content: The bytes of the file.
        min_size: If set, the resolution may be reduced, to a short side of at least this length.
    """
    with _translate_errors(), Image.open(io.BytesIO(content), formats=["JPEG"]) as image:
        try:
            return _decode_pixels(image, min_size)
        except OSError:
            if (pixels := _decode_unterminated_jpeg(content, image, min_size)) is None:
                raise
            return pixels


def decode_image(image: Image.Image) -> ImageArray:
    """Return the upright (height, width, 3) sRGB pixels of `image`, without modifying it."""
    with _translate_errors():
        _check_pixel_count(image)
        return _decode_pixels(image)


def read_image_size(path: Path) -> tuple[int, int]:
    """Return the width and height of the upright image, without decoding it."""
    with _open_image(path) as image:
        return _get_upright_size(image)


def count_images(source: Path | Image.Image) -> int:
    """Return the number of pages or frames in `source`, without decoding; 1 if it is unreadable."""
    try:
        with _open_image(source) if isinstance(source, Path) else nullcontext(source) as image:
            return 1 if isinstance(image, JpegImageFile) else getattr(image, "n_frames", 1)
    except Exception:  # Pillow raises exceptions of any class on a corrupt page.
        return 1


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    # Pillow would open most RAW files as TIFF, and return the embedded thumbnail.
    if path.suffix.lower() in RAW_SUFFIXES:
        raise UnreadableImageError(RAW_FILE_MESSAGE)
    needs_heif = not _HAS_HEIF and path.suffix.lower() in HEIF_SUFFIXES
    format_message = _MISSING_HEIF_MESSAGE if needs_heif else _UNKNOWN_FORMAT_MESSAGE
    with _translate_errors(format_message), Image.open(path, formats=PILLOW_FORMATS) as image:
        _check_pixel_count(image)
        yield image


@contextmanager
def _translate_errors(format_message: str = _UNKNOWN_FORMAT_MESSAGE) -> Iterator[None]:
    """Re-raise any error as `UnreadableImageError`, with `format_message` for an unknown format."""
    try:
        yield
    except Image.DecompressionBombError:
        raise UnreadableImageError(
            f"over the limit of {MAX_PIXELS // 10**6} megapixels; save a smaller copy"
        ) from None
    except UnidentifiedImageError:
        raise UnreadableImageError(format_message) from None
    except Exception as error:  # Pillow raises exceptions of any class on a corrupt file.
        message = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise UnreadableImageError(message) from error


def _check_pixel_count(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError


def _decode_pixels(image: Image.Image, min_size: int | None = None) -> ImageArray:
    if min_size:
        image.draft("RGB", (min_size, min_size))
    is_16_bit = any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))
    image.load()  # For a TIFF, this applies the orientation tag and removes it.
    transpose = _TRANSPOSE_BY_EXIF_ORIENTATION.get(_get_exif_orientation(image))
    pixels = convert_to_srgb(image if transpose is None else image.transpose(transpose))
    # Pillow keeps only the upper 8 bits of 16-bit color channels.
    if is_16_bit and image.mode.startswith("RGB") and 0 < pixels.max() <= NEAR_BLACK_THRESHOLD:
        raise ValueError("it uses 12 or fewer of its 16 bits; save it with 8 bits a channel")
    return pixels


def _decode_unterminated_jpeg(
    content: bytes, image: Image.Image, min_size: int | None
) -> ImageArray | None:
    """Decode a JPEG that lacks its end-of-image marker. Return None if it also lacks pixel data.

    The pixel data is complete if appending two different paddings gives the same image.
    """
    content = content.removesuffix(b"\xff")  # The first byte of a partial marker.
    # The marker makes the decoder fill in missing data, so append it only for a progressive JPEG,
    # which cannot be decoded without it.
    last_scan_offset = content.rfind(_JPEG_START_OF_SCAN_MARKER)
    ends_in_scan = last_scan_offset > content.rfind(_JPEG_HUFFMAN_TABLE_MARKER)
    marker = _JPEG_END_OF_IMAGE_MARKER if image.info.get("progressive") and ends_in_scan else b""

    def decode_with_padding(padding_byte: bytes) -> ImageArray:
        with Image.open(io.BytesIO(content + 16 * padding_byte + marker)) as padded_image:
            return _decode_pixels(padded_image, min_size)

    pixels = decode_with_padding(b"\x00")
    return pixels if np.array_equal(pixels, decode_with_padding(b"\xaa")) else None


def _get_exif_orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Image viewers also ignore unreadable EXIF tags.
        return 1


def _get_upright_size(image: Image.Image) -> tuple[int, int]:
    # Pillow's TIFF plugin has already applied the orientation to the size.
    is_transposed = image.format != "TIFF" and _get_exif_orientation(image) in (5, 6, 7, 8)
    return (image.height, image.width) if is_transposed else image.size
