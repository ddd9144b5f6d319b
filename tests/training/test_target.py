"""Training with `--target`: a binary classifier of a sheet column."""

import io
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from equinet import Pipeline
from equinet.storage.model_directory import ModelDirectory
from tests.support import (
    read_csv_rows,
    read_dataset_rows,
    read_metric_values,
    run_command,
    write_csv_rows,
)
from tests.training.fine_tuning import ITEM_NAMES


class TargetRun(NamedTuple):
    """A finished run. Each sequence of whitespace in `stdout` is replaced by one space."""

    directory: Path
    stdout: str


def train_target(rows, get_target_value, directory, *options):
    """Train on a sheet whose only label is the column `When`, from `get_target_value(row)`."""
    columns = [name for name in ("image", "animal_id", "split") if rows[0].get(name)]
    sheet_rows = [
        {name: row[name] for name in columns} | {"When": get_target_value(row)} for row in rows
    ]
    sheet_path = write_csv_rows(directory / "labels.csv", sheet_rows)
    with redirect_stdout(io.StringIO()) as stdout:
        # The column and the value match the sheet's case-insensitively.
        run_command(
            "train --target when=After --data", sheet_path, "--out", directory / "run", *options
        )
    return TargetRun(directory / "run", " ".join(stdout.getvalue().split()))


@pytest.fixture(scope="module")
def field_rows(field_dataset):
    """250 training rows of real photos, followed by all the test rows."""
    rows = read_dataset_rows(field_dataset)
    training_rows = [row for row in rows if row["split"] == "train"]
    return training_rows[:250] + [row for row in rows if row["split"] == "test"]


@pytest.fixture(scope="module")
def grade_sum_run(field_rows, tmp_path_factory):
    """A run whose target is whether the sum of the grades is at least 3."""

    def get_target_value(row):
        grade_sum = sum(int(row[name] or 0) for name in ITEM_NAMES)
        return "after" if grade_sum >= 3 else "before"

    return train_target(field_rows, get_target_value, tmp_path_factory.mktemp("grade_sum"))


def test_grade_sum_is_learned(grade_sum_run):
    metric_values = read_metric_values(grade_sum_run.directory)
    assert metric_values["target.auc"] >= 0.8
    assert metric_values["control.auc"] < 0.7
    assert "can be told from the face" in grade_sum_run.stdout


def test_contributions_sum_to_logit(grade_sum_run, field_rows, tmp_path):
    image_path, output_directory = field_rows[-1]["image"], tmp_path / "predictions"
    run_command(
        ["predict", image_path, "--model", grade_sum_run.directory, "--out", output_directory],
        "--report",
    )
    row = read_csv_rows(output_directory / "predictions.csv")[0]

    contributions = [float(cell or 0) for name, cell in row.items() if name.endswith("_share")]
    intercept = ModelDirectory.from_path(grade_sum_run.directory).target_calibration.intercept
    probability = float(row["when_probability"])
    logit = np.log(probability / (1 - probability))
    assert logit == pytest.approx(sum(contributions) + intercept, abs=0.05)


@pytest.mark.usefixtures("synthetic_starter")
def test_random_target_is_withheld(synthetic_dataset, tmp_path):
    rows = [row for row in read_dataset_rows(synthetic_dataset) if row["animal_id"]]
    rng = np.random.default_rng(1)
    values_by_animal = {row["animal_id"]: rng.choice(["before", "after"]) for row in rows}
    run = train_target(rows, lambda row: values_by_animal[row["animal_id"]], tmp_path)

    assert "may be no better than chance" in run.stdout
    (prediction,) = Pipeline.load(run.directory).predict(rows[0]["image"])[0].heads
    assert prediction.probability is None
    assert "when_probability: no better than chance" in prediction.note


@pytest.mark.usefixtures("synthetic_starter")
def test_leave_one_animal_out(small_dataset, tmp_path):
    animal_ids, rows_per_animal = ["a0", "a1", "a2", "a3", "a4"], 8
    source_rows = read_dataset_rows(small_dataset)[: len(animal_ids) * rows_per_animal]
    rows = [
        row | {"animal_id": animal_ids[index // rows_per_animal]}
        for index, row in enumerate(source_rows)
    ]

    def get_target_value(row):
        return "before" if row["ears"] == "0" else "after"

    run = train_target(rows, get_target_value, tmp_path, "--split.folds animals")

    prediction_rows = read_csv_rows(run.directory / "predictions.csv")
    animal_fold_pairs = {(row["animal_id"], row["fold"]) for row in prediction_rows}
    # Animals and folds correspond one to one.
    assert sorted(animal_id for animal_id, _ in animal_fold_pairs) == animal_ids
    assert len({fold for _, fold in animal_fold_pairs}) == len(animal_ids)
    assert not list(run.directory.glob("fold_*"))
    animal_rows = read_csv_rows(run.directory / "tables/by_animal.csv")
    assert [row["animal"] for row in animal_rows] == animal_ids
    assert list(run.directory.glob("plots/*.svg"))


@pytest.mark.parametrize(
    ("target", "expected_message"),
    [
        pytest.param("when", "write COLUMN=VALUE", id="no_value"),
        pytest.param("day=1", "own columns are when", id="unknown_column"),
        pytest.param("when=0", "one other", id="three_classes"),
    ],
)
def test_invalid_target_is_rejected(small_dataset, tmp_path, capsys, target, expected_message):
    rows = [row | {"when": index % 3} for index, row in enumerate(read_dataset_rows(small_dataset))]
    sheet_path = write_csv_rows(tmp_path / "labels.csv", rows)
    run_command(
        ["train", "--data", sheet_path, "--target", target, "--out", tmp_path / "run"],
        expected_status=2,
    )
    assert expected_message in capsys.readouterr().err
