"""Reader for Label Studio's JSON export, whose coordinates are percentages of the image size.

A task is one image. Each of its annotations is a list of results, and the results with one id form
a region: its geometry, its labels and its attributes.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from equinet.annotations.diagnostics import ImportDiagnostics
from equinet.annotations.field_parsing import (
    JsonObject,
    convert_attributes_to_cells,
    parse_coordinates,
    parse_image_size,
    parse_number_field,
)
from equinet.annotations.grouping import group_shapes_into_heads
from equinet.annotations.head_annotation import HeadAnnotation, Keypoint
from equinet.annotations.json_structure import (
    LabelStudioAnnotation,
    LabelStudioTask,
    validate_structure,
)
from equinet.annotations.label_studio_passthrough import (
    merge_passthrough_rows,
    parse_passthrough_rows,
)
from equinet.annotations.shapes import ImageShapes, Shape

_ATTRIBUTE_RESULT_TYPES = ("choices", "textarea", "number", "rating", "datetime")
_TASK_ENTRY_TYPE = "Label Studio task (the JSON export, not JSON-MIN)"


def read_label_studio(
    path: Path,
    tasks: Sequence[JsonObject],
    rename_map: Mapping[str, str],
    diagnostics: ImportDiagnostics,
) -> list[HeadAnnotation]:
    """Return the heads of all tasks.

    Args:
        path: The file, for messages.
        tasks: Its parsed JSON, not yet validated.
        rename_map: The `--rename` options, which apply to shape names here.
        diagnostics: Receives an issue for each invalid task, and the skipped input.
    """
    images = []
    passthrough_per_image = []
    for task_number, task in enumerate(tasks, start=1):
        task_id = task.get("id", task_number) if isinstance(task, dict) else task_number
        location = f"{path}, task {task_id}"
        with diagnostics.record_entry_errors(location, _TASK_ENTRY_TYPE):
            validate_structure(task, LabelStudioTask)
            for image_annotation, results in _iter_result_lists(task, location, diagnostics):
                image = ImageShapes(image_annotation)
                _add_regions(image, results or (), diagnostics)
                rows = parse_passthrough_rows(image_annotation, task["data"])
                passthrough_per_image.append((rows, results is not None))
                images.append(image)

    heads_per_image = group_shapes_into_heads(images, rename_map, diagnostics)
    annotations = []
    for heads, (rows, has_results) in zip(heads_per_image, passthrough_per_image, strict=True):
        annotations += merge_passthrough_rows(heads, rows, has_results, diagnostics)
    return annotations


def _parse_image_path(task_data: JsonObject) -> str:
    """Return the path in the image URL, which is `image`, `img` or else the first string."""
    strings = (value for value in task_data.values() if isinstance(value, str))
    url = str(task_data.get("image") or task_data.get("img") or next(strings, ""))
    if not url:
        raise ValueError("`data` names no image")
    url_parts = urlsplit(url)
    if local_paths := parse_qs(url_parts.query).get("d"):  # /data/local-files/?d=<path>
        return local_paths[0]
    return unquote(url_parts.path) if url_parts.netloc or url.startswith("/") else unquote(url)


def _iter_result_lists(
    task: JsonObject, location: str, diagnostics: ImportDiagnostics
) -> Iterator[tuple[HeadAnnotation, Sequence[JsonObject] | None]]:
    """Yield the image and the results of each submitted annotation, or of the last prediction.

    The results are None if the task has neither. A skipped task yields nothing.
    """
    image = HeadAnnotation(_parse_image_path(task["data"]), location)
    entries = task.get("annotations") or task.get("completions") or ()
    submitted_entries = [entry for entry in entries if not entry.get("was_cancelled")]
    predictions = task.get("predictions") or ()
    for entry in submitted_entries:
        cells = {"rater": _get_annotator_id(entry)} if len(submitted_entries) > 1 else {}
        yield replace(image, cells=cells), entry["result"] or ()
    for _ in task.get("drafts") or ():
        diagnostics.skipped.record_skip("draft", image.image_name, "it was never submitted")
    if submitted_entries:
        return
    if entries:
        diagnostics.skipped.record_skip("task", image.image_name, "it was skipped in Label Studio")
    elif predictions and isinstance(predictions[-1], dict):
        validate_structure(predictions[-1], LabelStudioAnnotation)
        diagnostics.add_note("Tasks without an annotation keep their predictions", image.image_name)
        yield replace(image, cells={"label_source": "model"}), predictions[-1]["result"] or ()
    else:
        if predictions:
            reason = "the export contains only its id; submit the task to keep it"
            diagnostics.skipped.record_skip("prediction", image.image_name, reason)
        yield image, None


def _get_annotator_id(entry: JsonObject) -> str:
    annotator = entry.get("completed_by", entry.get("id"))
    return str(annotator["id"] if isinstance(annotator, dict) else annotator)


def _add_regions(
    image: ImageShapes, results: Sequence[JsonObject], diagnostics: ImportDiagnostics
) -> None:
    """Add a shape to `image` for each region. Attributes without a geometry apply to the image."""
    results_by_region = defaultdict(list)
    group_ids_by_region = defaultdict(set)
    for result_index, result in enumerate(results):
        if result["type"] == "relation":
            linked_ids = [result["from_id"], result["to_id"]]
        else:
            region_id = str(result.get("id") or result_index)
            results_by_region[region_id].append(result)
            linked_ids = [region_id, result["parentID"]] if result.get("parentID") else []
        for linked_id in linked_ids:  # Each link is a group of its two regions.
            group_ids_by_region[str(linked_id)].add(str(linked_ids))
        if "original_width" in result:
            image.image_annotation.image_size = parse_image_size(result, "original_")

    for region_id, region_results in results_by_region.items():
        attribute_results = [r for r in region_results if r["type"] in _ATTRIBUTE_RESULT_TYPES]
        shape_results = [r for r in region_results if r["type"] not in _ATTRIBUTE_RESULT_TYPES]
        if not shape_results:
            _add_attributes(image.image_annotation, attribute_results)
        elif shape := _add_shape(image, shape_results, diagnostics):
            shape.annotation.region_id = region_id
            shape.group_ids = group_ids_by_region[region_id]
            _add_attributes(shape.annotation, attribute_results)


def _add_attributes(annotation: HeadAnnotation, results: Sequence[JsonObject]) -> None:
    for result in results:
        value_key = "text" if result["type"] == "textarea" else result["type"]
        value = result["value"][value_key]
        text = " ".join(value) if isinstance(value, list) else value
        annotation.cells |= convert_attributes_to_cells({result["from_name"]: text})
        annotation.is_prelabeled |= str(result.get("origin")).startswith("prediction")


def _add_shape(
    image: ImageShapes, results: Sequence[JsonObject], diagnostics: ImportDiagnostics
) -> Shape | None:
    """Add the shape of one region's geometry and label `results`; return None if it is skipped."""
    # `rectanglelabels` is a geometry with labels, `rectangle` and `labels` are one of the two.
    result_types = {result["type"].removesuffix("labels") for result in results}
    geometry_types = result_types - {"", *_ATTRIBUTE_RESULT_TYPES}
    name = _get_shape_name(results)
    image_name = image.image_annotation.image_name
    if geometry_types not in ({"rectangle"}, {"keypoint"}):
        reason = f"the type `{results[0]['type']}` is not supported"
        diagnostics.skipped.record_skip("shape", image_name, reason)
        return None
    if not name:
        diagnostics.skipped.record_skip("shape", image_name, "it has no label")
        return None
    shape = image.add_shape(name)
    _set_geometry(shape, results[0], is_keypoint=geometry_types == {"keypoint"})
    return shape


def _get_shape_name(results: Sequence[JsonObject]) -> str:
    """Return the region's labels or, if the config has none, the name of the drawing control."""
    label_results = [result for result in results if result["type"].endswith("labels")]
    if not label_results:
        return str(results[0]["from_name"])
    return " ".join(
        label for result in label_results for label in result["value"].get(result["type"]) or ()
    )


def _set_geometry(shape: Shape, result: JsonObject, is_keypoint: bool) -> None:
    value = result["value"]
    x_scale = parse_number_field(result, "original_width") / 100  # Pixels per percent.
    y_scale = parse_number_field(result, "original_height") / 100
    position = [x_scale * parse_number_field(value, "x"), y_scale * parse_number_field(value, "y")]
    x, y = parse_coordinates(position).tolist()
    if is_keypoint:
        shape.point = Keypoint(x, y)
        return
    width = x_scale * parse_number_field(value, "width")
    height = y_scale * parse_number_field(value, "height")
    box = np.array([x, y, x + width, y + height])
    shape.set_box(box, parse_number_field(value, "rotation", 0), pivot=box[:2])
