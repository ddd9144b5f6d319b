import json
import shutil

import pytest

from equinet.annotations.sheets.reader import read_sheet
from equinet.data.synthetic.dataset import write_synthetic_dataset
from equinet.data.validation import load_dataset
from tests.support import (
    FORMAT_1_DIRECTORY,
    read_csv_rows,
    read_dataset_rows,
    read_metric_values,
    read_metrics,
    run_command,
    write_csv_rows,
)


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """Sheet rows, without a split, of synthetic animals that the stored model has not seen."""
    directory = tmp_path_factory.mktemp("unseen")
    write_synthetic_dataset(directory, horse_count=6, donkey_count=2, background_count=1, seed=7)
    return [row | {"split": ""} for row in read_dataset_rows(directory)]


def copy_model(parent_directory):
    return shutil.copytree(FORMAT_1_DIRECTORY / "model", parent_directory / "model")


@pytest.fixture
def model_directory(tmp_path):
    """A writable copy of the stored model, which was trained on synthetic horses."""
    return copy_model(tmp_path)


def add_to_provenance(stage_directory, key, value):
    """Append `value` to the list `key` in a stage's seen.json."""
    path = stage_directory / "seen.json"
    provenance = json.loads(path.read_text())
    provenance[key].append(value)
    path.write_text(json.dumps(provenance))


def run_evaluate(model_directory, rows, *options, expected_status=0):
    """Run `evaluate` on a sheet of `rows`, and return the output directory."""
    sheet_path = write_csv_rows(model_directory.parent / "sheet.csv", rows)
    output_directory = model_directory.parent / "out"
    paths = ["--data", sheet_path, "--out", output_directory]
    run_command(
        "evaluate --model", model_directory, *options, paths, expected_status=expected_status
    )
    return output_directory


def test_transfer_to_donkeys(model_directory, rows):
    rows = [row | {"species": f"{row['species'].title()}s"} for row in rows if row["species"]]
    output_directory = run_evaluate(model_directory, rows, "--species donkey --given box")
    assert read_metrics(output_directory)["transfer"] == {"donkey": ["pose", "landmarks", "pain"]}
    assert "detection.recall" not in read_metric_values(output_directory)
    predictions = read_csv_rows(output_directory / "predictions.csv")
    assert {row["species"] for row in predictions} == {"donkey"}


@pytest.fixture
def split_rows(model_directory, rows):
    """The rows of three animals: a test animal, an unseen training animal and a seen one."""
    animal_ids = sorted({row["animal_id"] for row in rows if row["animal_id"]})[:3]
    add_to_provenance(model_directory / "detector", "animals", animal_ids[2])
    return [
        [row | {"split": split} for row in rows if row["animal_id"] == animal_id]
        for animal_id, split in zip(animal_ids, ("test", "train", "train"), strict=True)
    ]


def test_unused_row_count(model_directory, split_rows):
    test_rows, unseen_rows, seen_rows = split_rows
    summary = read_metrics(run_evaluate(model_directory, test_rows + unseen_rows + seen_rows))
    assert (summary["rows"], summary["unused_rows"]) == (len(test_rows), len(unseen_rows))
    assert any("--split unseen" in note for note in summary["notes"])


def test_split_unseen(model_directory, split_rows):
    test_rows, unseen_rows, seen_rows = split_rows
    all_rows = test_rows + unseen_rows + seen_rows
    summary = read_metrics(run_evaluate(model_directory, all_rows, "--split unseen"))
    assert (summary["rows"], summary["unused_rows"]) == (len(test_rows) + len(unseen_rows), 0)
    assert summary["left_out"]["pain"] == len(seen_rows)


def test_no_test_rows_suggests_split_unseen(model_directory, split_rows, capsys):
    _, unseen_rows, _ = split_rows
    run_evaluate(model_directory, unseen_rows, expected_status=2)
    assert f"--split unseen scores {len(unseen_rows)} others" in capsys.readouterr().err


