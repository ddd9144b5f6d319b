"""Match the rows of a label sheet to the heads that were detected in their image."""

from collections.abc import Sequence

import numpy as np

from equinet.anatomy.head import Head
from equinet.annotations.records import Record, ValidationIssue
from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray
from equinet.geometry.framing import Framing, classify_framing

_SIMILAR_AREA_FRACTION = 0.4  # Of the largest head's area.


def has_similar_sizes(heads: Sequence[Head]) -> bool:
    """Return whether another of `heads` is nearly as large as the first, which is the largest."""
    areas = boxes.compute_box_area(np.array([head.box for head in heads]).reshape(-1, 4))
    return bool((areas[1:] >= _SIMILAR_AREA_FRACTION * areas[:1]).any())


def select_main_head(
    heads: Sequence[Head], image_size: tuple[int, int] | None = None
) -> Head | None:
    """Return the head of the photo's subject, or None if there is no evidence for one.

    The largest head is not enough evidence: it is a neighbor's if the subject's was missed.

    Args:
        heads: The detected heads, from the largest.
        image_size: Width and height in pixels. If None, the framing is not checked.
    """
    if not heads or has_similar_sizes(heads):
        return None
    box = np.asarray(heads[0].box)
    if image_size and classify_framing(box, image_size) is Framing.PERIPHERAL:
        return None
    return heads[0]


def build_unmatched_issue(record: Record, detection_count: int) -> ValidationIssue:
    """Return why a `record` without a box matches none of its image's `detection_count` heads."""
    if detection_count == 0:
        reason = "no head found"
    elif detection_count == 1:
        reason = "the only head found may be a neighbour's; add a box or crop the photo"
    else:
        reason = "several heads, of which none is clearly the subject; add a box or crop the photo"
    return ValidationIssue(record.source_location, "", f"{record.name}: {reason}")


def match_head(
    heads: Sequence[Head], box: FloatArray | None, image_size: tuple[int, int] | None = None
) -> Head | None:
    """Return the detected head that a row refers to, if any.

    Args:
        heads: The detected heads, from the largest.
        box: (4,) the row's labelled box, matched by IoU. If None, `select_main_head` decides.
        image_size: Width and height in pixels, for `select_main_head`.
    """
    if box is None or not heads:
        return select_main_head(heads, image_size)
    ious = boxes.compute_iou(np.array([head.box for head in heads]), box)
    return heads[int(ious.argmax())] if ious.max() >= boxes.MIN_MATCH_IOU else None


def match_records_to_heads(
    heads: Sequence[Head], records: Sequence[Record], image_size: tuple[int, int] | None = None
) -> list[Record | None]:
    """Return, for each of an image's `heads`, the first of `records` that `match_head` maps to it.

    A head gets None if no row matches it, or if rows of different animals do.
    """
    record_heads = [(record, match_head(heads, record.head.box, image_size)) for record in records]
    matched_records: list[Record | None] = []
    for head in heads:
        candidates = [record for record, matched_head in record_heads if matched_head is head]
        animal_ids = {record.animal_id for record in candidates}
        matched_records.append(candidates[0] if len(animal_ids) == 1 else None)
    return matched_records
