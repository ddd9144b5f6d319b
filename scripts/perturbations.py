"""Image perturbations for the robustness benchmark.

They use Pillow and share no code with the training augmentation, so they are an independent test.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray

_MIN_VISIBLE_HEAD_FRACTION = 0.6  # Of the area of the head box, after truncation.


class PerturbedImage(NamedTuple):
    """A perturbation's name, its output image, and the (4,) head box in that image."""

    name: str
    image: Image.Image
    head_box: FloatArray


def generate_global_perturbations(
    image: Image.Image, head_box: FloatArray, rng: np.random.Generator
) -> Iterator[PerturbedImage]:
    """Yield `image` in grayscale, in simulated infrared, and rotated by 90 and 180 degrees."""
    yield PerturbedImage("grey", image.convert("L"), head_box)
    yield PerturbedImage("infrared", _simulate_infrared(image, rng), head_box)
    x0, y0, x1, y1 = head_box
    width, height = image.size
    yield PerturbedImage(
        "turned 90",
        image.transpose(Image.Transpose.ROTATE_90),
        np.array([y0, width - x1, y1, width - x0]),
    )
    yield PerturbedImage(
        "turned 180",
        image.transpose(Image.Transpose.ROTATE_180),
        np.array([width - x1, height - y1, width - x0, height - y0]),
    )


def generate_region_degradations(
    image: Image.Image,
    head_box: FloatArray,
    region_boxes: list[FloatArray],
    rng: np.random.Generator,
) -> Iterator[PerturbedImage]:
    """Yield `image` with `region_boxes` filled, replaced by a patch, blurred and truncated.

    The truncated image is omitted if it would contain too little of `head_box`.
    """
    filled_image, patched_image, blurred_image = image.copy(), image.copy(), image.copy()
    max_patch_offset = np.maximum(np.array(image.size) // 4, 1)
    for region_box in region_boxes:
        x0, y0, x1, y1 = region_box.round().astype(int).tolist()
        width, height = x1 - x0, y1 - y0
        color = tuple(rng.integers(0, 256, 3).tolist())
        ImageDraw.Draw(filled_image).rounded_rectangle((x0, y0, x1, y1), width / 4, color)
        left, top = rng.integers(0, max_patch_offset).tolist()
        patched_image.paste(image.crop((left, top, left + width, top + height)), (x0, y0))
        blurred_region = image.filter(ImageFilter.GaussianBlur(width / 6)).crop((x0, y0, x1, y1))
        blurred_image.paste(blurred_region, (x0, y0))
    yield PerturbedImage("painted over", filled_image, head_box)
    yield PerturbedImage("pasted over", patched_image, head_box)
    yield PerturbedImage("smeared", blurred_image, head_box)

    crop_box = _select_truncation_box(image.size, head_box, region_boxes)
    min_visible_area = _MIN_VISIBLE_HEAD_FRACTION * boxes.compute_box_area(head_box)
    if boxes.compute_intersection_area(crop_box, head_box) > min_visible_area:
        truncated_image = image.crop(tuple(crop_box.tolist()))
        shifted_box = head_box - np.tile(crop_box[:2], 2)
        yield PerturbedImage(
            "cut off", truncated_image, boxes.clip_box(shifted_box, truncated_image.size)
        )


def _select_truncation_box(
    image_size: tuple[int, int], head_box: FloatArray, region_boxes: list[FloatArray]
) -> FloatArray:
    """Return the crop that removes at least half of each region and the least of `head_box`."""
    centers = np.array([boxes.compute_box_center(box) for box in region_boxes])
    # Candidate i moves edge i of the image (left, top, right, bottom) to the farthest center.
    candidate_boxes = np.tile([0.0, 0.0, *image_size], (4, 1))
    np.fill_diagonal(candidate_boxes, [*centers.max(axis=0), *centers.min(axis=0)])
    best_index = boxes.compute_intersection_area(candidate_boxes, head_box).argmax()
    return np.asarray(candidate_boxes[best_index].round())


def _simulate_infrared(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    red = np.asarray(image.getchannel("R").filter(ImageFilter.GaussianBlur(0.7))) / 255
    intensity = 30 + 200 * red**0.6 + rng.normal(0, 5, red.shape)
    return Image.fromarray(intensity.clip(0, 255).astype(np.uint8))
