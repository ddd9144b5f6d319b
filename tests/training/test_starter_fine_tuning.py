"""Fine-tuning the starter model on real photos, with small datasets like those of a new user."""

import pytest

from equinet.storage.model_directory import ModelDirectory
from tests.support import (
    read_csv_rows,
    read_dataset_rows,
    read_metrics,
    run_command,
    write_csv_rows,
)

STARTER_ITEMS = ("ears", "orbital", "eyelid", "sclera", "mouth", "nostrils")
SHARED_ITEMS = ("ears", "orbital", "mouth", "nostrils")  # In both the utrecht and the hgs scale.
METADATA_COLUMNS = ("image", "animal_id", "species", "split")


@pytest.fixture(scope="module")
def starter_model():
    return ModelDirectory.from_path("starter")


@pytest.fixture(scope="module")
def hgs_run(field_dataset, tmp_path_factory):
    """The directory of a run on the hgs scale, with photos that the starter was trained on."""
    rows = select_training_rows(field_dataset, "horse", 100, (*SHARED_ITEMS, "eyelid"))
    for row in rows:
        row["eye_tension"] = row.pop("eyelid")
        row["chewing_muscles"] = ""
    return fine_tune_and_evaluate(
        field_dataset, tmp_path_factory.mktemp("hgs"), rows, "--scale hgs"
    )


def select_training_rows(dataset_directory, species, row_count, label_columns=None):
    """Return the first `row_count` training rows of `species`.

    They have `METADATA_COLUMNS` and `label_columns`, or all columns if that is None.
    """
    rows = [
        row
        for row in read_dataset_rows(dataset_directory)
        if row["split"] == "train" and row["species"] == species
    ]
    columns = (*METADATA_COLUMNS, *label_columns) if label_columns else rows[0]
    return [{column: row[column] for column in columns} for row in rows[:row_count]]


def fine_tune_starter(working_directory, rows, *options):
    """Run `train --init starter` on `rows`, and return the run's directory."""
    sheet_path = write_csv_rows(working_directory / "labels.csv", rows)
    run_directory = working_directory / "run"
    run_command("train --init starter --data", sheet_path, "--out", run_directory, *options)
    return run_directory


def fine_tune_and_evaluate(dataset_directory, working_directory, training_rows, *options):
    """Like `fine_tune_starter`, with the dataset's test rows of the same species added."""
    species = {row["species"] for row in training_rows}
    test_rows = [
        {column: row.get(column, "") for column in training_rows[0]}
        for row in read_dataset_rows(dataset_directory)
        if row["split"] == "test" and row["species"] in species
    ]
    return fine_tune_starter(working_directory, [*training_rows, *test_rows], *options)


def read_metric_changes(run_directory):
    """Return the fine-tuned model's test metrics minus the starter's, by metric name."""
    paired_estimates = read_metrics(run_directory)["before_and_after"]
    return {name: estimates["change"]["value"] for name, estimates in paired_estimates.items()}


def get_withheld_reasons(model):
    return {name: item.withheld_reason for name, item in model.item_calibrations.items()}


def test_new_scale_keeps_accuracy_and_coverage(hgs_run):
    metric_changes = read_metric_changes(hgs_run)
    for item in SHARED_ITEMS:
        assert metric_changes[f"ungated.{item}.kappa"] > -0.02
    assert metric_changes["grades.coverage"] > -0.05


@pytest.mark.parametrize("item", SHARED_ITEMS)
def test_new_scale_keeps_calibration_of_shared_item(hgs_run, starter_model, item):
    calibration = ModelDirectory.from_path(hgs_run).item_calibrations[item]
    starter_calibration = starter_model.item_calibrations[item]
    assert not calibration.withheld_reason
    # The starter was trained on these photos, so they are no evidence for another calibration.
    assert calibration.thresholds == starter_calibration.thresholds
    assert calibration.min_head_size == starter_calibration.min_head_size


def test_regraded_training_photos_raise_threshold(field_dataset, starter_model, tmp_path):
    lowered_grades = {"": "", "0": "0", "1": "0", "2": "1"}
    rows = [
        row | {"ears": lowered_grades[row["ears"]]}
        for row in select_training_rows(field_dataset, "horse", 100, ["ears"])
    ]
    model = ModelDirectory.from_path(fine_tune_starter(tmp_path, rows, "--split.test 0"))
    starter_threshold = starter_model.item_calibrations["ears"].thresholds[0]
    assert model.item_calibrations["ears"].thresholds[0] > starter_threshold + 0.1


def test_ten_donkey_rows_cause_no_regression(field_dataset, tmp_path, capsys):
    rows = select_training_rows(field_dataset, "donkey", 10)
    metric_changes = read_metric_changes(fine_tune_and_evaluate(field_dataset, tmp_path, rows))
    assert metric_changes["landmarks.error"] < 0.002
    assert metric_changes["ungated.kappa"] > -0.03
    assert metric_changes["grades.coverage"] > -0.05
    first_output_line = capsys.readouterr().out.lstrip().splitlines()[0]
    assert "too few animals" in first_output_line


def test_seen_animals_keep_starter_items_and_backbone(field_dataset, starter_model, tmp_path):
    rows = select_training_rows(field_dataset, "donkey", 60, STARTER_ITEMS)
    run_directory = fine_tune_and_evaluate(field_dataset, tmp_path, rows)
    model = ModelDirectory.from_path(run_directory)
    assert get_withheld_reasons(model) == get_withheld_reasons(starter_model)
    assert read_metric_changes(run_directory)["ungated.kappa"] > -0.02
    log_text = (run_directory / "logs/train.log").read_text()
    assert "kept from --init: backbone, head, readable; starts fresh: nothing" in log_text
    assert model.read_history()[:-1] == starter_model.read_history()
    prediction_columns = set(read_csv_rows(run_directory / "predictions.csv")[0])
    assert {"ears_score", "ears_reference", "mean_score"} <= prediction_columns


def test_unchanged_starter_items_stay_model_labelled(field_dataset, tmp_path):
    rows = [
        row | {"label_source": "observer"}
        for row in select_training_rows(field_dataset, "horse", 100, STARTER_ITEMS)
    ]
    model = ModelDirectory.from_path(fine_tune_starter(tmp_path, rows, "--split.test 0"))
    assert model.label_sources == dict.fromkeys(STARTER_ITEMS, "model")
    assert "people gave" not in (model.path / "card.md").read_text()
