"""Converting images and video frames to the 8-bit sRGB that models are trained on."""

import io
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageCms

from equinet.geometry.arrays import ImageArray
from equinet.io.ffmpeg_filter import FilterGraph

if TYPE_CHECKING:
    import av

# Code points of ITU-T H.273, which videos and HEIF images store instead of an ICC profile.
_HDR_TRANSFERS = (16, 18)  # PQ, HLG
_WIDE_GAMUT_PRIMARIES = (9, 11, 12)  # BT.2020, DCI-P3, Display P3
# The white level must be inferred: cameras store 10 or 12 bits in 16 without declaring it, and
# floating-point images have no fixed range.
_WHITE_LEVELS = (1, 255, 1023, 4095, 65535)
_MAX_OVERSHOOT_FACTOR = 1.05  # Floating-point values may exceed the white level by this factor.
NEAR_BLACK_THRESHOLD = 15
"""An 8-bit image with no value above this appears black."""
# Pillow cannot convert a mode with premultiplied alpha directly to RGB.
_STRAIGHT_ALPHA_MODES = {"La": "LA", "RGBa": "RGBA"}


def convert_to_srgb(image: Image.Image) -> ImageArray:
    """Convert an image of any mode to (height, width, 3) sRGB, applying its color profile.

    Raises:
        ValueError: If the image has over 8 bits per channel and its white level is ambiguous.
    """
    metadata = image.info
    if image.mode == "F" or image.mode.startswith("I"):
        image = _rescale_to_8_bits(image)
    if image.mode in _STRAIGHT_ALPHA_MODES:
        image = image.convert(_STRAIGHT_ALPHA_MODES[image.mode])
    if icc_profile := metadata.get("icc_profile"):
        mode = {"CMYK": "CMYK", "L": "L", "LA": "L"}.get(image.mode, "RGB")
        if transform := _build_icc_transform(icc_profile, mode):
            return np.asarray(transform.apply(_convert_mode(image, mode)))
    pixels = np.asarray(_convert_mode(image, "RGB"))
    if nclx_profile := metadata.get("nclx_profile"):
        return _apply_nclx_profile(
            pixels, nclx_profile["transfer_characteristics"], nclx_profile["color_primaries"]
        )
    return pixels


def _convert_mode(image: Image.Image, mode: str) -> Image.Image:
    """Return `image.convert(mode)`, without a copy if the image already has that mode."""
    return image if image.mode == mode else image.convert(mode)


def _rescale_to_8_bits(image: Image.Image) -> Image.Image:
    """Rescale a grayscale image of over 8 bits, which Pillow's own conversion would clip."""
    values = np.nan_to_num(np.asarray(image, np.float32))
    min_value, max_value = float(values.min()), float(values.max())
    white_level = next(
        (level for level in _WHITE_LEVELS if max_value <= level * _MAX_OVERSHOOT_FACTOR), 0
    )
    has_negative_values = min_value < white_level * (1 - _MAX_OVERSHOOT_FACTOR)
    would_appear_black = 1 < max_value / _MAX_OVERSHOOT_FACTOR <= NEAR_BLACK_THRESHOLD
    if not white_level or has_negative_values or would_appear_black:
        raise ValueError(
            f"its values run from {min_value:.3g} to {max_value:.3g}, which leaves black and "
            "white unclear; save it with 8 bits a channel"
        )
    return Image.fromarray((values * (255 / white_level)).round().clip(0, 255).astype(np.uint8))


@lru_cache(maxsize=16)
def _build_icc_transform(icc_profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform to sRGB, or None if the profile is equivalent to sRGB or invalid.

    Image viewers also ignore an invalid profile.
    """
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(icc_profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:
        return None
    # sRGB profiles have many names, so detect them by their effect on a 6 x 6 x 6 color grid.
    color_grid = 51 * np.indices((6, 6, 6), np.uint8).reshape(3, 1, -1).T
    probe = Image.fromarray(color_grid).convert(mode)
    difference = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(difference).max() > 2 else None


def _apply_nclx_profile(pixels: ImageArray, transfer: int, primaries: int) -> ImageArray:
    """Convert `pixels` to sRGB from the color space that two H.273 code points describe."""
    if not is_hdr_or_wide_gamut(transfer, primaries):
        return pixels
    import av

    frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
    frame.color_trc, frame.color_primaries = transfer, primaries
    return np.asarray(create_srgb_filter(frame).process_frame(frame)[0].to_ndarray(), np.uint8)


def is_hdr_or_wide_gamut(transfer: int, primaries: int) -> bool:
    """Return whether the H.273 code points `transfer` and `primaries` need conversion to sRGB."""
    return transfer in _HDR_TRANSFERS or primaries in _WIDE_GAMUT_PRIMARIES


def create_srgb_filter(template: av.VideoFrame) -> FilterGraph:
    """Return a filter that converts frames with the format of `template` to 8-bit sRGB.

    It maps HDR reference white to white (ITU-R BT.2408). Its first frame takes about a second, so
    callers should reuse it.
    """
    options = "out_primaries=bt709:intent=relative_colorimetric"
    if template.color_trc in _HDR_TRANSFERS:
        options += ":out_transfer=bt709"
    return FilterGraph(template, ("scale", options), ("format", "rgb24"))
