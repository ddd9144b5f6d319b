"""The reference image of the image tests."""

import numpy as np

GRADIENT = np.dstack(
    np.broadcast_arrays(np.arange(60)[None] * 4, np.arange(40)[:, None] * 6, 90)
).astype(np.uint8)
"""(40, 60, 3): red increases with x and green with y. `ramp.heic` encodes the same pixels."""


def compute_mean_absolute_error(pixels, expected_pixels):
    return np.abs(pixels.astype(int) - expected_pixels).mean()
