import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from equinet.annotations.sheets.columns import BOX_COLUMNS
from equinet.annotations.sheets.raters import compute_consensus_grades
from equinet.data.validation import load_dataset
from tests.support import (
    read_csv_rows,
    read_dataset_rows,
    read_metric_values,
    run_command,
    write_csv_rows,
)
from tests.workbooks import save_workbook_tabs


@given(st.lists(st.sampled_from([0, 1, 2, np.nan]), min_size=1, max_size=6))
def test_consensus_is_an_order_independent_median(grades):
    column = np.array(grades, float)[:, None]
    (consensus,) = compute_consensus_grades(column)
    np.testing.assert_array_equal(compute_consensus_grades(column[::-1]), [consensus])
    assert (
        max((column < consensus).sum(), (column > consensus).sum()) <= np.isfinite(column).sum() / 2
    )
    assert np.isnan(consensus) == np.isnan(column).all()


@pytest.mark.parametrize(
    ("grades", "expected"),
    [([0, 2], 0), ([1, 2], 1), ([0, 2, 2], 2), ([0, 0, 2, 2], 0), ([0, 1, 2], 1), ([2, np.nan], 2)],
)
def test_consensus_is_the_low_median(grades, expected):
    assert compute_consensus_grades(np.array(grades, float)[:, None]).tolist() == [expected]


def test_disputed_user_columns_keep_each_raters_cell(small_dataset, tmp_path):
    image_path = read_dataset_rows(small_dataset)[0]["image"]
    shared_cells = {"image": image_path, "animal_id": "a", "ears": 1, "day": "1"}
    rows = [
        shared_cells | {"rater": "A", "vas": "2", "pain": "yes", "remark": "calm"},
        shared_cells | {"rater": "B", "vas": "10", "pain": "no", "remark": "wet"},
        shared_cells | {"rater": "C", "vas": "3", "pain": "yes", "remark": ""},
    ]
    (record,) = load_dataset([write_csv_rows(tmp_path / "a.csv", rows)]).records
    assert record.user_columns == {
        "day": "1",
        **{"vas": "3", "A: vas": "2", "B: vas": "10", "C: vas": "3"},
        **{"pain": "yes", "A: pain": "yes", "B: pain": "no", "C: pain": "yes"},
        **{"remark": "calm; wet", "A: remark": "calm", "B: remark": "wet", "C: remark": ""},
    }


def test_rows_merge_by_box_and_observers_override_model(small_dataset, tmp_path):
    image_path = read_dataset_rows(small_dataset)[0]["image"]
    shared_cells = {"image": image_path, "animal_id": "", "label_source": ""}
    left_box, right_box, empty_box = (
        dict(zip(BOX_COLUMNS, box, strict=True))
        for box in ((0, 0, 99, 99), (150, 0, 250, 99), [""] * 4)
    )
    rows = [
        shared_cells | left_box | {"rater": "A", "ears": 0},
        shared_cells | left_box | {"rater": "B", "ears": 2, "box_x1": 101},
        shared_cells | left_box | {"rater": "", "ears": 0, "label_source": "model"},
        shared_cells | right_box | {"rater": "A", "ears": 2},
        shared_cells | empty_box | {"rater": "C", "ears": 0},
    ]
    dataset = load_dataset([write_csv_rows(tmp_path / "a.csv", rows)], one_photo_per_animal=True)
    assert [(r.head.grades[0], len(r.ratings)) for r in dataset.records] == [(0, 2), (2, 1), (0, 1)]
    assert dataset.label_source == "observer"


@pytest.fixture
def rater_sheets(small_dataset, tmp_path):
    """Sheets of raters A and B, equal except that B gives `ears` grade 1 in every third row."""
    rows_a = [row | {"rater": "A"} for row in read_dataset_rows(small_dataset)]
    rows_b = [row | {"rater": "B"} for row in rows_a]
    for row in rows_b[::3]:
        row["ears"] = "1"
    return [write_csv_rows(tmp_path / "A.csv", rows_a), write_csv_rows(tmp_path / "B.csv", rows_b)]


@pytest.fixture
def expected_ears_kappa(rater_sheets):
    grades_a, grades_b = ([row["ears"] for row in read_csv_rows(path)] for path in rater_sheets)
    kappa = cohen_kappa_score(grades_a + grades_b, grades_b + grades_a, weights="quadratic")
    return pytest.approx(kappa, abs=1e-3)


def test_check_reports_inter_rater_kappa(rater_sheets, expected_ears_kappa, capsys):
    run_command("check --json", rater_sheets)
    counts = json.loads(capsys.readouterr().out)["counts"]
    assert counts["rows"] == len(read_csv_rows(rater_sheets[0]))
    assert counts["kappa_between_raters"]["ears"] == expected_ears_kappa


