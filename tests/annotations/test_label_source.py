"""Exported model grades are imported with `label_source=model`, unless a person changes that."""

import json

import pytest

from tests.annotations.format_builders import (
    LEFT_BOX,
    LEFT_POINTS,
    RIGHT_BOX,
    ShapeSpec,
    build_coco_json,
    build_cvat_xml,
    build_label_studio_results,
    build_label_studio_task,
)
from tests.annotations.import_helpers import (
    build_expected_row,
    import_content,
    write_blank_images,
    write_file,
)
from tests.support import run_command, write_csv_rows

PREDICTED_ROW = build_expected_row(
    LEFT_BOX, LEFT_POINTS, animal_id="007", ears=2, label_source="model"
) | {"head_conf": "0.8", "ears_conf": "0.9", "ears_score": "1.7"}


@pytest.fixture
def export_rows(tmp_path):
    """A function that exports `rows`, and returns the parsed JSON of one output file."""
    write_blank_images(tmp_path, "a.jpg")

    def export_and_read(file_name, rows=(PREDICTED_ROW,)):
        empty_row = {column: "" for row in rows for column in row}
        sheet = write_csv_rows(tmp_path / "sheet.csv", [empty_row | row for row in rows])
        run_command("export", sheet, "--out", tmp_path / "export")
        return json.loads((tmp_path / "export" / file_name).read_text())

    return export_and_read


def build_submitted_tasks(task, results):
    """Return what Label Studio exports after `task` is submitted with `results`."""
    return [{"data": task["data"], "predictions": [1], "annotations": [{"result": results}]}]


def build_prelabeled_contents():
    """Return a COCO, a CVAT and a Label Studio file whose grades came from a model or a file."""
    shapes = [ShapeSpec("head", LEFT_BOX, cells={"Ear position": 2})]
    coco = build_coco_json(shapes)
    coco["annotations"][0]["score"] = 0.9
    results = [r | {"origin": "prediction-changed"} for r in build_label_studio_results(shapes)]
    return [coco, build_cvat_xml(shapes, source="file"), [build_label_studio_task(results)]]


@pytest.mark.parametrize("build_content", [build_coco_json, build_cvat_xml])
@pytest.mark.parametrize(
    ("attributes", "expected_source"), [({}, "model"), ({"label_source": "observer"}, "observer")]
)
def test_category_name_sets_default_label_source(
    export_rows, tmp_path, build_content, attributes, expected_source
):
    (category,) = export_rows("coco.json")["categories"]
    shape = ShapeSpec(category["name"], None, LEFT_POINTS, {"ears": 2} | attributes)
    rows = import_content(tmp_path, build_content([shape]))
    assert rows == [build_expected_row(None, LEFT_POINTS, ears=2, label_source=expected_source)]


def test_observer_grades_use_plain_category_name(export_rows):
    coco = export_rows("coco.json", [build_expected_row(LEFT_BOX, ears=2)])
    assert coco["categories"][0]["name"] == "head"


@pytest.mark.parametrize("content", build_prelabeled_contents())
def test_prelabeled_grades_are_marked_as_model(tmp_path, content):
    write_blank_images(tmp_path, "a.jpg")
    rows = import_content(tmp_path, content)
    assert rows == [build_expected_row(LEFT_BOX, ears=2, label_source="model")]


@pytest.mark.parametrize("content", build_prelabeled_contents())
def test_label_source_option_overrides_prelabeling(tmp_path, content):
    write_blank_images(tmp_path, "a.jpg")
    rows = import_content(tmp_path, content, "--label-source observer")
    assert rows == [build_expected_row(LEFT_BOX, ears=2)]


@pytest.mark.parametrize(
    ("choice", "expected_source"), [("model", "model"), (None, "model"), ("observer", "observer")]
)
def test_only_observer_choice_confirms_grades(export_rows, tmp_path, choice, expected_source):
    (task,) = export_rows("label_studio.json")
    results = {(r["id"], r["from_name"]): r for r in task["predictions"][0]["result"]}
    results["head0", "ears"]["value"]["choices"] = ["1"]
    results["head0", "label_source"]["value"]["choices"] = [choice] if choice else []
    rows = import_content(tmp_path, build_submitted_tasks(task, list(results.values())))
    assert rows == [PREDICTED_ROW | {"ears": "1", "label_source": expected_source}]


@pytest.mark.parametrize(
    "exported_row",
    [PREDICTED_ROW, build_expected_row(animal_id="007", status="no_head", label_source="model")],
)
def test_redrawn_box_retains_animal_id_and_drops_predictions(export_rows, tmp_path, exported_row):
    (task,) = export_rows("label_studio.json", [exported_row])
    results = build_label_studio_results([ShapeSpec("head", RIGHT_BOX)])
    rows = import_content(tmp_path, build_submitted_tasks(task, results))
    assert rows == [build_expected_row(RIGHT_BOX, animal_id="007", label_source="model")]


@pytest.mark.parametrize("file_name", ["coco.json", "label_studio.json"])
@pytest.mark.parametrize(
    ("boxed_rows", "grades"), [([], [0]), ([], [0, 1]), ([PREDICTED_ROW], [0, 1])]
)
def test_unboxed_rows_round_trip(export_rows, tmp_path, file_name, boxed_rows, grades):
    rows = boxed_rows + [
        build_expected_row(ears=grade, rater=f"r{grade}", label_source="observer")
        for grade in grades
    ]
    assert import_content(tmp_path, export_rows(file_name, rows)) == rows


@pytest.mark.parametrize(
    ("sheet_text", "expected_cells"),
    [
        ("image,orbital\na,1", {"orbital": 1}),
        ("image,orbital,remark\na,,lame", {"ears": 2, "remark": "lame", "label_source": "model"}),
        ("image,orbital,label_source\na,,observer", {"ears": 2, "label_source": "model"}),
    ],
)
def test_score_sheet_replaces_but_never_confirms_model_grades(tmp_path, sheet_text, expected_cells):
    write_blank_images(tmp_path, "a.jpg")
    content = build_cvat_xml([ShapeSpec("head (model)", LEFT_BOX, cells={"Ear position": 2})])
    scores = write_file(tmp_path / "s.csv", sheet_text)
    rows = import_content(tmp_path, content, "--scores", scores)
    assert rows == [build_expected_row(LEFT_BOX, **expected_cells)]
