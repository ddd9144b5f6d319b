import struct

import numpy as np
import pytest
from PIL import Image, ImageCms

from equinet.io.image import ImagePyramid, try_load_image
from tests.io.support import GRADIENT

GRAY_GRADIENT = GRADIENT[..., 0]
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def build_linear_profile():
    """Return the sRGB ICC profile with its transfer curve replaced by a gamma of 1."""
    curve_offset = SRGB_PROFILE.index(b"para")
    linear_curve = struct.pack(">HHI", 0, 0, 1 << 16)
    return SRGB_PROFILE[: curve_offset + 8] + linear_curve + SRGB_PROFILE[curve_offset + 16 :]


@pytest.mark.parametrize("mode", Image.MODES)
def test_gray_levels_are_preserved_in_every_mode(mode):
    gray_image = Image.fromarray(np.uint8([[0, 255 if mode == "1" else 120, 255]]))
    intermediate_mode = {"La": "LA", "RGBa": "RGBA", "HSV": "RGB", "LAB": "RGB"}.get(mode, "L")
    pixels = try_load_image(gray_image.convert(intermediate_mode).convert(mode)).pixels
    np.testing.assert_allclose(pixels, gray_image.convert("RGB"), atol=2)


@pytest.mark.parametrize(
    ("icc_profile", "expected_color"),
    [
        pytest.param(build_linear_profile(), [124, 188, 0], id="linear"),
        pytest.param(SRGB_PROFILE, [51, 128, 0], id="srgb"),
        pytest.param(b"invalid", [51, 128, 0], id="invalid"),
    ],
)
def test_icc_profile_is_applied_if_valid(tmp_path, icc_profile, expected_color):
    Image.new("RGBA", (4, 4), (51, 128, 0)).save(tmp_path / "a.png", icc_profile=icc_profile)
    assert ImagePyramid.from_file(tmp_path / "a.png").pixels[0, 0].tolist() == expected_color


def test_nclx_profile_is_applied():
    image = Image.new("RGB", (16, 16), (140, 79, 44))  # Display P3
    image.info["nclx_profile"] = {"color_primaries": 12, "transfer_characteristics": 13}
    np.testing.assert_allclose(try_load_image(image).pixels[8, 8], [150, 75, 34], atol=3)


def test_16_bit_gray_is_rescaled_exactly(tmp_path):
    Image.fromarray(GRAY_GRADIENT.astype(np.uint16) * 257).save(tmp_path / "a.png")
    pixels = ImagePyramid.from_file(tmp_path / "a.png").pixels
    np.testing.assert_array_equal(pixels[..., 1], GRAY_GRADIENT)


@pytest.mark.parametrize(
    ("white_level", "dtype"), [(1, "f4"), (255, "f4"), (1023, "u2"), (4095, "u2"), (65535, "i4")]
)
def test_white_level_is_inferred(tmp_path, white_level, dtype):
    Image.fromarray((GRAY_GRADIENT / 255 * white_level).astype(dtype)).save(tmp_path / "a.tif")
    pixels = ImagePyramid.from_file(tmp_path / "a.tif").pixels
    np.testing.assert_allclose(pixels[..., 2], GRAY_GRADIENT, atol=1)


def test_negative_float_values_are_rejected(tmp_path):
    Image.fromarray(GRAY_GRADIENT / np.float32(50) - 2).save(tmp_path / "a.tif")
    assert "8 bits a channel" in try_load_image(tmp_path / "a.tif")
