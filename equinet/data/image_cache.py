"""A disk cache of downscaled images, which are small enough to decode in every epoch."""

import math
from functools import lru_cache

import cv2
import numpy as np

from equinet.annotations.records import Record
from equinet.geometry import boxes
from equinet.geometry.crops import Crop
from equinet.io.cache import (
    compute_cache_key,
    get_file_signature,
    read_cache_entry,
    write_cache_entry,
)
from equinet.io.cores import get_thread_count
from equinet.io.image import HeadCrop, ImagePyramid

MAX_SCENE_SIZE_PX = 640
MAX_HEAD_SIZE_PX = 640
_JPEG_PARAMETERS = (
    cv2.IMWRITE_JPEG_QUALITY,
    98,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
)


def load_scene(record: Record) -> ImagePyramid:
    """Load the whole image of `record`, with a long side of at most `MAX_SCENE_SIZE_PX`."""
    image_box = (0.0, 0.0, *record.size)
    return _load_cached_region(record, image_box, MAX_SCENE_SIZE_PX / max(record.size))


def load_head_crop(record: Record, max_head_size_px: int = MAX_HEAD_SIZE_PX) -> HeadCrop:
    """Load the head of `record`, with a margin of half the long side of its box.

    Args:
        record: A record that has a head box.
        max_head_size_px: A head whose box has a longer side than this is downscaled.
    """
    assert record.head.box is not None
    head_size_px = boxes.compute_long_side(record.head.box)
    context_box = boxes.clip_box(boxes.expand_box(record.head.box, head_size_px / 2), record.size)
    scale = max_head_size_px / head_size_px
    image = _load_cached_region(record, tuple(context_box.tolist()), scale)
    return HeadCrop(image, record.head, record.mask_path)


# About one entry per thread suffices: a thread extracts all the regions of a head consecutively.
@lru_cache(maxsize=get_thread_count() + 2)
def _load_cached_region(record: Record, box: tuple[float, ...], scale: float) -> ImagePyramid:
    """Load `box` of the record's image at `scale` times its resolution, without upsampling."""
    scale = min(scale, 1.0)
    crop = Crop.from_box_scaled(np.array(box), scale)
    cache_key = compute_cache_key(*get_file_signature(record.image_path), box, scale)
    jpeg_bytes = read_cache_entry(cache_key)
    if jpeg_bytes is None:
        image = ImagePyramid.from_file(record.image_path, math.ceil(min(record.size) * scale))
        jpeg_bytes = cv2.imencode(".jpg", image.extract_crop(crop), _JPEG_PARAMETERS)[1].tobytes()
        write_cache_entry(cache_key, jpeg_bytes)
    pixels = cv2.imdecode(np.frombuffer(jpeg_bytes, np.uint8), cv2.IMREAD_COLOR)
    return ImagePyramid(np.asarray(pixels, np.uint8), record.size, crop.matrix)
