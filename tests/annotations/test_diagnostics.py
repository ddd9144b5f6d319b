"""The error for a malformed annotation file names the invalid field, and the remedy."""

import pytest

from tests.annotations.format_builders import (
    LEFT_BOX,
    LEFT_POINTS,
    ShapeSpec,
    build_coco_json,
    build_cvat_xml,
    build_deeplabcut_csv,
    build_label_studio_task,
)
from tests.annotations.import_helpers import get_import_error, write_blank_images, write_file

SHAPES = [ShapeSpec("head", LEFT_BOX, LEFT_POINTS)]
COCO, CVAT = build_coco_json(SHAPES), build_cvat_xml(SHAPES)
DEEPLABCUT = build_deeplabcut_csv({"a.jpg": [LEFT_POINTS]})


def replace_annotation(**fields):
    return COCO | {"annotations": [COCO["annotations"][0] | fields]}


CASES = [
    ("a.json", COCO | {"images": ["a.jpg"]}, '`images[0]` must be an object, but is "a.jpg"'),
    ("a.json", COCO | {"images": {"id": 1}}, '`images` must be a list, but is {"id": 1}'),
    ("a.json", COCO | {"images": [{"id": 1}]}, "`images[0].file_name` is missing"),
    ("a.json", {"categories": [], "annotations": []}, "`images` is missing"),
    ("a.json", COCO | {"categories": ["head"]}, "`categories[0]` must be an object"),
    ("a.json", COCO | {"annotations": None}, "`annotations` must be a list, but is null"),
    ("a.json", replace_annotation(bbox=[1, 2, 3]), "`bbox` must be four numbers"),
    ("a.json", replace_annotation(bbox="1,2,3,4"), "`bbox` must be a list"),
    ("a.json", replace_annotation(keypoints=[1, 2]), "`keypoints` has 2 values"),
    ("a.json", replace_annotation(keypoints=["x", 2, 2]), "must be numbers, not 'x'"),
    ("a.json", replace_annotation(attributes=[1]), "`attributes` must be an object"),
    ("a.json", '{"images": [', "invalid or truncated JSON at line 1, column 13"),
    ("a.json", ["a.jpg"], 'it must be an object, but is "a.jpg"'),
    ("a.json", [{"image": "a.jpg"}], "not JSON-MIN) (`data` is missing"),
    ("a.json", [{"data": {}}], "`data` names no image"),
    (
        "a.json",
        [build_label_studio_task(["box"])],
        "`annotations[0].result[0]` must be an object",
    ),
    ("a.xml", CVAT.replace("'400'", "'wide'"), "`width` must be a finite number, but is 'wide'"),
    ("a.xml", CVAT.replace("xtl='20'", "xtl=''"), "`xtl` must be a finite number, but is ''"),
    ("a.xml", CVAT.replace("100,80", "100"), "`points` must be x,y;x,y, but is '100'"),
    ("a.csv", DEEPLABCUT.replace(",x", ",u"), "its `coords` row has no `x` column"),
    ("a.csv", DEEPLABCUT.strip() + ",5", "column 8 has a value but no header"),
    ("a.csv", DEEPLABCUT.replace(",100,", ",far,"), "column 2 must be a number, but is 'far'"),
]


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"), CASES, ids=[c[2] for c in CASES]
)
def test_message_names_invalid_field(tmp_path, capsys, file_name, content, expected_message):
    write_blank_images(tmp_path, "a.jpg")
    message = get_import_error(tmp_path, write_file(tmp_path / file_name, content), capsys)
    assert expected_message in message
    assert "correct it, or export it again" in message
