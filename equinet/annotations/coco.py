"""Reader for COCO keypoints JSON. Extra columns are in `attributes`, as in CVAT's COCO export."""

from collections import Counter
from collections.abc import Mapping, Sequence
from enum import IntEnum
from pathlib import Path

import numpy as np

from equinet.annotations.diagnostics import ImportDiagnostics
from equinet.annotations.field_parsing import (
    JsonObject,
    convert_attributes_to_cells,
    parse_coordinates,
    parse_image_size,
    parse_number_field,
)
from equinet.annotations.head_annotation import HeadAnnotation, Keypoint
from equinet.annotations.json_structure import CocoAnnotation, CocoFile, validate_structure
from equinet.annotations.shapes import ImageShapes, Shape
from equinet.io.skipped import format_list

_CVAT_BUILTIN_ATTRIBUTES = ("occluded", "keyframe", "track_id", "rotation")
# The keys of COCO-VID and TAO, of PoseTrack, and of COCO Camera Traps.
_VIDEO_ID_KEYS = ("video_id", "vid_id", "seq_id")


class CocoVisibility(IntEnum):
    """The third value of a COCO keypoint."""

    UNLABELED = 0
    HIDDEN = 1
    VISIBLE = 2


def read_coco(
    path: Path, document: JsonObject, diagnostics: ImportDiagnostics
) -> list[ImageShapes]:
    """Return the shapes of each image in a COCO file.

    Args:
        path: The file, whose name gives the subset.
        document: Its parsed JSON.
        diagnostics: Receives an issue for each invalid annotation.

    Raises:
        ValueError: If the lists of images, categories or videos are invalid.
    """
    validate_structure(document, CocoFile)
    videos = _index_by_id(document.get("videos") or (), "videos")
    # COCO and CVAT both store the images of `person_keypoints_train.json` in a directory `train`.
    subset = path.stem.rpartition("_")[2]
    # An image without annotations may be unlabelled rather than empty, so it gets no `status`.
    images = {
        image_id: _parse_image(entry, f"{path}, image {image_id}", subset, videos)
        for image_id, entry in _index_by_id(document["images"], "images").items()
    }
    categories = _index_by_id(document.get("categories", ()), "categories")
    for entry_number, entry in enumerate(document.get("annotations", ()), start=1):
        location = f"{path}, annotation {entry.get('id', entry_number)}"
        with diagnostics.record_entry_errors(location, "COCO annotation"):
            validate_structure(entry, CocoAnnotation)
            image = _resolve_reference(entry, "image", images)
            category = _resolve_reference(entry, "category", categories)
            if entry.get("iscrowd"):
                image_name = image.image_annotation.image_name
                diagnostics.skipped.record_skip("shape", image_name, "it has `iscrowd` set")
                continue
            shape = image.add_shape(str(category["name"]), location)
            _set_attributes_and_box(shape, entry)
            _set_keypoints(shape.annotation, entry, category.get("keypoints") or ())
            if shape.annotation.ordered_points is not None:
                diagnostics.add_note(
                    "Points have no names, and are read in the scheme's order", path.name
                )
    return list(images.values())


def _index_by_id(entries: Sequence[JsonObject], list_name: str) -> dict[str, JsonObject]:
    ids = [str(entry["id"]) for entry in entries]
    if duplicate_ids := [entry_id for entry_id, count in Counter(ids).items() if count > 1]:
        raise ValueError(f"several {list_name} have the id {format_list(duplicate_ids)}")
    return dict(zip(ids, entries, strict=True))


def _resolve_reference[T](entry: JsonObject, target_type: str, targets: Mapping[str, T]) -> T:
    """Return the element of `targets` that the field `<target_type>_id` of `entry` refers to."""
    target_id = str(entry[f"{target_type}_id"])
    if target_id not in targets:
        raise ValueError(f"no {target_type} has the id {target_id}")
    return targets[target_id]


def _parse_image(
    entry: JsonObject, location: str, subset: str, videos: Mapping[str, JsonObject]
) -> ImageShapes:
    image_annotation = HeadAnnotation(
        str(entry["file_name"]),
        location,
        image_size=parse_image_size(entry) if entry.get("width") else None,
        cells=convert_attributes_to_cells(entry.get("attributes") or {}),
        subset=subset,
        video_name=_get_video_name(entry, videos),
    )
    return ImageShapes(image_annotation)


def _get_video_name(image_entry: JsonObject, videos: Mapping[str, JsonObject]) -> str:
    """Return the name of the video that the image is a frame of, or "" if it has no video id."""
    for key in _VIDEO_ID_KEYS:
        if image_entry.get(key) not in (None, "", -1):
            video_id = str(image_entry[key])
            video = videos.get(video_id, {})
            return str(video.get("name") or video.get("file_name") or f"video {video_id}")
    return ""


def _set_attributes_and_box(shape: Shape, entry: JsonObject) -> None:
    attributes = entry.get("attributes") or {}
    shape.annotation.cells = convert_attributes_to_cells(
        {name: value for name, value in attributes.items() if name not in _CVAT_BUILTIN_ATTRIBUTES}
    )
    shape.annotation.is_prelabeled = "score" in entry
    if any(entry.get("bbox") or ()):
        x, y, width, height = map(float, entry["bbox"])
        box = np.array([x, y, x + width, y + height])
        shape.set_box(box, parse_number_field(attributes, "rotation", 0))


def _set_keypoints(
    annotation: HeadAnnotation, entry: JsonObject, point_names: Sequence[object]
) -> None:
    """Set `annotation.points`, or `ordered_points` if the category has no `point_names`."""
    values = parse_coordinates(entry.get("keypoints") or ())
    if values.size % 3:
        raise ValueError(f"`keypoints` has {values.size} values, not x, y and visibility for each")
    keypoints = values.reshape(-1, 3)
    visibilities = keypoints[:, 2]
    if not visibilities.any():
        return
    if not point_names:
        is_unlabeled = visibilities == CocoVisibility.UNLABELED
        is_hidden = visibilities == CocoVisibility.HIDDEN
        annotation.ordered_points = np.where(is_unlabeled[:, None], np.nan, keypoints[:, :2])
        annotation.hidden_indices = tuple(np.flatnonzero(is_hidden).tolist())
        return
    unique_names = dict.fromkeys(map(str, point_names))
    if not len(point_names) == len(unique_names) == len(keypoints):
        raise ValueError(f"{len(keypoints)} points, where its category names {len(unique_names)}")
    annotation.points = {
        name: Keypoint(x, y, visible=visibility != CocoVisibility.HIDDEN)
        for name, (x, y, visibility) in zip(unique_names, keypoints.tolist(), strict=True)
        if visibility != CocoVisibility.UNLABELED
    }
