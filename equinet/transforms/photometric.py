"""Photometric augmentation: lighting, coat color, image quality and infrared cameras."""

import random
import threading
from functools import lru_cache

import albumentations
import cv2
import numpy as np

from equinet.geometry.arrays import ImageArray

_INFRARED_PROBABILITY = 0.2
_INFRARED_RGB_CONCENTRATION = (3, 1, 0.5)  # Dirichlet parameters of the channel weights.


def apply_photometric_augmentation(
    pixels: ImageArray, rng: np.random.Generator, preserve_detail: bool
) -> ImageArray:
    """Randomly change the lighting, color and quality of an image.

    Args:
        pixels: (height, width, 3) uint8 RGB image.
        rng: Source of every random draw.
        preserve_detail: Use milder changes, which keep the fine detail that grades depend on.

    Returns:
        An image with the shape and dtype of `pixels`.
    """
    if rng.random() < _INFRARED_PROBABILITY:
        return _simulate_infrared(pixels, rng)
    transform = _build_color_transform(preserve_detail, threading.get_ident())
    # set_random_seed would give every child transform the same draws, and so correlate them.
    transform.set_random_state(rng, random.Random(int(rng.integers(2**31))))
    return np.ascontiguousarray(transform(image=pixels)["image"])


@lru_cache(maxsize=32)
def _build_color_transform(preserve_detail: bool, thread_id: int) -> albumentations.Compose:
    """Build the transform. `thread_id` is only a cache key: a transform holds its RNG state."""
    quality_degradations = [
        albumentations.Downscale(
            scale_range=(0.6 if preserve_detail else 0.3, 0.8),
            interpolation_pair={"downscale": cv2.INTER_AREA, "upscale": cv2.INTER_LINEAR},
        ),
        albumentations.MotionBlur(blur_limit=(3, 7), p=0.0 if preserve_detail else 0.3),
        albumentations.ImageCompression(quality_range=(50 if preserve_detail else 25, 80)),
    ]
    return albumentations.Compose(
        [
            albumentations.RandomGamma(gamma_limit=(60, 150 if preserve_detail else 220), p=0.5),
            albumentations.RandomBrightnessContrast(
                brightness_limit=(-0.12, 0.12),
                contrast_limit=(-0.3 if preserve_detail else -0.55, 0.25),
                p=0.6,
            ),
            albumentations.HueSaturationValue(
                hue_shift_limit=12, sat_shift_limit=40, val_shift_limit=0, p=0.4
            ),
            albumentations.RGBShift(r_shift_limit=15, g_shift_limit=15, b_shift_limit=15, p=0.2),
            albumentations.ToGray(p=0.1),
            albumentations.OneOf(quality_degradations, p=0.3),
            albumentations.GaussNoise(
                std_range=(0.01, 0.04), noise_scale_factor=0.5, p=0.0 if preserve_detail else 0.1
            ),
        ]
    )


def _simulate_infrared(pixels: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Simulate a night camera: grayscale with dark coats brightened, low contrast, blur, noise."""
    channel_weights = rng.dirichlet(_INFRARED_RGB_CONCENTRATION).astype(np.float32)
    intensity = pixels @ channel_weights / 255
    black_level, white_level = rng.uniform(0, 70), rng.uniform(160, 280)
    gamma = np.float32(rng.uniform(0.35, 1))
    gray = black_level + (white_level - black_level) * intensity**gamma
    blurred = cv2.GaussianBlur(gray, (0, 0), sigmaX=rng.uniform(0.2, 1.3))

    height, width = pixels.shape[:2]
    noise = rng.uniform(0, 9) * rng.standard_normal((height, width), np.float32)
    if rng.random() < 0.5:  # Upsampling a small head also upsamples its sensor noise.
        noise_patch = noise[: height // 3 + 1, : width // 3 + 1]
        noise = np.asarray(cv2.resize(noise_patch, (width, height)), np.float32)
    return np.dstack([(blurred + noise).clip(0, 255).astype(np.uint8)] * 3)
