import io
import struct
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from equinet.io.image import ImagePyramid, try_load_image
from equinet.io.image_decoding import UnreadableImageError, read_image_size
from tests.io.support import GRADIENT, compute_mean_absolute_error

HEIC_PATH = Path(__file__).with_name("ramp.heic")
# For each EXIF orientation, the transpose from the upright image to the stored pixels.
STORAGE_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
ORIENTATION_6_TAG = (ExifTags.Base.Orientation, 3, 1, b"\6")
JPEG_OPTIONS = [{}, {"progressive": True}, {"restart_marker_blocks": 1}]


def write_oriented_gradient(path, orientation, **save_options):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored_image = Image.fromarray(GRADIENT).transpose(STORAGE_TRANSPOSES[orientation])
    stored_image.save(path, exif=exif, **save_options)
    return path


def write_noise_jpeg(path, save_options):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(noise).save(path, **save_options)
    return path


def build_exif_block(*tags):
    """Serialize tags without validation. Each is (ID, type code, count, up to four value bytes)."""
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("orientation", STORAGE_TRANSPOSES)
def test_exif_orientation_is_applied(tmp_path, orientation):
    path = write_oriented_gradient(tmp_path / "a.jpg", orientation, quality=98)
    assert compute_mean_absolute_error(ImagePyramid.from_file(path).pixels, GRADIENT) < 3
    assert ImagePyramid.from_file(path, min_size=8).size == (60, 40)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize(
    "tags",
    [
        [ORIENTATION_6_TAG, (ExifTags.Base.ResolutionUnit, 2, 2, b"2")],  # A number as a string.
        [ORIENTATION_6_TAG, (ExifTags.Base.YCbCrPositioning, 4, 1, b"\0\0\1")],  # Over 16 bits.
        [(ExifTags.Base.Orientation, 2, 2, b"6")],  # The orientation itself as a string.
    ],
)
def test_orientation_is_applied_despite_mistyped_tag(tmp_path, tags, suffix):
    path = tmp_path / f"a.{suffix}"
    stored_image = Image.fromarray(GRADIENT).transpose(STORAGE_TRANSPOSES[6])
    stored_image.save(path, exif=build_exif_block(*tags), quality=98)
    assert compute_mean_absolute_error(ImagePyramid.from_file(path).pixels, GRADIENT) < 3
    assert read_image_size(path) == (60, 40)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", STORAGE_TRANSPOSES)
def test_pillow_image_is_oriented_once_and_not_modified(tmp_path, orientation, suffix):
    path = write_oriented_gradient(tmp_path / f"a.{suffix}", orientation)
    with Image.open(path) as image:
        original_size = image.size
        for pyramid in (try_load_image(image), try_load_image(image), ImagePyramid.from_file(path)):
            assert compute_mean_absolute_error(pyramid.pixels, GRADIENT) < 3
        assert image.size == original_size


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("RGBA", "png"), ("P", "png"), ("CMYK", "tif"), ("RGB", "webp"), ("RGB", "bmp")],
)
def test_other_formats_decode_to_rgb(tmp_path, mode, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(GRADIENT).convert(mode, palette=Image.Palette.ADAPTIVE).save(path)
    assert compute_mean_absolute_error(ImagePyramid.from_file(path).pixels, GRADIENT) < 5


def test_heic_decodes_to_rgb():
    np.testing.assert_allclose(ImagePyramid.from_file(HEIC_PATH).pixels, GRADIENT, atol=12)


def test_without_heic_extra_only_heic_is_unreadable(tmp_path):
    misnamed_png_path = tmp_path / "png.heic"
    Image.fromarray(GRADIENT).save(misnamed_png_path, "PNG")
    script = (
        "import sys; sys.modules['pillow_heif'] = None\n"
        "from pathlib import Path; from equinet.io.image import try_load_image\n"
        "print(try_load_image(Path(sys.argv[1])), try_load_image(Path(sys.argv[2])).size)"
    )
    command = [sys.executable, "-c", script, HEIC_PATH, misnamed_png_path]
    output = subprocess.check_output(command, text=True)
    assert 'pip install ".[heic]"' in output
    assert output.strip().endswith("(60, 40)")


def test_truncated_file_is_rejected(tmp_path):
    path = tmp_path / "a.jpg"
    Image.fromarray(GRADIENT).resize((600, 400)).save(path)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(UnreadableImageError, match="truncated"):
        ImagePyramid.from_file(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_oversized_file_is_rejected(tmp_path):
    Image.new("1", (12000, 11000)).save(tmp_path / "a.png")
    with pytest.raises(UnreadableImageError, match="120 megapixels"):
        ImagePyramid.from_file(tmp_path / "a.png")


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_12_bit_color_in_16_bit_file_is_rejected(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    cv2.imwrite(str(path), GRADIENT.astype(np.uint16) * 16)
    assert "8 bits a channel" in try_load_image(path)


def test_raw_file_is_rejected(tmp_path):
    Image.fromarray(GRADIENT).save(tmp_path / "a.DNG", "TIFF")
    assert "RAW" in try_load_image(tmp_path / "a.DNG")


@pytest.mark.parametrize("save_options", JPEG_OPTIONS)
def test_jpeg_without_end_marker_is_decoded(tmp_path, save_options):
    path = write_noise_jpeg(tmp_path / "a.jpg", save_options)
    content, expected_pixels = path.read_bytes(), ImagePyramid.from_file(path).pixels
    for missing_byte_count in (1, 2):
        path.write_bytes(content[:-missing_byte_count])
        np.testing.assert_array_equal(ImagePyramid.from_file(path).pixels, expected_pixels)


@pytest.mark.parametrize("save_options", JPEG_OPTIONS)
def test_jpeg_with_missing_pixel_data_is_rejected(tmp_path, save_options):
    path = write_noise_jpeg(tmp_path / "a.jpg", save_options)
    content = path.read_bytes()
    for length in range(len(content) - 12, 0, -37):
        path.write_bytes(content[:length])
        assert isinstance(try_load_image(path), str), length


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["JPEG", "PNG", "TIFF", "WEBP", "BMP"]), st.integers(0, 10_000))
def test_corrupt_header_returns_image_or_message(tmp_path_factory, image_format, seed):
    rng, buffer = np.random.default_rng(seed), io.BytesIO()
    Image.fromarray(GRADIENT).save(buffer, image_format, exif=build_exif_block(ORIENTATION_6_TAG))
    content = np.frombuffer(buffer.getvalue(), np.uint8).copy()
    content[rng.integers(0, 150, 3)] = rng.integers(0, 256, 3)
    path = tmp_path_factory.getbasetemp() / "corrupt.jpg"
    content.tofile(path)
    image_or_message = try_load_image(path)
    if isinstance(image_or_message, str):
        assert image_or_message
    else:
        width, height = image_or_message.size
        assert image_or_message.pixels.shape == (height, width, 3)
