"""Writer for Label Studio's tasks and labelling config."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from equinet.anatomy.pose import POSES
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.field_parsing import JsonObject
from equinet.annotations.head_annotation import HeadAnnotation
from equinet.annotations.label_studio_passthrough import BOXED_ROW_PREFIX, PASSTHROUGH_KEY
from equinet.annotations.sheets.row import LABEL_SOURCES


def build_label_studio_tasks(
    annotations_per_image: Sequence[Sequence[HeadAnnotation]], scale: Scale, image_root: Path
) -> list[JsonObject]:
    """Return a task for each image, with its annotations as a prediction.

    Args:
        annotations_per_image: The heads of each image, with `image_size` set.
        scale: Its items are the grades that can be edited.
        image_root: The directory that each `image_path` is relative to, itself relative to Label
            Studio's document root.
    """
    choice_columns = _build_choice_hints(scale).keys()
    return [_build_task(heads, choice_columns, image_root) for heads in annotations_per_image]


def build_labeling_config(scheme: Scheme, scale: Scale) -> str:
    """Return the config XML. The grades are beside the image, so that both fit on the screen."""
    root = Element("View", style="display: flex; gap: 1em")
    canvas = SubElement(root, "View", style="flex: 1; min-width: 0")
    SubElement(canvas, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    box_labels = SubElement(canvas, "RectangleLabels", name="box", toName="image")
    SubElement(box_labels, "Label", value="head")
    point_labels = SubElement(canvas, "KeyPointLabels", name="points", toName="image")
    for point_name in scheme.point_names:
        SubElement(point_labels, "Label", value=point_name)

    sidebar = SubElement(root, "View", style="flex: 0 0 16em")
    SubElement(sidebar, "Header", value="Select a head's box to grade it", size="6")
    panel = SubElement(sidebar, "View", visibleWhen="region-selected", whenTagName="box")
    for column, hints in _build_choice_hints(scale).items():
        SubElement(panel, "Header", value=column, size="6", style="margin: 0")
        choices = SubElement(
            panel, "Choices", name=column, toName="image", perRegion="true", showInline="true"
        )
        for value, hint in hints.items():
            SubElement(choices, "Choice", value=str(value), hint=hint)
    indent(root)
    return tostring(root, encoding="unicode") + "\n"


def _build_choice_hints(scale: Scale) -> dict[str, dict[str, str]]:
    """Return the tooltip of each value, for each column that is edited as a choice."""
    grade_hints = {
        item.name: {str(grade): description for grade, description in enumerate(item.grades)}
        for item in scale.items
    }
    return {
        "pose": dict.fromkeys(POSES, "Where the muzzle points in the picture"),
        **grade_hints,
        "label_source": dict.fromkeys(LABEL_SOURCES, "Who gave this head's grades"),
    }


def _build_task(
    heads: Sequence[HeadAnnotation], choice_columns: Collection[str], image_root: Path
) -> JsonObject:
    passthrough_rows = {}
    results: list[JsonObject] = []
    for head_index, head in enumerate(heads):
        if head.box is None:  # Choices belong to a box, so all cells are passed through.
            row_id = f"row{head_index}"
            choices = {}
        else:
            row_id = f"{BOXED_ROW_PREFIX}{head_index}"
            choices = {name: head.cells[name] for name in choice_columns if name in head.cells}
        # `label_source` is also passed through, so that clearing that choice confirms no grade.
        editable_columns = choices.keys() - {"label_source"}
        passthrough_rows[row_id] = {
            "cells": {k: v for k, v in head.cells.items() if k not in editable_columns},
            "hidden": {name: point[:2] for name, point in head.points.items() if not point.visible},
        }
        results += _iter_results(head, row_id, choices)
    # Chromium renders the first region on top, and a point under a box cannot be dragged.
    results.sort(key=lambda result: result["type"] != "keypointlabels")
    score = min(head.confidence for head in heads)
    image_url = f"/data/local-files/?d={quote((image_root / heads[0].image_path).as_posix())}"
    return {
        "data": {"image": image_url, PASSTHROUGH_KEY: passthrough_rows},
        "predictions": [{"model_version": "equinet", "score": score, "result": results}],
    }


def _iter_results(
    head: HeadAnnotation, region_id: str, choices: Mapping[str, str]
) -> Iterator[JsonObject]:
    """Yield the results for the box of `head`, for its `choices` and for its visible points."""
    assert head.image_size is not None
    percent_per_pixel = 100 / np.array(head.image_size)
    image_fields = {
        "to_name": "image",
        "original_width": head.image_size[0],
        "original_height": head.image_size[1],
        "image_rotation": 0,
    }
    if head.box is not None:
        x, y = (head.box[:2] * percent_per_pixel).tolist()
        width, height = ((head.box[2:] - head.box[:2]) * percent_per_pixel).tolist()
        rectangle = {"x": x, "y": y, "width": width, "height": height, "rotation": 0}
        controls = [("box", "rectanglelabels", "head")]
        controls += [(column, "choices", value) for column, value in choices.items()]
        for control_name, result_type, value in controls:
            yield {
                "id": region_id,
                "from_name": control_name,
                "type": result_type,
                "value": {**rectangle, result_type: [value]},
                **image_fields,
            }
    for point_name, point in head.points.items():
        if point.visible:
            x, y = (percent_per_pixel * point[:2]).tolist()
            yield {
                "id": f"{region_id}_{point_name}",
                "from_name": "points",
                "type": "keypointlabels",
                "value": {"x": x, "y": y, "width": 0.5, "keypointlabels": [point_name]},
                "parentID": region_id,
                **image_fields,
            }
