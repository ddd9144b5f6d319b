"""Model-made labels carry the provenance of the model that made them."""

import shutil

import pytest

from equinet.annotations.records import Stage
from equinet.data.validation import load_dataset
from equinet.storage.model_directory import STARTER_DIRECTORY, ModelDirectory
from equinet.training.label_provenance import compute_label_provenance, load_labeller_provenance
from tests.support import (
    FORMAT_1_DIRECTORY,
    read_csv_rows,
    read_dataset_rows,
    read_metrics,
    run_command,
    write_csv_rows,
)


@pytest.fixture
def model_path(tmp_path):
    """A copy of the format 1 model."""
    return shutil.copytree(FORMAT_1_DIRECTORY / "model", tmp_path / "model")


@pytest.fixture
def predictions_path(model_path, tmp_path):
    """The predictions.csv that the model in `model_path` wrote."""
    image_directory, output_directory = FORMAT_1_DIRECTORY / "photos", tmp_path / "predictions"
    run_command("predict", image_directory, "--model", model_path, "--out", output_directory)
    return output_directory / "predictions.csv"


def read_label_provenance(sheet_path, stage=Stage.LANDMARKS):
    """Return the provenance of the `stage` labels in a sheet, in a run without --labelled_by."""
    records = load_dataset([sheet_path], one_photo_per_animal=True).records
    return compute_label_provenance(records, stage, load_labeller_provenance([]))


def test_predictions_inherit_model_provenance(predictions_path):
    provenance = read_label_provenance(predictions_path)
    assert provenance == ModelDirectory.from_path(FORMAT_1_DIRECTORY).read_combined_provenance()
    assert provenance.fingerprints


def test_copied_predictions_have_unknown_origin(predictions_path):
    copy_path = shutil.copy(predictions_path, predictions_path.with_name("copy.csv"))
    assert read_label_provenance(copy_path).has_unknown_origin


def test_predictions_of_replaced_model_have_unknown_origin(predictions_path, model_path):
    shutil.rmtree(model_path)
    shutil.copytree(STARTER_DIRECTORY, model_path)
    assert read_label_provenance(predictions_path).has_unknown_origin


def test_confirmed_grades_leave_landmarks_model_made(predictions_path):
    rows = [row | {"label_source": "observer"} for row in read_csv_rows(predictions_path)]
    sheet_path = write_csv_rows(predictions_path.with_name("confirmed.csv"), rows)
    assert read_label_provenance(sheet_path, Stage.LANDMARKS).has_unknown_origin
    assert not read_label_provenance(sheet_path, Stage.PAIN).has_unknown_origin


@pytest.mark.parametrize(
    ("labeller_option", "expected_prefix"),
    [
        ("", "Not shown to be transfer"),
        ("--labelled_by starter", "Not transfer"),
        ("--labelled_by general", "Transfer"),
    ],
)
def test_transfer_note_depends_on_labeller(
    small_dataset, tmp_path, labeller_option, expected_prefix
):
    rows = [row | {"label_source": "model"} for row in read_dataset_rows(small_dataset)]
    sheet_path = write_csv_rows(tmp_path / "labels.csv", rows)
    run_directory, evaluation_directory = tmp_path / "run", tmp_path / "evaluation"
    run_command(
        ["train", "--init", FORMAT_1_DIRECTORY, "--data", sheet_path, "--out", run_directory],
        "--species horse --stages landmarks --landmarks.method mean_shape --split.test 0",
        labeller_option,
    )
    run_command(
        ["evaluate", "--model", run_directory, "--data", sheet_path, "--out", evaluation_directory],
        "--species donkey --given pose",
    )

    notes = read_metrics(evaluation_directory)["notes"]
    (transfer_note,) = (note for note in notes if "transfer" in note.lower())
    assert transfer_note.startswith(expected_prefix)
