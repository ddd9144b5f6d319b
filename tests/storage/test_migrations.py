"""Models that earlier releases wrote, in formats 1 and 2."""

import json
import math
import re
import shutil
from pathlib import Path

import pytest

from equinet import Pipeline
from tests.support import (
    FORMAT_1_DIRECTORY,
    FORMAT_2_DIRECTORY,
    read_csv_rows,
    read_dataset_rows,
    run_command,
    write_csv_rows,
)

FORMAT_1_INPUTS = [FORMAT_1_DIRECTORY / "photos"]
FORMAT_2_INPUTS = sorted(FORMAT_1_DIRECTORY.glob("photos/horse*"))
# The stored models omit the stages that they share. For each model, this maps such a stage's
# directory to its source in FORMAT_1_DIRECTORY.
SHARED_STAGES = {
    "hummel": {"detector": "model/detector"},
    "jonkers": {"detector": "model/detector", "pose": "hummel/pose"},
    "parted": {
        "detector": "model/detector",
        "pose": "model/pose",
        "pose/landmarks": "model/landmarks",
        "pain": "model/pain",
    },
}


@pytest.fixture(params=["deep", *SHARED_STAGES])
def format_1_run(request, tmp_path):
    """A run directory with a complete format 1 model and its recorded predictions.csv."""
    model_name = request.param
    if model_name == "deep":
        return FORMAT_1_DIRECTORY
    if model_name == "hummel":
        pytest.importorskip("dlib")
    run_directory = tmp_path / "format_1"
    model_path = shutil.copytree(FORMAT_1_DIRECTORY / model_name, run_directory / "model")
    shutil.copy(model_path / "predictions.csv", run_directory)
    for stage_path, source_path in SHARED_STAGES[model_name].items():
        shutil.copytree(FORMAT_1_DIRECTORY / source_path, model_path / stage_path)
    return run_directory


def predict_rows(model_path, inputs, tmp_path, *options):
    """Run `equinet predict`, and return the rows of its predictions.csv."""
    output_directory = tmp_path / "predictions"
    run_command("predict", inputs, "--model", model_path, "--out", output_directory, *options)
    return read_csv_rows(output_directory / "predictions.csv")


def get_tolerance(column, expected_row):
    """Return the absolute tolerance of `column`, since processors round differently."""
    if column.endswith(("_x", "_y")):
        confidence = float(expected_row[f"{column[:-2]}_conf"])
        return 1 if confidence >= 0.5 else math.inf
    return 2 if re.search("box_|_px|_angle", column) else 0.1


def assert_predictions_match(rows, reference_directory):
    """Compare `rows` with each column of the predictions.csv in `reference_directory`."""
    expected_rows = read_csv_rows(reference_directory / "predictions.csv")
    for row, expected_row in zip(rows, expected_rows, strict=True):
        for column, expected_cell in expected_row.items():
            if column == "image":
                assert Path(row[column]).name == Path(expected_cell).name
            elif re.fullmatch(r"-?[\d.]+", expected_cell):
                difference = abs(float(row[column]) - float(expected_cell))
                assert difference <= get_tolerance(column, expected_row), column
            else:
                assert row[column] == expected_cell, column


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_format_1_predictions_are_unchanged(format_1_run, tmp_path, device):
    rows = predict_rows(format_1_run, FORMAT_1_INPUTS, tmp_path, "--device", device)
    assert_predictions_match(rows, format_1_run)


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_format_2_predictions_are_unchanged(tmp_path, device):
    rows = predict_rows(FORMAT_2_DIRECTORY, FORMAT_2_INPUTS, tmp_path, "--device", device)
    assert_predictions_match(rows, FORMAT_2_DIRECTORY)


def restore_detector(model_path, init_run):
    """Replace the detector and its threshold in `model_path` with those of `init_run`."""
    manifest_path = model_path / "model.json"
    manifest = json.loads(manifest_path.read_text())
    del manifest["checksums"]
    manifest["min_confidence"] = Pipeline.load(init_run).min_confidence
    manifest_path.write_text(json.dumps(manifest))
    shutil.copytree(init_run / "model/detector", model_path / "detector", dirs_exist_ok=True)


def test_format_1_init_stages_are_copied_unchanged(format_1_run, small_dataset, tmp_path):
    run_command(
        "train --init",
        format_1_run,
        "--data",
        small_dataset,
        "--stages [detector] --detector.network.epochs 1 --detector.network.lr 1e-9",
        "--detector.network.tune false --split.folds 0 --split.test 0 --out",
        tmp_path / "run",
    )
    model_path = tmp_path / "run/model"
    restore_detector(model_path, format_1_run)
    assert_predictions_match(predict_rows(model_path, FORMAT_1_INPUTS, tmp_path), format_1_run)


def test_format_2_model_serves_as_init(small_dataset, tmp_path):
    training_rows = read_dataset_rows(small_dataset)[:12]  # Too few to change an item.
    run_command(
        "train --init",
        FORMAT_2_DIRECTORY,
        "--data",
        write_csv_rows(tmp_path / "labels.csv", training_rows),
        "--stages pain --pain.network.epochs 1 --pain.network.copies 1 --split.test 0",
        "--pretrained false --out",
        tmp_path / "run",
    )
    rows = predict_rows(tmp_path / "run", FORMAT_2_INPUTS, tmp_path)
    assert_predictions_match(rows, FORMAT_2_DIRECTORY)
