import cv2
import numpy as np
import pytest

from equinet.io.image import ImagePyramid
from equinet.pipeline.resolution import estimate_effective_size


def create_texture(size_px):
    """Return noise with the 1/f amplitude spectrum of a sharp photo."""
    frequencies = np.hypot(np.fft.fftfreq(size_px)[:, None], np.fft.rfftfreq(size_px)).clip(0.01)
    noise = np.fft.rfft2(np.random.default_rng(0).normal(size=(size_px, size_px)))
    texture = np.fft.irfft2(noise / frequencies)
    return (128 + 30 * texture / texture.std()).clip(0, 255).astype(np.uint8)


def estimate_size(pixels):
    image = ImagePyramid.from_array(pixels)
    return estimate_effective_size(image, image.box, head_size=len(pixels) / 2)


@pytest.mark.parametrize("head_size", [24, 100, 160, 600])
def test_sharp_head_keeps_its_size(head_size):
    assert min(head_size, 160) <= estimate_size(create_texture(2 * head_size)) <= head_size


@pytest.mark.parametrize("interpolation", [cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_LANCZOS4])
@pytest.mark.parametrize(("head_size", "factor"), [(32, 3), (32, 12), (64, 3)])
def test_upscaled_head_is_near_its_original_size(head_size, factor, interpolation):
    pixels = cv2.resize(create_texture(2 * head_size), None, None, factor, factor, interpolation)
    assert 0.8 * head_size < estimate_size(pixels) < 1.75 * head_size


def test_box_outside_image():
    image = ImagePyramid.from_array(create_texture(64))
    assert estimate_effective_size(image, np.array([70.0, 0, 170, 100]), head_size=50) == 50
