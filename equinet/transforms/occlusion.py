"""Occlusion, truncation, blur and underexposure, which train networks to flag unreadable regions.

Images are (height, width, 3) uint8 RGB arrays. Coordinates are (x, y) in pixels.
"""

import cv2
import numpy as np

from equinet.anatomy.scale import DegradationType
from equinet.geometry import boxes
from equinet.geometry.arrays import BoolArray, FloatArray, ImageArray
from equinet.io.image import PADDING_COLOR

_ELLIPSE_VERTEX_COUNT = 32
_RECTANGLE_VERTEX_COUNT = 4
_IRREGULAR_VERTEX_COUNT = 7


def degrade_region(
    image: ImageArray,
    region_box: FloatArray,
    degradation: DegradationType,
    texture_image: ImageArray,
    rng: np.random.Generator,
) -> ImageArray:
    """Return a copy of a square crop in which a region is unreadable.

    Args:
        image: The square crop.
        region_box: (4,) bounding box of the region.
        degradation: How to degrade the region.
        texture_image: Image of the same shape, from which an occluder may be filled.
        rng: Source of every random draw.
    """
    center = boxes.compute_box_center(region_box)
    radii = boxes.compute_box_size(region_box).clip(0.15 * len(image)) / 2
    if degradation is DegradationType.OCCLUDED:
        occluder_center = center + rng.uniform(-0.3, 0.3, 2) * radii
        occluder_radii = radii * np.exp(rng.triangular(0, 0.2, 1.3, 2))
        return add_occluder(image, occluder_center, occluder_radii, rng, texture_image)[0]
    if degradation is DegradationType.TRUNCATED:
        # Removes between about a quarter and all of the region.
        distance_px = float(radii.min()) * rng.triangular(-1.5, 0.1, 0.6)
        return truncate_image(image, center, distance_px, rng)[0]

    if degradation is DegradationType.BLURRED:
        degraded_image = _blur_image(image, rng)
    else:
        degraded_image = _underexpose_image(image, rng)
    if rng.random() < 0.6:
        return degraded_image
    region_mask = _sample_polygon_mask(image, center, radii * rng.uniform(1.3, 2.2), rng)
    return _blend_images(image, degraded_image, region_mask, rng)


def add_distractor(
    image: ImageArray, region_box: FloatArray, texture_image: ImageArray, rng: np.random.Generator
) -> ImageArray:
    """Return a copy of `image` with an occluder or a truncation that leaves a region readable.

    Args:
        image: The square crop.
        region_box: (4,) bounding box of the region.
        texture_image: Image of the same shape, from which an occluder may be filled.
        rng: Source of every random draw.
    """
    center = boxes.compute_box_center(region_box)
    half_diagonal_px = float(np.linalg.norm(boxes.compute_box_size(region_box))) / 2
    if rng.random() < 0.3:
        return truncate_image(image, center, half_diagonal_px * rng.uniform(1, 1.5), rng)[0]
    occluder_radii = len(image) * rng.uniform(0.06, 0.3, 2)
    distance_px = half_diagonal_px + np.hypot(*occluder_radii)
    occluder_center = center + _sample_unit_vector(rng) * distance_px
    return add_occluder(image, occluder_center, occluder_radii, rng, texture_image)[0]


def add_occluder(
    image: ImageArray,
    center: FloatArray,
    radii: FloatArray,
    rng: np.random.Generator,
    texture_image: ImageArray | None = None,
) -> tuple[ImageArray, BoolArray]:
    """Draw a random shape that simulates an occluder such as a hand, a rug, a bar or a fly mask.

    Args:
        image: The image to occlude, which is not modified.
        center: (2,) center of the shape.
        radii: (2,) half-width and half-height of the shape.
        rng: Source of every random draw.
        texture_image: Image of the same shape with natural textures (hair, straps, leaves).

    Returns:
        The occluded image, and the (height, width) mask of the occluder.
    """
    mask = _sample_polygon_mask(image, center, radii, rng)
    if texture_image is not None and rng.random() < 0.4:
        return _blend_images(image, texture_image, mask, rng), mask
    return _blend_images(image, _sample_occluder_fill(image, rng), mask, rng), mask


def truncate_image(
    image: ImageArray, center: FloatArray, distance_px: float, rng: np.random.Generator
) -> tuple[ImageArray, BoolArray]:
    """Simulate an image border by filling a random half-plane with the padding color.

    Args:
        image: The image to truncate, which is not modified.
        center: (2,) reference point.
        distance_px: Signed distance from `center` to the border; if negative, `center` is removed.
        rng: Source of the border's orientation.

    Returns:
        The truncated image, and the (height, width) mask of the removed pixels.
    """
    normal_x, normal_y = _sample_unit_vector(rng)
    height, width = image.shape[:2]
    rows, columns = np.ogrid[:height, :width]
    mask = (columns - center[0]) * normal_x + (rows - center[1]) * normal_y > distance_px
    truncated_image = image.copy()
    truncated_image[mask] = PADDING_COLOR
    return truncated_image, mask


def _sample_unit_vector(rng: np.random.Generator) -> FloatArray:
    angle = rng.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle)])


