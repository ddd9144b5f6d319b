"""Detect the video frames in which a head is too blurred to grade."""

from collections.abc import Sequence
from statistics import median

import cv2
import numpy as np

from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray
from equinet.geometry.crops import Crop
from equinet.io.image import ImagePyramid

# 99% of the heads in the training photos score under 0.51. Motion blur over 3% of a head's length
# adds 0.1, and changes one grade in seven.
_MAX_BLUR_SCORE = 0.58
_MAX_BLUR_ABOVE_MEDIAN = 0.1
_MIN_CROP_SIZE_PX = 16
_MAX_CROP_SIZE_PX = 128
_CROP_BOX_FRACTION = 0.8  # Excludes most of the background.


def measure_blur(image: ImagePyramid, box: FloatArray) -> float:
    """Return the blur in `box`, from 0 (sharp) to 1, at any contrast (Crete et al. 2007)."""
    from skimage.measure import blur_effect

    native_size_px = _CROP_BOX_FRACTION * boxes.compute_long_side(box)
    crop_size_px = int(np.clip(native_size_px, _MIN_CROP_SIZE_PX, _MAX_CROP_SIZE_PX))
    pixels = image.extract_crop(Crop.from_head_box(box, crop_size_px, _CROP_BOX_FRACTION))
    return float(np.nan_to_num(blur_effect(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)), nan=1))


def compute_blur_threshold(window_blur_scores: Sequence[float]) -> float:
    """Return the highest acceptable blur score, given the head's scores in surrounding frames."""
    return min(_MAX_BLUR_SCORE, median(window_blur_scores) + _MAX_BLUR_ABOVE_MEDIAN)
