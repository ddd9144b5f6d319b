"""Helpers that fine-tune the stored format 1 model, which needs no photos or downloads."""

from equinet import Pipeline
from equinet.storage.model_directory import ModelDirectory
from tests.support import FORMAT_1_DIRECTORY, read_dataset_rows, run_command, write_csv_rows

ITEM_NAMES = ("ears", "orbital", "eyelid", "sclera", "mouth", "nostrils")
FAST_SCORER_OPTIONS = "--stages pain --pain.network.copies 1 --pain.network.epochs 8"
IMAGE_PATH = FORMAT_1_DIRECTORY / "photos/horse_0_0.jpg"


def load_base_model():
    """Return the model that `run_fine_tuning` passes as --init."""
    return ModelDirectory.from_path(FORMAT_1_DIRECTORY)


def read_horse_rows(dataset_directory):
    """Return the rows of a data set whose species is horse."""
    return [row for row in read_dataset_rows(dataset_directory) if row["species"] == "horse"]


def invert_grades(row, item_names):
    """Return `row` with the grades 0 and 2 of `item_names` swapped. Empty cells stay empty."""
    return row | {name: 2 - int(row[name]) for name in item_names if row[name]}


def run_fine_tuning(rows, directory, *options, expected_status=0):
    """Fine-tune the base model on `rows`, without a test split, and return the new model.

    Args:
        rows: Rows of a sheet. Their label source is `observer`.
        directory: Receives the sheet, the config and the run directory.
        options: Further parts of the command line, as in `run_command`.
        expected_status: The exit status of `equinet train`.
    """
    sheet_path = write_csv_rows(directory / "labels.csv", rows)
    # As a flag, `pretrained` would be rejected in runs whose methods do not use it.
    config_path = directory / "offline.yaml"
    config_path.write_text("pretrained: false")
    run_command(
        ["train", "--init", FORMAT_1_DIRECTORY, "--data", sheet_path, "--config", config_path],
        ["--split.test", 0, "--out", directory / "run"],
        *options,
        expected_status=expected_status,
    )
    return ModelDirectory.from_path(directory / "run")


def predict_head(model):
    """Return the `HeadPrediction` of `model` for the head in `IMAGE_PATH`."""
    return Pipeline(model, "cpu").predict(IMAGE_PATH)[0].heads[0]


def read_effects(model):
    """Return the `TrainingEffect` of the last run of `model`, by stage or item name."""
    return {change.name: change.effect for change in model.read_changes()}
