"""Draw boxes, landmarks and grades on images."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import cv2
import numpy as np

from equinet.anatomy.head import Head
from equinet.geometry import boxes
from equinet.geometry.affine import transform_points
from equinet.geometry.arrays import FloatArray, ImageArray, is_finite_point
from equinet.geometry.crops import Crop
from equinet.io.image import ImagePyramid

# RGB. People with any color vision deficiency can distinguish these two.
PREDICTION_COLOR = (255, 170, 0)
LABEL_COLOR = (60, 190, 255)
_OUTLINE_COLOR = (0, 0, 0)
_TEXT_COLOR = (255, 255, 255)

_MIN_OVERLAY_SIZE_PX = 900
_IMAGE_SIZE_PER_LINE_WIDTH = 700
_SUBPIXEL_BITS = 4  # OpenCV takes fixed-point coordinates with this many fractional bits.
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FONT_SCALE = 0.55
_LINE_HEIGHT_PX = 21


class DrawableHead(Protocol):
    """The members of `equinet.results.head_prediction.HeadPrediction` that an overlay shows."""

    @property
    def head(self) -> Head: ...
    @property
    def box(self) -> FloatArray: ...
    @property
    def grades(self) -> Mapping[str, int | None]: ...
    @property
    def track(self) -> int | None: ...
    @property
    def is_usable(self) -> bool: ...


def draw_head(
    pixels: ImageArray, head: Head, matrix: FloatArray, color: tuple[int, int, int]
) -> None:
    """Draw the box and the visible landmarks of `head`, in place.

    Args:
        pixels: (height, width, 3) the RGB image to draw on.
        head: The head, in the coordinates of the original image.
        matrix: The affine transform from the original image to `pixels`.
        color: RGB, from 0 to 255.
    """
    line_width = max(round(max(pixels.shape) / _IMAGE_SIZE_PER_LINE_WIDTH), 1)
    if head.box is not None:
        corners = transform_points(matrix, head.box.reshape(2, 2))
        top_left, bottom_right = corners.round().astype(int).tolist()
        cv2.rectangle(pixels, top_left, bottom_right, color, line_width, cv2.LINE_AA)
    if head.landmarks is not None:
        landmarks = head.visible_landmarks
        # OpenCV puts pixel centers at integer coordinates.
        centers = transform_points(matrix, landmarks[is_finite_point(landmarks)]) - 0.5
        subpixel_scale = 1 << _SUBPIXEL_BITS
        for center in (centers * subpixel_scale).round().astype(int).tolist():
            for radius_px, fill in ((line_width + 2, _OUTLINE_COLOR), (line_width + 1, color)):
                radius = radius_px * subpixel_scale
                cv2.circle(pixels, center, radius, fill, cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS)


def draw_label_comparison(
    image: ImagePyramid, labelled: Head, predicted: Head | None, size_px: int = 360
) -> ImageArray:
    """Return a (size_px, size_px, 3) crop of a head, with its labels and its prediction.

    The crop is centered on the labelled box, or else the predicted box, or else the whole `image`.
    """
    head_boxes = [head.box for head in (labelled, predicted) if head and head.box is not None]
    box, margin = (head_boxes[0], 1.35) if head_boxes else (image.box, 1)
    crop = Crop.from_head_box(box, size_px, margin)
    pixels = image.extract_crop(crop)
    draw_head(pixels, labelled, crop.matrix, LABEL_COLOR)
    if predicted:
        draw_head(pixels, predicted, crop.matrix, PREDICTION_COLOR)
    return pixels


def draw_head_boxes(image: ImagePyramid, heads: Sequence[DrawableHead], size_px: int) -> ImageArray:
    """Return `image`, resized to a long side of `size_px`, with the box of each of `heads`."""
    resized = image.resample_region(image.box, size_px / max(image.size))
    for head in heads:
        draw_head(resized.pixels, Head(box=head.box), resized.pixel_transform, PREDICTION_COLOR)
    return resized.pixels


def draw_predictions(
    image: ImagePyramid, heads: Sequence[DrawableHead], max_size_px: int = 1600
) -> ImageArray:
    """Return `image` with the box, landmarks, pose and grades of each of `heads`.

    The long side is at most `max_size_px`. A small image is upscaled, so that the text fits.
    """
    long_side_px = max(image.size)
    scale = float(np.clip(long_side_px, _MIN_OVERLAY_SIZE_PX, max_size_px)) / long_side_px
    resized = image.resample_region(image.box, scale)
    for head_index, head in enumerate(heads):
        draw_head(resized.pixels, head.head, resized.pixel_transform, PREDICTION_COLOR)
        _draw_text_panel(resized.pixels, _format_caption(head, head_index), head.box * scale)
    return resized.pixels


def _format_caption(head: DrawableHead, head_index: int) -> list[str]:
    title = f"{head_index}: {head.head.pose}" if head.track is None else f"track {head.track}"
    if not head.is_usable:
        return [title, "blurred"]
    grades = (f"{name} {'-' if grade is None else grade}" for name, grade in head.grades.items())
    return [title, *grades]


def _draw_text_panel(pixels: ImageArray, lines: list[str], box: FloatArray) -> None:
    """Draw `lines` on a darkened panel beside `box`, on the side with more space."""
    image_height, image_width = pixels.shape[:2]
    width = max(cv2.getTextSize(line, _FONT, _FONT_SCALE, 1)[0][0] for line in lines) + 12
    height = _LINE_HEIGHT_PX * len(lines) + 8
    is_in_left_half = boxes.compute_box_center(box)[0] < image_width / 2
    preferred_left = box[2] + 4 if is_in_left_half else box[0] - width - 4
    left = int(max(min(preferred_left, image_width - width), 0))
    top = int(max(min(box[1], image_height - height), 0))
    pixels[top : top + height, left : left + width] //= 4
    for line_number, line in enumerate(lines, start=1):
        origin = (left + 6, top + _LINE_HEIGHT_PX * line_number - 2)
        cv2.putText(pixels, line, origin, _FONT, _FONT_SCALE, _TEXT_COLOR, 1, cv2.LINE_AA)