def test_synthetic_data_warning(small_dataset, tmp_path):
    paths = ["--model", FORMAT_1_DIRECTORY, "--data", small_dataset, "--out", tmp_path]
    run_command("evaluate --species donkey", paths)
    assert "These heads are drawings" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("stage", "ground_truth_level", "excluded_stages"),
    [
        ("detector", "nothing", {"detector", "pose", "landmarks", "pain"}),
        ("landmarks", "nothing", {"landmarks", "pain"}),
        ("detector", "box", set()),
    ],
)
def test_seen_animal_excluded_from_later_stages(
    model_directory, rows, stage, ground_truth_level, excluded_stages
):
    rows = [row for row in rows if row["animal_id"]]
    animal_id = rows[0]["animal_id"]
    add_to_provenance(model_directory / stage, "animals", animal_id)
    summary = read_metrics(run_evaluate(model_directory, rows, "--given", ground_truth_level))
    seen_count = sum(row["animal_id"] == animal_id for row in rows)
    excluded_counts = {name: count for name, count in summary["left_out"].items() if count}
    assert excluded_counts == dict.fromkeys(excluded_stages, seen_count)
    expected_row_count = len(rows) - seen_count if excluded_stages else len(rows)
    assert summary["figures"]["all"]["grades.coverage"]["n"] == expected_row_count


def test_seen_image_excludes_its_animal(model_directory, rows, tmp_path):
    rows = [row | {"vet": "=A1"} for row in rows if row["animal_id"]]
    seen_row = dict.fromkeys(rows[0], "") | {"image": FORMAT_1_DIRECTORY / "photos/horse_0_0.jpg"}
    (seen_record,) = load_dataset([write_csv_rows(tmp_path / "seen.csv", [seen_row])]).records
    add_to_provenance(model_directory / "detector", "fingerprints", seen_record.fingerprint)
    animal_id = rows[0]["animal_id"]
    output_directory = run_evaluate(model_directory, [*rows, seen_row | {"animal_id": animal_id}])
    predictions = read_csv_rows(output_directory / "predictions.csv")
    expected_ids = {row["animal_id"] for row in rows} - {animal_id}
    assert {row["animal_id"] for row in predictions} == expected_ids
    assert predictions[0]["vet"] == "'=A1"  # A user's column is copied, with formulas escaped.


@pytest.fixture(scope="module")
def unmatched_output(rows, tmp_path_factory):
    """The output directory for a head, a background image and three mislabelled rows."""
    horse_rows = [row for row in rows if row["species"] == "horse"]
    background_row = next(row for row in rows if row["status"] == "no_head")
    blank_row = dict.fromkeys(background_row, "")
    corner_box = {"box_x0": 0, "box_y0": 0, "box_x1": 9, "box_y1": 9}
    sheet_rows = [
        horse_rows[0],
        background_row,
        blank_row | corner_box | {"image": horse_rows[1]["image"]},
        blank_row | {"image": horse_rows[2]["image"], "status": "no_head"},
        blank_row | corner_box | {"image": FORMAT_1_DIRECTORY / "photos/empty_0.jpg"},
    ]
    model_directory = copy_model(tmp_path_factory.mktemp("unmatched"))
    return run_evaluate(model_directory, sheet_rows, "--one-photo-per-animal")


def test_no_head_status_requires_matching_label(unmatched_output):
    path = unmatched_output / "predictions.csv"
    assert [row["status"] for row in read_csv_rows(path)] == ["ok", "no_head", *["unmatched"] * 3]
    dataset, _ = read_sheet(path)
    assert sum(record.is_background for record in dataset.records) == 1


def test_unmatched_reasons(unmatched_output):
    reasons = [row["note"] for row in read_csv_rows(unmatched_output / "predictions.csv")[2:]]
    assert reasons == [
        "none of the heads found overlaps the labelled box",
        "a head was found on a photo labelled no_head",
        "no head found",
    ]
    notes = read_metrics(unmatched_output)["notes"]
    assert f"1 row(s) got no landmarks or grades: {reasons[0]}." in notes
    assert f"1 row(s) got no landmarks or grades: {reasons[2]}." in notes


def test_comparison_counts_withheld_item(model_directory, rows):
    # The first model always gives the ears grade 0, and withholds it.
    calibration_path = model_directory / "pain/calibration.json"
    calibrations = json.loads(calibration_path.read_text())
    calibrations["ears"] |= {"cuts": [1e6, 1e6], "kappa": 0.0}
    calibration_path.write_text(json.dumps(calibrations))
    output_directory = run_evaluate(model_directory, rows, "--model", FORMAT_1_DIRECTORY)
    (differences,) = read_metrics(output_directory)["differences"].values()
    ear_kappa = read_metric_values(output_directory / "model_2")["ungated.ears.kappa"]
    assert ear_kappa > 0.5
    assert differences["ungated.ears.kappa"]["value"] == pytest.approx(ear_kappa)
    assert differences["grades.kappa"]["value"] == pytest.approx(ear_kappa / 6)
    assert differences["grades.coverage"]["value"] > 0.1
