"""Writer for COCO keypoints JSON. Extra columns go in `attributes`, as in CVAT's COCO export."""

from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np

from equinet.anatomy.scheme import Scheme
from equinet.annotations.coco import CocoVisibility
from equinet.annotations.field_parsing import JsonObject
from equinet.annotations.head_annotation import HeadAnnotation, Keypoint
from equinet.geometry import boxes

_CATEGORY_ID = 1


def get_category_name(annotations_per_image: Sequence[Sequence[HeadAnnotation]]) -> str:
    """Return `head`, or `head (<label_source>)` if any `label_source` is not `observer`.

    CVAT drops the attributes that a task does not define, including `label_source`, but it always
    preserves a shape's name.
    """
    annotations = chain.from_iterable(annotations_per_image)
    label_sources = {annotation.cells["label_source"] for annotation in annotations} - {"observer"}
    return f"head ({max(label_sources)})" if label_sources else "head"


def build_coco_document(
    annotations_per_image: Sequence[Sequence[HeadAnnotation]], scheme: Scheme
) -> JsonObject:
    """Return the content of coco.json: one category, with the keypoints of `scheme`."""
    image_entries: list[JsonObject] = []
    annotation_entries: list[JsonObject] = []
    for image_id, annotations in enumerate(annotations_per_image, start=1):
        first = annotations[0]
        width, height = first.image_size or (0, 0)
        image_entries.append(
            {"id": image_id, "file_name": first.image_path, "width": width, "height": height}
        )
        if len(annotations) == 1 and first.box is None and not first.points:
            image_entries[-1]["attributes"] = first.cells
            continue
        for annotation in annotations:
            ids = {"id": len(annotation_entries) + 1, "image_id": image_id}
            annotation_entries.append(ids | _build_annotation_entry(annotation, scheme))
    category = {
        "id": _CATEGORY_ID,
        "name": get_category_name(annotations_per_image),
        "supercategory": "equine",
        "keypoints": scheme.point_names,
        "skeleton": _list_skeleton_edges(scheme),
    }
    return {
        "info": {"description": "Exported by equinet"},
        "licenses": [],
        "images": image_entries,
        "annotations": annotation_entries,
        "categories": [category],
    }


def _list_skeleton_edges(scheme: Scheme) -> list[tuple[int, int]]:
    """Return the one-based index pairs of consecutive points in each region."""
    if not scheme.has_shared_points:
        return []
    edges = {
        (start + 1, end + 1)
        for layout in scheme.views.values()
        for region in layout.regions
        for start, end in pairwise(region.points)
    }
    return sorted(edges)


def _build_annotation_entry(annotation: HeadAnnotation, scheme: Scheme) -> JsonObject:
    keypoints = [_encode_keypoint(annotation.points.get(name)) for name in scheme.point_names]
    box = np.zeros(4) if annotation.box is None else annotation.box
    entry: JsonObject = {
        "category_id": _CATEGORY_ID,
        "iscrowd": 0,
        "segmentation": [],
        "bbox": [*box[:2].tolist(), *boxes.compute_box_size(box).round(3).tolist()],
        "area": round(float(boxes.compute_box_area(box)), 3),
        "keypoints": list(chain.from_iterable(keypoints)),
        "num_keypoints": len(annotation.points),
        "attributes": annotation.cells,
    }
    if "head_conf" in annotation.cells:
        entry["score"] = float(annotation.cells["head_conf"])
    return entry


def _encode_keypoint(point: Keypoint | None) -> tuple[float, float, int]:
    if point is None:
        return 0, 0, CocoVisibility.UNLABELED.value
    visibility = CocoVisibility.VISIBLE if point.visible else CocoVisibility.HIDDEN
    return point.x, point.y, visibility.value
