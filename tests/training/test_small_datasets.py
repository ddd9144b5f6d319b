"""Training on a small sheet that has only images, animals and grades."""

import pytest
from PIL import Image

from equinet.storage.model_directory import ModelDirectory
from tests.support import (
    TINY_CONFIG_ARGS,
    read_csv_rows,
    read_dataset_rows,
    read_metric_values,
    read_metrics,
    run_command,
    write_csv_rows,
)

pytestmark = pytest.mark.usefixtures("synthetic_starter")


@pytest.fixture
def horse_rows(small_dataset):
    return [row for row in read_dataset_rows(small_dataset) if row["species"] == "horse"]


@pytest.fixture
def grade_rows(horse_rows):
    """`horse_rows` with the grades of two items, and without boxes, poses and landmarks."""
    columns = ("image", "animal_id", "ears", "nostrils")
    return [{column: row[column] for column in columns} for row in horse_rows]


def train_model(rows, tmp_path, *options):
    """Train on `rows` with the tiny config, and return the run directory."""
    sheet_path = write_csv_rows(tmp_path / "grades.csv", rows)
    run_command("train --data", sheet_path, "--out", tmp_path / "run", TINY_CONFIG_ARGS, *options)
    return tmp_path / "run"


def test_eight_animals_are_cross_validated(grade_rows, tmp_path, capsys):
    """One image has no head. It counts as an evaluated row, and left_out.txt lists it once."""
    Image.new("RGB", (300, 200), "grey").save(tmp_path / "wall.png")
    rows = [*grade_rows[:16], grade_rows[0] | {"image": "wall.png"}]

    run_directory = train_model(rows, tmp_path, "--split.folds null")

    assert "8 animals are too few to trust one test set" in capsys.readouterr().out
    assert {row["fold"] for row in read_csv_rows(run_directory / "splits.csv")} == set("12345")
    assert "ungated.ears.kappa" in read_metric_values(run_directory)
    metrics = read_metrics(run_directory)
    assert metrics["rows"] == len(rows)
    assert "The model never saw sclera grade 0 or 1 or 2 in training." in metrics["notes"]
    skipped_rows_text = (run_directory / "left_out.txt").read_text()
    assert skipped_rows_text.count("row 18: wall.png: no head found") == 1


def test_two_animals_give_model_without_metrics(grade_rows, tmp_path, capsys):
    rows = [row | {"animal_id": index % 2} for index, row in enumerate(grade_rows)]
    run_directory = train_model(rows, tmp_path, "--split.folds null")
    assert "of 2 animal(s) are too few to evaluate" in capsys.readouterr().out
    assert ModelDirectory.from_path(run_directory).label_source == "observer"
    assert not (run_directory / "metrics.json").exists()


def test_ten_boxes_do_not_retrain_detector(grade_rows, horse_rows, trained_run, tmp_path):
    box_columns = [column for column in horse_rows[0] if column.startswith("box")]
    rows = [
        row | {column: horse_rows[index][column] if index < 10 else "" for column in box_columns}
        for index, row in enumerate(grade_rows)
    ]
    run_directory = train_model(rows, tmp_path)
    weights_path = "model/detector/network.safetensors"
    assert (run_directory / weights_path).read_bytes() == (trained_run / weights_path).read_bytes()
