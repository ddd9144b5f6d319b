"""Thin-plate-spline "donkified" horses, as Hummel et al. 2020 propose in section V-E.

The donkey's proportions (long, broad ears and a short muzzle) are general knowledge and are not
fitted to donkey labels, so evaluation on donkeys still measures transfer.
"""

from dataclasses import replace

import cv2
import numpy as np
from scipy.interpolate import RBFInterpolator

from equinet.anatomy.regions import AlignedHead, compute_region_center
from equinet.anatomy.scheme import Scheme
from equinet.geometry import boxes
from equinet.geometry.affine import transform_points
from equinet.geometry.arrays import FloatArray, ImageArray, compute_nanmean, is_finite_point
from equinet.geometry.crops import Crop
from equinet.io.image import PADDING_COLOR, HeadCrop, ImagePyramid

EAR_LENGTH_FACTOR_RANGE = (1.3, 2.3)
EAR_WIDTH_FACTOR_RANGE = (1.0, 1.5)
MUZZLE_LENGTH_FACTOR_RANGE = (0.8, 1.0)

_MIN_LANDMARK_COUNT = 6
_CROP_CONTEXT_FACTOR = 1.6  # Crop size divided by the long side of the head box.
_DISPLACEMENT_GRID_SIZE = 20  # Cells along each axis.


def donkify_head_crop(
    head_crop: HeadCrop, scheme: Scheme, rng: np.random.Generator, max_head_size_px: int
) -> HeadCrop:
    """Warp a head's image and labels to randomly sampled donkey proportions.

    Args:
        head_crop: The image and labels of a horse's head.
        scheme: Landmark scheme of the labels.
        rng: Source of every random draw.
        max_head_size_px: Limit on the long side of the head in the warped image.

    Returns:
        The warped head, or `head_crop` itself if it has too few landmarks to fit the spline.
    """
    head = head_crop.head
    aligned_head = AlignedHead.from_head(head, scheme)
    if aligned_head is None or is_finite_point(aligned_head.landmarks).sum() < _MIN_LANDMARK_COUNT:
        return head_crop

    aligned_donkey = replace(
        head.apply_transform(aligned_head.matrix, scheme),
        landmarks=sample_donkey_landmarks(aligned_head, rng),
    )
    aligned_to_image = np.linalg.inv(aligned_head.matrix)
    donkey_landmarks = aligned_donkey.apply_transform(aligned_to_image, scheme).landmarks
    assert head.landmarks is not None and donkey_landmarks is not None

    donkey_box = boxes.compute_bounding_box(donkey_landmarks)
    source_size_px = boxes.compute_long_side(donkey_box) * _CROP_CONTEXT_FACTOR
    output_size_px = int(min(source_size_px, max_head_size_px * _CROP_CONTEXT_FACTOR))
    crop = Crop.from_center(boxes.compute_box_center(donkey_box), source_size_px, output_size_px)
    warped_image = _warp_image(
        head_crop.image.extract_crop(crop),
        source_points=transform_points(crop.matrix, head.landmarks) / crop.size,
        target_points=transform_points(crop.matrix, donkey_landmarks) / crop.size,
    )
    donkey = replace(head, box=donkey_box, landmarks=donkey_landmarks)
    return HeadCrop(
        ImagePyramid.from_array(warped_image), donkey.apply_transform(crop.matrix, scheme)
    )


def sample_donkey_landmarks(aligned_head: AlignedHead, rng: np.random.Generator) -> FloatArray:
    """Return the (landmarks, 2) points of `aligned_head` with random donkey proportions."""
    layout = aligned_head.scheme.views[aligned_head.view]
    landmarks = aligned_head.landmarks.copy()
    ear_length_factor = rng.uniform(*EAR_LENGTH_FACTOR_RANGE)
    ear_width_factor = rng.uniform(*EAR_WIDTH_FACTOR_RANGE)
    muzzle_length_factor = rng.uniform(*MUZZLE_LENGTH_FACTOR_RANGE)

    nostril_centers = [
        compute_region_center(region, landmarks) for region in layout.get_part_regions("nostril")
    ]
    muzzle_center = compute_nanmean(np.array(nostril_centers))
    muzzle_axis = np.nan_to_num(muzzle_center / np.linalg.norm(muzzle_center))
    distances_along_muzzle = (landmarks @ muzzle_axis).clip(0)
    landmarks -= np.outer(distances_along_muzzle, muzzle_axis) * (1 - muzzle_length_factor)

    for region in layout.get_part_regions("ear"):
        ear_indices = list(region.points)
        base_indices = [ear_indices[0], ear_indices[-1]]
        base_center = compute_nanmean(landmarks[base_indices])
        if is_finite_point(base_center):
            is_base = np.isin(ear_indices, base_indices)
            factors = np.where(is_base, ear_width_factor, ear_length_factor)[:, None]
            landmarks[ear_indices] = base_center + (landmarks[ear_indices] - base_center) * factors
    return landmarks


def apply_thin_plate_spline(
    source: FloatArray, target: FloatArray, points: FloatArray, smoothing: float = 0.0
) -> FloatArray:
    """Map `points` through the thin-plate spline that takes `source` to `target`.

    Args:
        source: (control points, 2) coordinates. Pairs that contain NaN are ignored.
        target: (control points, 2) coordinates.
        points: (points, 2) coordinates to map.
        smoothing: Regularization weight; 0 interpolates the control points exactly.

    Returns:
        (points, 2) mapped coordinates.
    """
    valid_mask = is_finite_point(source) & is_finite_point(target)
    spline = RBFInterpolator(source[valid_mask], target[valid_mask], smoothing=smoothing)
    return np.asarray(spline(points))


def _warp_image(
    image: ImageArray, source_points: FloatArray, target_points: FloatArray
) -> ImageArray:
    """Warp `image` so that `source_points` move to `target_points`, both normalized to [0, 1]."""
    height, width = image.shape[:2]
    # The spline is smooth, so it is evaluated on a coarse grid and upsampled.
    cell_centers = (np.arange(_DISPLACEMENT_GRID_SIZE) + 0.5) / _DISPLACEMENT_GRID_SIZE
    grid = np.stack(np.meshgrid(cell_centers, cell_centers), axis=-1)
    # cv2.remap takes the inverse mapping, from output to input coordinates.
    source_grid = apply_thin_plate_spline(
        target_points, source_points, grid.reshape(-1, 2), smoothing=1e-5
    ).reshape(grid.shape)
    coarse_displacements = ((source_grid - grid) * (width, height)).astype(np.float32)
    displacements = cv2.resize(coarse_displacements, (width, height), interpolation=cv2.INTER_CUBIC)
    flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    warped_image = cv2.remap(image, displacements, None, flags, borderValue=PADDING_COLOR)
    return np.asarray(warped_image, np.uint8)