def _sample_polygon_mask(
    image: ImageArray, center: FloatArray, radii: FloatArray, rng: np.random.Generator
) -> BoolArray:
    """Return the (height, width) mask of an ellipse, a rectangle or an irregular polygon."""
    vertex_counts = (_ELLIPSE_VERTEX_COUNT, _RECTANGLE_VERTEX_COUNT, _IRREGULAR_VERTEX_COUNT)
    vertex_count = vertex_counts[rng.integers(len(vertex_counts))]
    angles = 2 * np.pi * (np.arange(vertex_count) + 0.5) / vertex_count + rng.normal(0, 0.2)
    is_irregular = vertex_count == _IRREGULAR_VERTEX_COUNT
    radial_jitter = rng.uniform(0.85, 1.4, vertex_count) if is_irregular else 1
    # The division makes the polygon circumscribe the ellipse with these `radii`.
    distances = radial_jitter / np.cos(np.pi / vertex_count)
    offsets = np.column_stack([distances * np.cos(angles), distances * np.sin(angles)])
    vertices = (center + radii * offsets).astype(np.int32)
    return cv2.fillPoly(np.zeros(image.shape[:2], np.uint8), [vertices], 1) > 0


def _sample_occluder_fill(image: ImageArray, rng: np.random.Generator) -> FloatArray:
    """Return a solid color, a noise texture, an enlarged corner of `image` or a mesh."""
    image_size = image.shape[1::-1]
    random_color = rng.uniform(0, 255, 3)
    random_gray = np.full(3, rng.uniform(0, 255))
    colors = (random_color, random_gray, cv2.mean(image)[:3])
    fill = np.full(image.shape, colors[rng.integers(len(colors))], np.float32)
    match rng.integers(5):  # 3 and 4 keep the solid color.
        case 0:  # A noise texture with a log-uniform resolution.
            grid_size = int(np.exp(rng.uniform(1, 4.5)))
            noise_std = rng.uniform(5, 50)
            noise = rng.normal(0, noise_std, (grid_size, grid_size, 3)).astype(np.float32)
            is_monochrome = rng.random() < 0.6
            fill += cv2.resize(noise[..., [0, 0, 0]] if is_monochrome else noise, image_size)
        case 1:  # A corner of the image, which shows other objects in the scene.
            patch_size = max(int(len(image) * rng.uniform(0.15, 0.3)), 1)
            row_step, column_step = rng.choice([-1, 1]), rng.choice([-1, 1])
            patch = image[::row_step, ::column_step][:patch_size, :patch_size]
            fill = cv2.resize(np.ascontiguousarray(patch), image_size).astype(np.float32)
        case 2:  # A semi-transparent mesh.
            transparency = rng.uniform(0.03, 0.3)
            fill += transparency * (image - fill)
            line_spacing_px, line_brightness = rng.integers(2, 9), rng.uniform(-60, 60)
            fill[::line_spacing_px] += line_brightness
            fill[:, ::line_spacing_px] += line_brightness
    return fill


def _blend_images(
    background: ImageArray,
    foreground: FloatArray | ImageArray,
    mask: BoolArray,
    rng: np.random.Generator,
) -> ImageArray:
    """Alpha-blend `foreground` over `background` inside `mask`, with a randomly feathered edge."""
    kernel_size = int(rng.integers(1, 8))
    alpha = cv2.blur(mask.astype(np.float32), (kernel_size, kernel_size))
    foreground_uint8 = foreground.clip(0, 255).astype(np.uint8)
    return np.asarray(cv2.blendLinear(foreground_uint8, background, alpha, 1 - alpha), np.uint8)


def _blur_image(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Apply strong defocus blur, motion blur or downsampling to a square image."""
    image_size = len(image)
    match rng.integers(3):
        case 0:
            blurred = cv2.GaussianBlur(image, (0, 0), sigmaX=image_size * rng.uniform(0.04, 0.13))
        case 1:
            blurred = cv2.filter2D(image, -1, _sample_motion_kernel(image_size, rng))
        case _:
            reduced_size = int(rng.integers(3, 8))
            reduced = cv2.resize(image, (reduced_size, reduced_size), interpolation=cv2.INTER_AREA)
            interpolation = cv2.INTER_LINEAR if rng.random() < 0.7 else cv2.INTER_NEAREST
            blurred = cv2.resize(reduced, (image_size, image_size), interpolation=interpolation)
    return np.asarray(blurred, np.uint8)


def _sample_motion_kernel(image_size: int, rng: np.random.Generator) -> FloatArray:
    """Return a normalized convolution kernel that holds a line of random length and direction."""
    kernel_size = int(image_size * rng.uniform(0.22, 0.6)) | 1  # Odd, so that it has a center.
    endpoints = kernel_size // 2 * (1 + np.outer([-1, 1], _sample_unit_vector(rng)))
    start, end = endpoints.astype(int).tolist()
    kernel = cv2.line(np.zeros((kernel_size, kernel_size), np.float32), start, end, 1)
    return np.asarray(kernel / kernel.sum())


def _underexpose_image(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Scale the 95th percentile of intensity to at most 16 of 255, and add sensor noise."""
    highlight_level = max(float(np.quantile(image[::4, ::4], 0.95)), 16)
    gain = rng.uniform(2, 16) / highlight_level
    noise = rng.uniform(0, 2.5) * rng.standard_normal(image.shape[:2], np.float32)
    return np.asarray((image * gain + noise[..., None]).clip(0, 255), np.uint8)
