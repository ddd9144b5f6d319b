import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from equinet.geometry.affine import transform_points
from equinet.geometry.crops import Crop
from equinet.io.image import ImagePyramid
from tests.io.support import GRADIENT, compute_mean_absolute_error

CROP_CENTER = np.array([900.0, 700.0])


def is_fully_decoded(image):
    return "pixels" in vars(image)


@given(st.floats(60, 500), st.floats(-180, 180), st.booleans())
def test_crop_pixels_match_crop_matrix(side_length, degrees, is_flipped):
    pixels = np.zeros((1200, 1200, 3), np.uint8)
    pixels[592:608, 602:618] = 255  # A white square centered on (610, 600).
    crop = Crop.from_center(np.array([600.0, 600.0]), side_length, 96, degrees)
    crop = crop.flip_horizontal(is_flipped)
    intensities = ImagePyramid.from_array(pixels).extract_crop(crop)[..., 0].astype(float)
    pixel_centers = (np.indices(intensities.shape)[::-1] + 0.5).reshape(2, -1)
    centroid = pixel_centers @ intensities.ravel() / intensities.sum()
    expected_centroid = transform_points(crop.matrix, np.array([610.0, 600.0]))
    np.testing.assert_allclose(centroid, expected_centroid, atol=0.15)


def test_large_jpeg_is_decoded_lazily(tmp_path):
    path = tmp_path / "a.jpg"
    noise = np.random.default_rng(0).integers(0, 255, (45, 60, 3), np.uint8)
    Image.fromarray(noise).resize((2400, 1800), Image.BICUBIC).save(path, quality=95)
    reference = ImagePyramid.from_array(np.asarray(Image.open(path)))
    image = ImagePyramid.from_file(path)
    path.unlink()  # The deferred decoding must not need the file.

    downscaled_crop = Crop.from_center(CROP_CENTER, 400, 112, 20)
    pixels = image.extract_crop(downscaled_crop)
    assert compute_mean_absolute_error(pixels, reference.extract_crop(downscaled_crop)) < 1.5
    assert not is_fully_decoded(image)

    upscaled_crop = Crop.from_center(CROP_CENTER, 100, 112, 20)
    assert np.array_equal(image.extract_crop(upscaled_crop), reference.extract_crop(upscaled_crop))
    assert np.array_equal(image.pixels, reference.pixels)


def test_decoded_level_does_not_trigger_full_decoding(tmp_path):
    Image.fromarray(GRADIENT).resize((2700, 1800)).save(tmp_path / "a.jpg")
    image = ImagePyramid.from_file(tmp_path / "a.jpg")
    upscaled_crop = Crop.from_center(CROP_CENTER, 100, 112, 0)
    low_resolution_pixels = image.get_decoded_level().extract_crop(upscaled_crop)
    assert not is_fully_decoded(image)
    full_resolution_pixels = image.extract_crop(upscaled_crop)
    assert compute_mean_absolute_error(low_resolution_pixels, full_resolution_pixels) < 1.5
    assert image.get_decoded_level() is image
