import pytest

from tests.annotations.format_builders import (
    LEFT_BOX,
    LEFT_POINTS,
    RIGHT_BOX,
    ShapeSpec,
    build_label_studio_choice,
    build_label_studio_result,
    build_label_studio_results,
    build_label_studio_task,
    convert_to_percent,
)
from tests.annotations.import_helpers import build_expected_row, import_content, write_blank_images

LEFT_BOX_PERCENT = {"x": 5, "y": 5, "width": 37.5, "height": 85}
LEFT_HEAD, RIGHT_HEAD = ShapeSpec("head", LEFT_BOX), ShapeSpec("head", RIGHT_BOX)
IMAGE_LEVEL_RESULTS = [
    {"id": column, "type": "choices", "from_name": column, "value": {"choices": [value]}}
    for column, value in (("Ear position", "2"), ("stable", "north"))
]


@pytest.fixture
def import_results(tmp_path):
    """A function that imports one task with one annotation, and returns the rows."""
    write_blank_images(tmp_path, "a.jpg")
    return lambda results: import_content(tmp_path, [build_label_studio_task(results)])


def test_separate_labels_control(import_results):
    results = [
        build_label_studio_result("h", "rectangle", LEFT_BOX_PERCENT),
        build_label_studio_result("h", "labels", {"labels": ["head"]}),
    ]
    for name, position in LEFT_POINTS.items():
        x, y = convert_to_percent(*position)
        results += [
            build_label_studio_result(name, "labels", {"x": x, "y": y, "labels": [name]}),
            build_label_studio_result(name, "keypoint", {"x": x, "y": y}),
        ]
    assert import_results(results) == [build_expected_row(LEFT_BOX, LEFT_POINTS)]


def test_control_name_is_default_label(import_results):
    result = build_label_studio_result("h", "rectangle", LEFT_BOX_PERCENT, control_name="head")
    assert import_results([result]) == [build_expected_row(LEFT_BOX)]


def test_relations_disambiguate_overlapping_boxes(import_results):
    wide_box = (10, 5, 300, 190)
    shifted_points = {name: (x + 9, y) for name, (x, y) in LEFT_POINTS.items()}
    results = build_label_studio_results(
        [ShapeSpec("head", LEFT_BOX, LEFT_POINTS), ShapeSpec("head", wide_box, shifted_points)]
    )
    for name in LEFT_POINTS:  # Both directions: point to box, and box to point.
        results.append({"type": "relation", "from_id": f"shape0{name}", "to_id": "shape0"})
        results.append({"type": "relation", "from_id": "shape1", "to_id": f"shape1{name}"})
    assert import_results(results) == [
        build_expected_row(LEFT_BOX, LEFT_POINTS),
        build_expected_row(wide_box, shifted_points),
    ]


def test_unsupported_shapes_and_their_grades_are_skipped(import_results, capsys):
    polygon = {"points": [[1, 1]], "polygonlabels": ["ear"]}
    results = [
        *build_label_studio_results([LEFT_HEAD]),
        build_label_studio_result("p", "keypointlabels", {"x": 5, "y": 5, "keypointlabels": []}),
        build_label_studio_result("q", "polygonlabels", polygon),
        build_label_studio_choice("q", "ears", 2),
    ]
    assert import_results(results) == [build_expected_row(LEFT_BOX)]
    stdout = capsys.readouterr().out
    assert "Skipped 1 shape (it has no label): a.jpg." in stdout
    assert "Skipped 1 shape (the type `polygonlabels` is not supported): a.jpg." in stdout


def test_grade_on_point_is_assigned_to_head(import_results):
    results = build_label_studio_results([ShapeSpec("head", LEFT_BOX, LEFT_POINTS)])
    results.append(build_label_studio_choice("shape0left_ear_tip", "ears", 2))
    assert import_results(results) == [build_expected_row(LEFT_BOX, LEFT_POINTS, ears=2)]


def test_conflicting_grades_on_points_are_skipped(import_results, capsys):
    results = build_label_studio_results([ShapeSpec("head", LEFT_BOX, LEFT_POINTS)])
    results.append(build_label_studio_choice("shape0left_ear_tip", "ears", 2))
    results.append(build_label_studio_choice("shape0lips", "ears", 0))
    assert import_results(results) == [build_expected_row(LEFT_BOX, LEFT_POINTS)]
    assert "disagree on `ears`" in capsys.readouterr().out


def test_prediction_ids_and_drafts_are_reported(tmp_path, capsys):
    write_blank_images(tmp_path, "a.jpg")
    task = {"data": {"image": "a.jpg"}, "predictions": [17], "drafts": [3]}
    assert import_content(tmp_path, [task]) == [build_expected_row()]
    stdout = capsys.readouterr().out
    assert "Skipped 1 prediction (the export contains only its id" in stdout
    assert "Skipped 1 draft" in stdout


def test_image_level_grade_applies_to_single_head(import_results):
    rows = import_results(build_label_studio_results([LEFT_HEAD]) + IMAGE_LEVEL_RESULTS)
    assert rows == [build_expected_row(LEFT_BOX, ears=2, stable="north")]


def test_image_level_grade_is_skipped_for_several_heads(import_results, capsys):
    rows = import_results(build_label_studio_results([LEFT_HEAD, RIGHT_HEAD]) + IMAGE_LEVEL_RESULTS)
    assert rows == [
        build_expected_row(LEFT_BOX, stable="north"),
        build_expected_row(RIGHT_BOX, stable="north"),
    ]
    assert "`ears` was given for a whole photo" in capsys.readouterr().out
