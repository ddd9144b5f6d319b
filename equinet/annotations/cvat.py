"""Reader for "CVAT for images 1.1" XML: skeletons, points, boxes and tags."""

from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from equinet.annotations.diagnostics import ImportDiagnostics
from equinet.annotations.field_parsing import (
    convert_attributes_to_cells,
    parse_coordinates,
    parse_image_size,
    parse_number_field,
)
from equinet.annotations.head_annotation import HeadAnnotation, Keypoint
from equinet.annotations.shapes import ImageShapes
from equinet.errors import EquinetError
from equinet.geometry.arrays import FloatArray
from equinet.io.table import check_file_size

_BOX_ATTRIBUTES = ("xtl", "ytl", "xbr", "ybr")
_UNGROUPED_ID = "0"


def read_cvat(path: Path, diagnostics: ImportDiagnostics) -> list[ImageShapes]:
    """Return the shapes of each image in `path`. Invalid images are recorded in `diagnostics`.

    Raises:
        EquinetError: If the file is too large, or is not XML in this format.
    """
    root = _read_root_element(path)
    video_names = _find_video_names(root)
    images = []
    for image_element in root.findall("image"):
        location = f"{path}, image {image_element.get('name')}"
        with diagnostics.record_entry_errors(location, "CVAT image"):
            video_name = video_names.get(image_element.get("task_id"), "")
            images.append(_parse_image(image_element, location, video_name, diagnostics))
    return images


def _read_root_element(path: Path) -> Element:
    check_file_size(path)
    try:
        root = ElementTree.parse(path).getroot()
    except DefusedXmlException as error:
        raise EquinetError(
            f"{path}: declares XML entities, which are never expanded; export it from CVAT again"
        ) from error
    except (ParseError, LookupError, ValueError) as error:  # The last two: an unknown encoding.
        raise EquinetError(f"{path}: not valid XML ({error}); export it again") from error
    if root is None or root.tag != "annotations" or root.find("track") is not None:
        raise EquinetError(f"{path}: unsupported format; export the task as `CVAT for images 1.1`")
    return root


def _find_video_names(root: Element) -> dict[str | None, str]:
    """Return the name of each video task by task id.

    Images have no `task_id` in the export of a single task or job, so None is then a key too.
    """
    video_names: dict[str | None, str] = {}
    for task in (*root.iterfind("meta//task"), *root.iterfind("meta/job")):
        if task.findtext("mode") == "interpolation":  # CVAT's mode for a task made from a video.
            task_id = task.findtext("id")
            name = task.findtext("source") or root.findtext("meta/source") or task.findtext("name")
            video_names[task_id] = name or f"{task.tag} {task_id}"
            if root.find("meta/project") is None:
                video_names[None] = video_names[task_id]
    return video_names


def _parse_image(
    image_element: Element, location: str, video_name: str, diagnostics: ImportDiagnostics
) -> ImageShapes:
    image_size = parse_image_size(image_element.attrib)
    subset = image_element.get("subset", "")  # Only the export of a project has it.
    image_annotation = HeadAnnotation(
        image_element.attrib["name"],
        location,
        image_size,
        cells=convert_attributes_to_cells({"subset": subset}),
        subset=subset,
        video_name=video_name,
    )
    image = ImageShapes(image_annotation)
    for element in image_element:
        if element.get("outside") == "1":
            continue
        if element.tag == "tag":
            _add_tag(image_annotation, element)
        else:
            _add_shape(image, element, diagnostics)
    _merge_grouped_points(image)
    return image


def _add_tag(image_annotation: HeadAnnotation, element: Element) -> None:
    """Store a tag's attributes as image-level cells. A tag without any is a yes/no column."""
    cells = _parse_attributes(element)
    image_annotation.cells |= cells or {element.get("label", ""): "yes"}
    if cells and _is_prelabeled(element):
        image_annotation.is_prelabeled = True


def _add_shape(image: ImageShapes, element: Element, diagnostics: ImportDiagnostics) -> None:
    cells = _parse_attributes(element)
    if element.tag not in ("box", "skeleton", "points"):
        reason = f"the type `{element.tag}` is not supported"
        diagnostics.skipped.record_skip("shape", image.image_annotation.image_name, reason)
        return
    shape = image.add_shape(element.get("label", ""))
    shape.annotation.cells = cells
    shape.annotation.is_prelabeled = _is_prelabeled(element)
    if (group_id := element.get("group_id", _UNGROUPED_ID)) != _UNGROUPED_ID:
        shape.group_ids = {group_id}

    if element.tag == "box":
        box = np.array([parse_number_field(element.attrib, name) for name in _BOX_ATTRIBUTES])
        shape.set_box(box, parse_number_field(element.attrib, "rotation", 0))
    elif element.tag == "skeleton":
        for child in element.findall("points"):
            if child.get("outside") != "1":
                shape.annotation.add_point(child.attrib["label"], _parse_keypoint(child))
                shape.add_candidate_values(_parse_attributes(child), _is_prelabeled(element))
    elif len(positions := _parse_positions(element)) == 1:
        shape.point = _parse_keypoint(element)
    else:
        shape.annotation.ordered_points = positions


def _merge_grouped_points(image: ImageShapes) -> None:
    """Replace each group that consists only of single points with one skeleton."""
    shapes_by_group = defaultdict(list)
    for shape in image.shapes:
        shapes_by_group[frozenset(shape.group_ids)].append(shape)
    image.shapes = shapes_by_group.pop(frozenset(), [])
    for grouped_shapes in shapes_by_group.values():
        if all(shape.point for shape in grouped_shapes):
            skeleton = image.add_shape("skeleton")
            for shape in grouped_shapes:
                skeleton.merge_point(shape)
        else:
            image.shapes += grouped_shapes


def _is_prelabeled(element: Element) -> bool:
    return element.get("source", "manual") != "manual"


def _parse_attributes(element: Element) -> dict[str, str]:
    return convert_attributes_to_cells(
        {child.attrib["name"]: child.text for child in element.findall("attribute")}
    )


def _parse_positions(element: Element) -> FloatArray:
    """Return the `points` attribute as (n, 2) pixels."""
    pairs = [pair.split(",") for pair in element.attrib["points"].split(";")]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"`points` must be x,y;x,y, but is {element.attrib['points']!r}")
    return parse_coordinates(pairs)


def _parse_keypoint(element: Element) -> Keypoint:
    positions = _parse_positions(element).tolist()
    if len(positions) > 1:
        raise ValueError(f"point {element.get('label')} has {len(positions)} positions, not 1")
    x, y = positions[0]
    return Keypoint(x, y, visible=element.get("occluded") != "1")
