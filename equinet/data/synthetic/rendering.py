"""Rasterization of a synthetic head and of a cluttered background."""

import cv2
import numpy as np
from numpy.typing import NDArray

from equinet.anatomy.pose import View
from equinet.data.synthetic.head_model import CONTOUR_POINT_COUNT, LEFT, RIGHT, SyntheticHead
from equinet.geometry.affine import transform_points
from equinet.geometry.arrays import FloatArray, ImageArray

_HORSE_COAT_COLORS = np.array(
    [(150, 90, 50), (110, 70, 50), (200, 160, 100), (205, 205, 200), (95, 85, 85)]
)
_DONKEY_COAT_COLORS = np.array([(150, 145, 140), (125, 105, 90)])
_DONKEY_MUZZLE_COLOR = np.full(3, 225.0)
_SCLERA_COLOR = np.full(3, 250.0)
_FEATURE_COLOR = np.array([22.0, 18, 18])  # Of the eyes, nostrils and mouth.
_NECK_VERTICES = [[0.2, -0.6, -0.2], [-0.25, 0.2, -0.3], [-0.45, 1.6, -1.2], [0.45, 1.2, -2.0]]
_MUZZLE_POINT_COUNT = 2 * CONTOUR_POINT_COUNT  # The two lowest cross-sections of the skull.
_BACKGROUND_TRIANGLE_COUNT = 8
_SUBPIXEL_BITS = 4  # Fractional bits of the coordinates that OpenCV draws.


def sample_coat_color(is_donkey: bool, rng: np.random.Generator) -> FloatArray:
    """Return a random (3,) RGB coat color, from 0 to 255."""
    base_color = rng.choice(_DONKEY_COAT_COLORS if is_donkey else _HORSE_COAT_COLORS)
    return np.asarray(base_color + rng.uniform(-15, 15, 3))


def render_background(size: tuple[int, int], rng: np.random.Generator) -> ImageArray:
    """Render random triangles on a smooth color gradient. `size` is (width, height)."""
    color_grid = rng.integers(60, 220, (4, 4, 3), np.uint8)
    image = np.asarray(cv2.resize(color_grid, size, interpolation=cv2.INTER_CUBIC), np.uint8)
    for _ in range(_BACKGROUND_TRIANGLE_COUNT):
        vertices = rng.uniform(0, size) + rng.normal(0, size[0] / 10, (3, 2))
        _fill_polygon(image, vertices, color=rng.uniform(40, 220, 3))
    return image


def compute_head_outline(head_model: SyntheticHead) -> FloatArray:
    """Return the (points, 2) convex hull of the projected skull, without the ears."""
    return _compute_convex_hull(head_model.compute_skull_points())


def render_head(
    image: ImageArray,
    head_model: SyntheticHead,
    view: View,
    model_to_image: FloatArray,
    coat_color: FloatArray,
) -> None:
    """Draw a head and its neck, from back to front.

    Args:
        image: (height, width, 3) RGB image, which is modified in place.
        head_model: The head to draw.
        view: Only the frontal view shows the right eye, nostril and side of the mouth.
        model_to_image: (3, 3) matrix from projected model coordinates to pixels.
        coat_color: (3,) RGB color, from 0 to 255.
    """

    def fill_part(points: FloatArray, color: FloatArray) -> None:
        _fill_polygon(image, transform_points(model_to_image, points), color)

    muzzle = _compute_convex_hull(head_model.compute_skull_points()[-_MUZZLE_POINT_COUNT:])
    fill_part(head_model.project_points(_NECK_VERTICES), coat_color * 0.7)
    fill_part(head_model.compute_ear_points(RIGHT), coat_color * 0.85)
    fill_part(compute_head_outline(head_model), coat_color)
    fill_part(muzzle, _DONKEY_MUZZLE_COLOR if head_model.is_donkey else coat_color * 0.8)
    fill_part(head_model.compute_ear_points(LEFT), coat_color * 0.85)

    pixels_per_unit = float(np.hypot(*model_to_image[0, :2]))
    mouth_thickness_px = max(round(pixels_per_unit / 35), 1)
    for side in (LEFT, RIGHT) if view is View.FRONTAL else (LEFT,):
        ear = head_model.compute_ear_points(side)
        inner_ear = (ear + ear.mean(axis=0)) / 2
        fill_part(inner_ear, coat_color * 0.45)

        eye = head_model.compute_eye_points(side)
        fill_part(eye, _FEATURE_COLOR)
        if sclera_grade := head_model.grades["sclera"]:
            outer_corner_index, half_span = len(eye) // 2, 2 * sclera_grade + 1
            sclera = eye[outer_corner_index - half_span : outer_corner_index + half_span + 1]
            fill_part(sclera, _SCLERA_COLOR)

        fill_part(head_model.compute_nostril_points(side), _FEATURE_COLOR)
        mouth = transform_points(model_to_image, head_model.compute_mouth_points(side))
        cv2.polylines(
            image,
            [_convert_to_fixed_point(mouth)],
            isClosed=False,
            color=_FEATURE_COLOR.tolist(),
            thickness=mouth_thickness_px,
            lineType=cv2.LINE_AA,
            shift=_SUBPIXEL_BITS,
        )


def _compute_convex_hull(points: FloatArray) -> FloatArray:
    return np.asarray(cv2.convexHull(points.astype(np.float32)), float).reshape(-1, 2)


def _convert_to_fixed_point(points: FloatArray) -> NDArray[np.int32]:
    """Convert to OpenCV's subpixel format, in which pixel centers have integer coordinates."""
    return np.asarray(((points - 0.5) * 2**_SUBPIXEL_BITS).round(), np.int32)


def _fill_polygon(image: ImageArray, vertices: FloatArray, color: FloatArray) -> None:
    polygons = [_convert_to_fixed_point(vertices)]
    cv2.fillPoly(image, polygons, color.clip(0, 255).tolist(), cv2.LINE_AA, _SUBPIXEL_BITS)
