"""Build annotation files in each tool's format, for images of 400 by 200 pixels."""

from dataclasses import dataclass, field
from xml.sax.saxutils import quoteattr

IMAGE_WIDTH, IMAGE_HEIGHT = 400, 200
LEFT_BOX, RIGHT_BOX = (20, 10, 170, 180), (220, 10, 370, 180)
LEFT_POINTS = {"left_eye_top": (100, 80), "left_ear_tip": (120, 20), "lips": (40, 160)}
RIGHT_POINTS = {name: (x + 200, y) for name, (x, y) in LEFT_POINTS.items()}


@dataclass
class ShapeSpec:
    """A format-independent shape. `box` is x0, y0, x1, y1, and `rotation` is in degrees."""

    name: str
    box: tuple | None = None
    points: dict = field(default_factory=dict)
    cells: dict = field(default_factory=dict)
    rotation: float = 0


def build_coco_json(shapes, image_path="a.jpg"):
    names = list(dict.fromkeys(shape.name for shape in shapes))
    categories = [{"id": index, "name": name} for index, name in enumerate(names)]
    annotations = []
    for index, shape in enumerate(shapes):
        entry = {"id": index, "image_id": 1, "category_id": names.index(shape.name)}
        entry["attributes"] = shape.cells | {"rotation": shape.rotation}
        if shape.box:
            x0, y0, x1, y1 = shape.box
            entry["bbox"] = [x0, y0, x1 - x0, y1 - y0]
        if shape.points:
            categories[entry["category_id"]]["keypoints"] = list(shape.points)
            entry["keypoints"] = [value for xy in shape.points.values() for value in (*xy, 2)]
        annotations.append(entry)
    image = {"id": 1, "file_name": image_path, "width": IMAGE_WIDTH, "height": IMAGE_HEIGHT}
    return {"images": [image], "categories": categories, "annotations": annotations}


def build_cvat_image(shapes, image_path="a.jpg", source="manual", image_attributes=""):
    elements = []
    for group_id, shape in enumerate(shapes, start=1):
        attributes = f"label={quoteattr(shape.name)} source='{source}'"
        if shape.box and shape.points:
            attributes += f" group_id='{group_id}'"
        cells = "".join(f"<attribute name='{k}'>{v}</attribute>" for k, v in shape.cells.items())
        if shape.box:
            box = "xtl='{}' ytl='{}' xbr='{}' ybr='{}'".format(*shape.box)
            elements.append(f"<box {attributes} {box} rotation='{shape.rotation}'>{cells}</box>")
        if shape.points:
            points = "".join(
                f"<points label='{name}' points='{x},{y}'/>"
                for name, (x, y) in shape.points.items()
            )
            elements.append(f"<skeleton {attributes}>{points}{cells}</skeleton>")
    size = f"width='{IMAGE_WIDTH}' height='{IMAGE_HEIGHT}'"
    children = "".join(elements)
    return f"<image name={quoteattr(image_path)} {size} {image_attributes}>{children}</image>"


def build_cvat_xml(shapes, **options):
    return f"<annotations><version>1.1</version>{build_cvat_image(shapes, **options)}</annotations>"


def convert_to_percent(x, y):
    return 100 * x / IMAGE_WIDTH, 100 * y / IMAGE_HEIGHT


def build_label_studio_result(region_id, result_type, value, control_name="tool"):
    size = {"original_width": IMAGE_WIDTH, "original_height": IMAGE_HEIGHT}
    return {"id": region_id, "type": result_type, "from_name": control_name, "value": value} | size


def build_label_studio_choice(region_id, column, value):
    return build_label_studio_result(region_id, "choices", {"choices": [str(value)]}, column)


def build_label_studio_results(shapes):
    """The region ids are `shape<index>` for boxes, and `shape<index><point name>` for points."""
    results = []
    for index, shape in enumerate(shapes):
        region_id = f"shape{index}"
        if shape.box:
            x0, y0, x1, y1 = shape.box
            x, y = convert_to_percent(x0, y0)
            width, height = convert_to_percent(x1 - x0, y1 - y0)
            box = {"x": x, "y": y, "width": width, "height": height}
            box |= {"rotation": shape.rotation, "rectanglelabels": [shape.name]}
            results.append(build_label_studio_result(region_id, "rectanglelabels", box))
        for column, value in shape.cells.items():
            results.append(build_label_studio_choice(region_id, column, value))
        for name, position in shape.points.items():
            x, y = convert_to_percent(*position)
            point = {"x": x, "y": y, "keypointlabels": [name]}
            results.append(build_label_studio_result(region_id + name, "keypointlabels", point))
    return results


def build_label_studio_task(results, image_path="a.jpg"):
    return {"data": {"image": image_path}, "annotations": [{"completed_by": 1, "result": results}]}


def build_label_studio_json(shapes, image_path="a.jpg"):
    return [build_label_studio_task(build_label_studio_results(shapes), image_path)]


def build_deeplabcut_csv(frames, individuals=None, scorer="ann"):
    """`frames` maps each image path to a list with the points of each individual."""
    columns = [
        {"scorer": scorer, "individuals": individual, "bodyparts": point_name, "coords": axis}
        for individual in individuals or [""]
        for point_name in LEFT_POINTS
        for axis in "xy"
    ]
    header_names = [name for name, value in columns[0].items() if value]
    rows = [[name, *(column[name] for column in columns)] for name in header_names]
    for path, heads in frames.items():
        points = (head.get(name, ("", "")) for head in heads for name in LEFT_POINTS)
        rows.append([path, *(str(value) for point in points for value in point)])
    return "".join(",".join(row) + "\n" for row in rows)
