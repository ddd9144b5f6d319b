"""Estimate how much detail a head has, which is less than its pixels suggest if it was upscaled."""

import cv2
import numpy as np

from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray, ImageArray
from equinet.geometry.crops import Crop
from equinet.io.image import ImagePyramid

# A frequency is expressed as the head size whose Nyquist frequency it is. Bands are 1/4 octave.
_BAND_EDGES = 8 * 2 ** (np.arange(20) / 4)
_REFERENCE_BAND_COUNT = 4
_MAX_SAMPLED_SIZE_PX = 256.0
# A photo's bands have similar energies up to its resolution limit. Both constants were chosen on
# validation heads that were downscaled to 32, 48 and 64 pixels and upscaled again.
_MIN_RELATIVE_ENERGY = 0.03
_CUTOFF_PER_HEAD_SIZE = 1.2


def estimate_effective_size(image: ImagePyramid, box: FloatArray, head_size: float) -> float:
    """Return the head size at which a sharp photo has the same detail; at most `head_size`.

    Args:
        image: The image that shows the head.
        box: (4,) x0, y0, x1, y1 of the head, in pixels.
        head_size: The eye-nostril distance, in pixels.
    """
    clipped_box = boxes.clip_box(box, image.size).round()
    scale = min(_MAX_SAMPLED_SIZE_PX / head_size, 1.0)
    if boxes.compute_box_size(clipped_box).min() * scale < 2:
        return head_size
    pixels = image.extract_crop(Crop.from_box_scaled(clipped_box, scale))
    energies = _compute_band_energies(pixels, head_size * scale)
    reference_energies, higher_energies = np.split(energies, [_REFERENCE_BAND_COUNT])
    is_empty_band = higher_energies < _MIN_RELATIVE_ENERGY * reference_energies.mean()
    cutoff = _BAND_EDGES[_REFERENCE_BAND_COUNT + 1 :][is_empty_band].min(initial=np.inf)
    return min(head_size, float(cutoff) / _CUTOFF_PER_HEAD_SIZE)


def _compute_band_energies(pixels: ImageArray, head_size_px: float) -> FloatArray:
    """Return the spectral energy between consecutive `_BAND_EDGES` in an RGB crop of a head."""
    gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    tapered = (gray - gray.mean()) * cv2.createHanningWindow(gray.shape[::-1], cv2.CV_32F)
    height, width = map(cv2.getOptimalDFTSize, gray.shape)
    power = np.abs(np.fft.rfft2(tapered, (height, width))) ** 2
    frequencies = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    band_indices = np.searchsorted(_BAND_EDGES, 2 * head_size_px * frequencies.ravel())
    energies = np.bincount(band_indices, power.ravel(), len(_BAND_EDGES))
    return np.asarray(energies[1 : len(_BAND_EDGES)], float)
