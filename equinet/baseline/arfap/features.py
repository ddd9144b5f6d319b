"""Jonkers 5.2.5: the features of each facing and item, which are measures of its regions."""

from pathlib import Path

import cv2
import numpy as np

from equinet.anatomy.pose import View
from equinet.anatomy.scheme import Region
from equinet.baseline.alignment import AlignedFace
from equinet.baseline.arfap import measures
from equinet.geometry import boxes
from equinet.geometry.affine import transform_points
from equinet.geometry.arrays import FloatArray, ImageArray
from equinet.geometry.crops import Crop

type FacingAndItem = tuple[str, str]

FRONT_FACING = "front"
SIDE_FACING = "side"
ITEMS_BY_FACING = {
    FRONT_FACING: ("ears", "nostrils"),
    SIDE_FACING: ("ears", "mouth", "sclera", "eyelid", "nostrils"),
}
"""The seven SVMs, in the order of the thesis's tables."""

_PART_BY_ITEM = {
    "ears": "ear",
    "mouth": "mouth",
    "sclera": "eye",
    "eyelid": "eye",
    "nostrils": "nostril",
}
_REGION_MARGIN = 0.06  # In eye-nostril distances.
_CROP_LONG_SIDE_PX = 80


def get_facing(view: View) -> str:
    """Return the thesis's facing for `view`. It counts a tilted head as facing front."""
    return SIDE_FACING if view is View.PROFILE else FRONT_FACING


def extract_item_features(
    face: AlignedFace, item_name: str, prune_lips: bool, output_prefix: Path | None = None
) -> FloatArray:
    """Return the input of the item's SVM; empty if `face` has no region for the item.

    For the front facing, it holds the measures of both ears or both nostrils.

    Args:
        prune_lips: See `ArfapSettings`.
        output_prefix: If set, each region and its intermediate masks are written to
            `<output_prefix>_<item>_<region>.png`.
    """
    part_regions = [region for region in face.regions if region.part == _PART_BY_ITEM[item_name]]
    regions = part_regions[:1]
    if get_facing(face.view) == FRONT_FACING:
        regions += part_regions[-1:]

    features: list[float] = []
    for region in regions:
        crop = _compute_region_crop(face, region)
        pixels = face.image.extract_crop(crop)
        points = np.nan_to_num(transform_points(crop.matrix, face.get_region_landmarks(region)))
        result = _measure_item(item_name, pixels, points, prune_lips)
        features += result.values
        if output_prefix:
            file_name = f"{output_prefix.name}_{item_name}_{region.name}.png"
            _write_visualization(output_prefix.with_name(file_name), pixels, result)
    return np.array(features)


def _compute_region_crop(face: AlignedFace, region: Region) -> Crop:
    box = face.compute_region_box(region, _REGION_MARGIN)
    size_px = boxes.compute_box_size(box) * _CROP_LONG_SIDE_PX / boxes.compute_long_side(box)
    width, height = np.ceil(size_px).astype(int).tolist()
    return Crop.from_box_resized(box, (width, height))


def _measure_item(
    item_name: str, pixels: ImageArray, points: FloatArray, prune_lips: bool
) -> measures.MeasureResult:
    match item_name:
        case "ears":
            return measures.measure_ear_direction(pixels)
        case "mouth":
            return measures.measure_lip_deviation(pixels, prune_lips)
        case "sclera":
            return measures.measure_sclera_fraction(pixels, points)
        case "eyelid":
            return measures.measure_eye_corner_ratio(pixels)
        case _:
            return measures.measure_nostril_openness(pixels)


def _write_visualization(path: Path, pixels: ImageArray, result: measures.MeasureResult) -> None:
    """Write the RGB `pixels` and the intermediate masks of `result` side by side, as a PNG."""
    mask_images = [
        np.dstack([mask.astype(np.uint8) * 255] * 3) for mask in result.intermediate_masks.values()
    ]
    _, png_buffer = cv2.imencode(".png", np.hstack([pixels[..., ::-1], *mask_images]))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(png_buffer.tobytes())
