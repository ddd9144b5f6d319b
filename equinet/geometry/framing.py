"""How likely a head is to be the subject of an image, given its position and size."""

from enum import IntEnum

import numpy as np

from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray

# Distances between the centers of the head and the image, in head lengths. The middle of a horse's
# body is at most about two head lengths from its head. Of 724 labelled main heads, 90% are within
# the first distance and 99% within the second.
_MAX_CENTRAL_OFFSET = 1.0
_MAX_SUBJECT_OFFSET = 2.0


class Framing(IntEnum):
    """In ascending order of the evidence that the camera was aimed at the head's animal."""

    PERIPHERAL = 0
    OFF_CENTER = 1
    CENTRAL = 2


def classify_framing(box: FloatArray, image_size: tuple[int, int]) -> Framing:
    """Classify a head by its distance from the image center, relative to its own length.

    Args:
        box: (4,) x0, y0, x1, y1 of the head, in pixels.
        image_size: Width and height in pixels.
    """
    offset = np.linalg.norm(boxes.compute_box_center(box) - np.divide(image_size, 2))
    if offset <= _MAX_CENTRAL_OFFSET * boxes.compute_long_side(box):
        return Framing.CENTRAL
    if offset <= _MAX_SUBJECT_OFFSET * boxes.compute_long_side(box):
        return Framing.OFF_CENTER
    return Framing.PERIPHERAL