def test_evaluate_reports_inter_rater_kappa(
    trained_run, rater_sheets, expected_ears_kappa, tmp_path
):
    data_args = ["--data", rater_sheets[0], "--data", rater_sheets[1]]
    output_directory = tmp_path / "out"
    run_command(
        "evaluate --given landmarks --model", trained_run, data_args, "--out", output_directory
    )
    metrics = read_metric_values(output_directory)
    assert metrics["raters.ears.kappa"] == expected_ears_kappa
    assert metrics["raters.orbital.kappa"] == 1
    assert metrics["with_raters.orbital.kappa"] == pytest.approx(metrics["ungated.orbital.kappa"])
    assert "kappa of the model with one rater" in (output_directory / "report.html").read_text()


def get_raters(record):
    return [rater for rater, _ in record.ratings]


@pytest.mark.parametrize("summary", ["Consensus", "Final grade", "mean of raters"])
@pytest.mark.parametrize("layout", ["rows", "sheets", "headings", "tabs"])
def test_summary_is_not_a_rater(write_sheet, tmp_path, layout, summary):
    grades, header = {"A": 0, "B": 2, summary: 2}, "image,animal_id,rater,ears"
    rows = [f"p0.png,x,{rater},{grade}" for rater, grade in grades.items()]
    tabs = {
        rater: [["image", "animal_id", "ears"], ["p0.png", "x", grade]]
        for rater, grade in grades.items()
    }
    headings = f",,A,B,{summary}", "image,animal_id,ears,ears,ears", "p0.png,x,0,2,2"
    sheets = {
        "rows": [write_sheet(header, *rows)],
        "sheets": [write_sheet(header, row, name=f"{i}.csv") for i, row in enumerate(rows)],
        "headings": [write_sheet(*headings, name="headings.csv")],
        "tabs": [save_workbook_tabs(tmp_path, tabs)],
    }
    dataset = load_dataset(sheets[layout])
    (record,) = dataset.records
    assert (get_raters(record), record.head.grades[0]) == (["A", "B"], 0)
    assert record.user_columns[f"{summary}: ears"] == "2"
    assert f"{summary!r} is a summary" in dataset.notes[-1]


def test_summary_labels_head_that_no_rater_graded(write_sheet):
    sheet = write_sheet("image,animal_id,rater,ears", "p0.png,x,Consensus,2")
    (record,) = load_dataset([sheet]).records
    assert (record.ratings, record.head.grades[0]) == ((), 2)


def test_fractional_mean_row_is_excluded_from_consensus(write_sheet):
    rows = "p0.png,x,A,0,2", "p0.png,x,B,1,6", "p0.png,x,Mean,0.5,4"
    (record,) = load_dataset([write_sheet("image,animal_id,rater,ears,vas", *rows)]).records
    assert (record.user_columns["Mean: ears"], record.user_columns["vas"]) == ("0.5", "2")


def test_conflicting_animal_ids_are_merged_and_noted(write_sheet):
    rows = "p0.png,Bay,A,0", "p0.png,Brownie,B,2", "p1.png,Brownie,B,1"
    dataset = load_dataset([write_sheet("image,animal_id,rater,ears", *rows)])
    merged_record, other_record = dataset.records
    assert (merged_record.animal_id, get_raters(merged_record)) == ("Bay", ["A", "B"])
    assert merged_record.group == other_record.group
    assert "p0.png (A: 'Bay', B: 'Brownie')" in dataset.notes[0]


LEFT_BOX, RIGHT_BOX, OVERLAPPING_BOX = "0,0,50,50", "60,0,110,50", "5,0,55,50"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["x,A,", "y,A,", "y,B,", "z,C,"], {"x": "A", "y": "AB", "z": "C"}),
        ([f"x,A,{LEFT_BOX}", f"y,A,{RIGHT_BOX}", f"z,B,{RIGHT_BOX}"], {"x": "A", "y": "AB"}),
        ([f"x,A,{LEFT_BOX}", f"y,B,{RIGHT_BOX}", "z,C,"], {"x": "A", "y": "B", "z": "C"}),
        (
            [f"x,A,{LEFT_BOX}", f"y,B,{OVERLAPPING_BOX}", f"x,B,{LEFT_BOX}"],
            {"x": "AB", "y": "B"},
        ),
    ],
)
def test_distinct_heads_are_not_merged(write_sheet, rows, expected):
    header = "image,ears,animal_id,rater,box_x0,box_y0,box_x1,box_y1"
    dataset = load_dataset([write_sheet(header, *(f"p0.png,1,{row}" for row in rows))])
    assert {r.animal_id: "".join(get_raters(r)) for r in dataset.records} == expected
