"""Crops of a head and of its regions, for display on HTML pages."""

from dataclasses import dataclass

import numpy as np

from equinet.anatomy.head import Head
from equinet.anatomy.regions import AlignedHead
from equinet.anatomy.scale import Item, Scale
from equinet.anatomy.scheme import Scheme
from equinet.geometry.affine import compute_determinant
from equinet.geometry.arrays import ImageArray
from equinet.geometry.crops import Crop
from equinet.io.image import ImagePyramid
from equinet.reports.images import ImageWriter
from equinet.visualization.overlay import draw_label_comparison

_HEAD_CROP_SIZE_PX = 480
_REGION_CROP_SIZE_PX = 200


@dataclass(frozen=True)
class PartCrops:
    """The region crops of one face part, such as the ears, and the items graded from them."""

    name: str
    image_urls: list[str]
    items: list[Item]


@dataclass(frozen=True)
class HeadCropUrls:
    """The URLs of a head's crop and of its region crops, relative to the page."""

    head_url: str
    parts: list[PartCrops]


@dataclass(frozen=True)
class HeadCropWriter:
    """Writes head crops and region crops as JPEG files.

    Attributes:
        image_writer: Writes the files and returns their URLs.
        scale: Its items determine which face parts are cropped.
        draw_overlay: Whether to draw the box and the landmarks on the head crop.
    """

    image_writer: ImageWriter
    scale: Scale
    draw_overlay: bool

    def write_crops(
        self, file_stem: str, image: ImagePyramid, head: Head, scheme: Scheme
    ) -> HeadCropUrls:
        """Write the crops of `head` and return their URLs.

        Args:
            file_stem: The prefix of the file names. It must be unique per head.
            image: The image that contains the head.
            head: A head with a box. Without landmarks, it has no region crops.
            scheme: The landmark scheme of `head`.
        """
        assert head.box is not None
        if self.draw_overlay:
            head_crop = draw_label_comparison(image, Head(), head, _HEAD_CROP_SIZE_PX)
        else:
            head_crop = image.extract_crop(Crop.from_head_box(head.box, _HEAD_CROP_SIZE_PX))
        parts = []
        part_names = dict.fromkeys(item.part for item in self.scale.items)
        for part_index, part_name in enumerate(part_names):
            region_crops = extract_region_crops(image, head, scheme, part_name)
            image_urls = [
                self.image_writer.write_image(f"{file_stem}_{part_index}_{region_index}.jpg", crop)
                for region_index, crop in enumerate(region_crops)
            ]
            items = [item for item in self.scale.items if item.part == part_name]
            parts.append(PartCrops(part_name, image_urls, items))
        return HeadCropUrls(self.image_writer.write_image(f"{file_stem}.jpg", head_crop), parts)


def extract_region_crops(
    image: ImagePyramid, head: Head, scheme: Scheme, part: str
) -> list[ImageArray]:
    """Crop each visible region of the face part `part`.

    Returns:
        RGB arrays of shape (200, 200, 3), ordered from left to right in `image`. The list is empty
        if `head` cannot be aligned.
    """
    aligned_head = AlignedHead.from_head(head, scheme)
    if not aligned_head:
        return []
    crops = [
        aligned_head.compute_region_crop(region, _REGION_CROP_SIZE_PX)
        for region in aligned_head.get_visible_regions(part)
    ]
    # Alignment flips every head to face left. Undo that, since a reader compares with the image.
    crops = [crop.flip_horizontal(compute_determinant(crop.matrix) < 0) for crop in crops]
    crop_center = np.full(2, _REGION_CROP_SIZE_PX / 2)
    crops.sort(key=lambda crop: crop.to_image_coordinates(crop_center)[0])
    return [image.extract_crop(crop) for crop in crops]
