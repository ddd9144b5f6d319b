"""Hummel IV-D: the HOG, LBP and SIFT descriptors of an image."""

import cv2
import numpy as np
from skimage import feature

from equinet.geometry.arrays import FloatArray, ImageArray

SIFT_LENGTH = 128
_OPENCV_SIFT_NORM = 512
_LBP_POINT_COUNT = 24
_LBP_RADIUS_PX = 8


def to_grayscale(pixels: ImageArray) -> ImageArray:
    """Convert (height, width, 3) RGB `pixels` to (height, width)."""
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8)


def compute_hog(pixels: ImageArray, cells_per_block: int = 2) -> FloatArray:
    """Return the flat histograms of oriented gradients of RGB `pixels`."""
    histograms = feature.hog(
        to_grayscale(pixels),
        orientations=9,
        pixels_per_cell=(8, 8),
        cells_per_block=(cells_per_block, cells_per_block),
        block_norm="L2",
    )
    return np.asarray(histograms, np.float32)


def compute_lbp_histogram(pixels: ImageArray) -> FloatArray:
    """Return the (26,) relative frequencies of the uniform local binary patterns of `pixels`."""
    codes = feature.local_binary_pattern(
        to_grayscale(pixels), _LBP_POINT_COUNT, _LBP_RADIUS_PX, "uniform"
    )
    counts = np.bincount(codes.astype(int).ravel(), minlength=_LBP_POINT_COUNT + 2)
    return np.asarray(counts / codes.size, np.float32)


def detect_sift_descriptors(pixels: ImageArray) -> FloatArray:
    """Return (keypoints, 128) descriptors at the keypoints that SIFT detects in RGB `pixels`."""
    _, descriptors = cv2.SIFT.create().detectAndCompute(to_grayscale(pixels), None)
    if descriptors is None:
        return np.zeros((0, SIFT_LENGTH), np.float32)
    return np.asarray(descriptors, np.float32)


def compute_sift_at_points(
    gray_image: ImageArray, points: FloatArray, keypoint_size_px: float
) -> FloatArray:
    """Return (points, 128) upright descriptors of unit length at the (points, 2) `points`."""
    # OpenCV has pixel centers at integer coordinates.
    positions = (points - 0.5).clip(0, np.array(gray_image.shape[::-1]) - 1)
    keypoints = [cv2.KeyPoint(x, y, keypoint_size_px, 0) for x, y in positions.tolist()]
    _, descriptors = cv2.SIFT.create().compute(gray_image, keypoints)
    return np.asarray(np.divide(descriptors, _OPENCV_SIFT_NORM), np.float32)


def encode_bag_of_words(descriptors: FloatArray, codebook: FloatArray) -> FloatArray:
    """Return the L2-normalized (words,) histogram of each descriptor's nearest codeword.

    Args:
        descriptors: (keypoints, 128).
        codebook: (words, 128).
    """
    # Squared distances, less the descriptor's own squared norm, which cannot change the argmin.
    distances = (codebook**2).sum(axis=1) - 2 * descriptors @ codebook.T
    counts = np.bincount(distances.argmin(axis=1), minlength=len(codebook)).astype(np.float32)
    return counts / max(float(np.linalg.norm(counts)), 1.0)
