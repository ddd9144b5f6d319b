"""Shapes are classified and grouped into heads in the same way in every format."""

import pytest

from equinet.annotations.grouping import MAX_SHAPES_PER_IMAGE
from tests.annotations.format_builders import (
    LEFT_BOX,
    LEFT_POINTS,
    RIGHT_BOX,
    RIGHT_POINTS,
    ShapeSpec,
    build_coco_json,
    build_cvat_xml,
    build_label_studio_json,
)
from tests.annotations.import_helpers import (
    build_expected_row,
    get_import_error,
    import_content,
    import_rows,
    write_annotation_file,
    write_blank_images,
)

BODY_BOX = (5, 5, 395, 195)
LEFT_EAR_BOX, RIGHT_EAR_BOX = (110, 12, 130, 50), (310, 12, 330, 50)
LEFT_HEAD, RIGHT_HEAD = ShapeSpec("head", LEFT_BOX), ShapeSpec("head", RIGHT_BOX)


@pytest.fixture(params=[build_coco_json, build_cvat_xml, build_label_studio_json])
def write_shapes(request, tmp_path):
    """A function that writes shapes in each format in turn, and returns the file's path."""
    write_blank_images(tmp_path, "a.jpg")
    return lambda *shapes: write_annotation_file(tmp_path, request.param(shapes))


@pytest.fixture
def import_shapes(write_shapes, tmp_path):
    return lambda *shapes, options=(): import_rows(tmp_path, write_shapes(*shapes), *options)


@pytest.mark.parametrize(
    ("name", "expected_cells"),
    [
        ("head", {}),
        ("Faces", {}),
        ("head_bbox 2", {}),
        ("pony", {}),
        ("Horse's head", {"species": "horse"}),
        ("donkeyFace", {"species": "donkey"}),
        ("Donkeys", {"species": "donkey"}),
        ("Equus asinus", {"species": "donkey"}),
        ("head (model)", {"label_source": "model"}),
    ],
)
def test_head_names(import_shapes, name, expected_cells):
    rows = import_shapes(ShapeSpec(name, LEFT_BOX))
    assert rows == [build_expected_row(LEFT_BOX, **expected_cells)]


@pytest.mark.parametrize("name", ["eye", "horse ear", "person", "dog head", "horse body", "halter"])
def test_non_head_boxes_are_reported(import_shapes, capsys, name):
    rows = import_shapes(LEFT_HEAD, ShapeSpec(name, RIGHT_BOX), ShapeSpec(name, RIGHT_EAR_BOX))
    assert rows == [build_expected_row(LEFT_BOX)]
    assert f"Skipped 2 shapes ({name!r} is " in capsys.readouterr().out


def test_non_equine_with_points_is_skipped(import_shapes):
    donkey = ShapeSpec("donkey", LEFT_BOX, LEFT_POINTS)
    dog = ShapeSpec("dog", RIGHT_BOX, RIGHT_POINTS)
    rows = import_shapes(donkey, dog)
    assert rows == [build_expected_row(LEFT_BOX, LEFT_POINTS, species="donkey")]


def test_shape_name_sets_species(import_shapes, capsys):
    rows = import_shapes(ShapeSpec("donkey", LEFT_BOX), ShapeSpec("horse", RIGHT_BOX))
    assert rows == [
        build_expected_row(LEFT_BOX, species="donkey"),
        build_expected_row(RIGHT_BOX, species="horse"),
    ]
    assert "give --rename NAME=body: 'donkey', 'horse'." in capsys.readouterr().out


def test_head_inherits_from_body(import_shapes):
    body = ShapeSpec("donkey", BODY_BOX, LEFT_POINTS, {"animal_id": "Bo"})
    rows = import_shapes(body, LEFT_HEAD)
    assert rows == [build_expected_row(LEFT_BOX, LEFT_POINTS, species="donkey", animal_id="Bo")]


def test_box_much_larger_than_points_is_body(import_shapes, capsys):
    rows = import_shapes(ShapeSpec("horse", BODY_BOX, LEFT_POINTS))
    assert rows == [build_expected_row(None, LEFT_POINTS, species="horse")]
    assert "'horse' is interpreted as a body" in capsys.readouterr().out


def test_rename_overrides_body_heuristic(import_shapes):
    rows = import_shapes(ShapeSpec("horse", BODY_BOX, LEFT_POINTS), options=["--rename horse=head"])
    assert rows == [build_expected_row(BODY_BOX, LEFT_POINTS, species="horse")]


def test_face_inside_head_is_merged(import_shapes):
    face = ShapeSpec("face", (30, 40, 160, 170), cells={"ears": 1})
    assert import_shapes(face, LEFT_HEAD) == [build_expected_row(LEFT_BOX, ears=1)]


def test_unrecognized_names_require_rename(write_shapes, tmp_path, capsys):
    head, ear = ShapeSpec("kop", LEFT_BOX), ShapeSpec("oor", LEFT_EAR_BOX, cells={"ears": 2})
    source = write_shapes(head, ear)
    assert "only 'kop', 'oor'; give --rename" in get_import_error(tmp_path, source, capsys)
    rows = import_rows(tmp_path, source, "--rename kop=head --rename oor=ear")
    assert rows == [build_expected_row(LEFT_BOX, ears=2)]


def test_part_grade_is_assigned_to_containing_head(import_shapes):
    left_ear = ShapeSpec("ear", LEFT_EAR_BOX, cells={"ears": 2})
    right_ear = ShapeSpec("ear", RIGHT_EAR_BOX, cells={"ears": 0})
    rows = import_shapes(LEFT_HEAD, RIGHT_HEAD, left_ear, right_ear)
    assert rows == [build_expected_row(LEFT_BOX, ears=2), build_expected_row(RIGHT_BOX, ears=0)]


@pytest.mark.parametrize(
    ("graded_boxes", "expected_note"),
    [
        ([("ear", LEFT_EAR_BOX, 2), ("ear", (60, 12, 80, 50), 0)], "disagree on `ears`"),
        ([("ear", RIGHT_EAR_BOX, 2)], "`ears` of a shape with no unique head"),
        ([("dog", LEFT_EAR_BOX, 2)], "'dog' is not named as a head"),
    ],
)
def test_ambiguous_grade_is_skipped(import_shapes, capsys, graded_boxes, expected_note):
    shapes = [ShapeSpec(name, box, cells={"ears": grade}) for name, box, grade in graded_boxes]
    assert import_shapes(LEFT_HEAD, *shapes) == [build_expected_row(LEFT_BOX)]
    assert expected_note in capsys.readouterr().out


def test_custom_status_is_preserved(import_shapes):
    rows = import_shapes(ShapeSpec("head", LEFT_BOX, cells={"status": "lame"}))
    assert rows == [build_expected_row(LEFT_BOX, status="lame")]


def test_rotated_part_is_accepted(import_shapes):
    rows = import_shapes(LEFT_HEAD, ShapeSpec("ear", LEFT_EAR_BOX, rotation=12.5))
    assert rows == [build_expected_row(LEFT_BOX)]


def test_head_with_two_points_retains_box_and_grades(import_shapes, capsys):
    two_points = dict(list(LEFT_POINTS.items())[:2])
    rows = import_shapes(ShapeSpec("head", LEFT_BOX, two_points, {"ears": 1}))
    assert rows == [build_expected_row(LEFT_BOX, ears=1)]
    assert "Skipped 1 point set" in capsys.readouterr().out


def test_many_skipped_names_produce_one_note(import_shapes, capsys):
    non_heads = [ShapeSpec(f"thing {index}", RIGHT_BOX) for index in range(80)]
    assert import_shapes(LEFT_HEAD, *non_heads) == [build_expected_row(LEFT_BOX)]
    note, _summary = capsys.readouterr().out.splitlines()
    assert note.startswith("Skipped 80 shapes")


def test_attribute_limit(write_shapes, tmp_path, capsys):
    source = write_shapes(ShapeSpec("head", LEFT_BOX, cells={f"c{n}": 1 for n in range(2001)}))
    assert "limit of 2,000 columns" in get_import_error(tmp_path, source, capsys)


def test_shape_limit(write_shapes, tmp_path, capsys):
    source = write_shapes(*[LEFT_HEAD] * (MAX_SHAPES_PER_IMAGE + 1))
    assert "over the limit of 1,000 shapes" in get_import_error(tmp_path, source, capsys)


@pytest.mark.parametrize(
    ("build_content", "expected_box"),
    [
        (build_coco_json, (130, 50, 170, 150)),
        (build_cvat_xml, (130, 50, 170, 150)),
        # Label Studio rotates a box about its top-left corner.
        (build_label_studio_json, (60, 80, 100, 180)),
    ],
)
def test_rotated_head_gets_axis_aligned_box(tmp_path, build_content, expected_box):
    write_blank_images(tmp_path, "a.jpg")
    content = build_content([ShapeSpec("head", (100, 80, 200, 120), rotation=90)])
    assert import_content(tmp_path, content) == [build_expected_row(expected_box)]


@pytest.mark.parametrize("build_content", [build_coco_json, build_cvat_xml])
def test_only_name_with_points_is_head(tmp_path, capsys, build_content):
    write_blank_images(tmp_path, "a.jpg")
    content = build_content([ShapeSpec("Pferd", LEFT_BOX, LEFT_POINTS)])
    assert import_content(tmp_path, content) == [build_expected_row(LEFT_BOX, LEFT_POINTS)]
    stdout = capsys.readouterr().out
    assert "Interpreted as heads, as no other shapes have points: 'Pferd'" in stdout
