"""An animal keeps its split across seeds, added data and --init."""

import shutil

import pytest

from equinet import EquineDataModule
from tests.support import (
    FORMAT_1_DIRECTORY,
    read_csv_rows,
    read_dataset_rows,
    run_command,
    write_csv_rows,
)


def train_mean_shape(init_path, data_path, run_directory, options):
    """Run a training that fits no network."""
    run_command(
        ["train", "--init", init_path, "--data", data_path, "--out", run_directory],
        "--stages landmarks --landmarks.method mean_shape",
        options,
    )


def read_splits(run_directory):
    """Return the splits in a run's splits.csv, by `animal_id`."""
    return {row["animal_id"]: row["split"] for row in read_csv_rows(run_directory / "splits.csv")}


def load_test_animal_ids(data_path, **options):
    """Return the animals in the test split of an `EquineDataModule` with `options`."""
    datamodule = EquineDataModule(data_path, stage="detector", **options)
    datamodule.setup()
    return {record.animal_id for record in datamodule.labels.records if record.split == "test"}


def parse_animal_index(animal_id):
    """Return the numeric suffix of a synthetic `animal_id`."""
    return int(animal_id.rpartition("_")[2])


@pytest.fixture(scope="module")
def first_run(small_dataset, tmp_path_factory):
    """The directory of a run on two thirds of the animals, with a non-default split seed."""
    directory = tmp_path_factory.mktemp("first_run")
    rows = [
        row
        for row in read_dataset_rows(small_dataset)
        if parse_animal_index(row["animal_id"]) % 3 != 0
    ]
    sheet_path = write_csv_rows(directory / "labels.csv", rows)
    options = "--split.folds 0 --split.seed 5"
    train_mean_shape(FORMAT_1_DIRECTORY, sheet_path, directory / "run", options)
    return directory / "run"


def test_only_split_seed_changes_test_animals(small_dataset):
    default_ids = load_test_animal_ids(small_dataset)
    assert load_test_animal_ids(small_dataset, seed=1) == default_ids
    assert load_test_animal_ids(small_dataset, split_seed=1) != default_ids


def test_init_preserves_splits(first_run, small_dataset, tmp_path):
    train_mean_shape(first_run, small_dataset, tmp_path / "run", "--seed 1")
    first_splits, second_splits = read_splits(first_run), read_splits(tmp_path / "run")
    assert set(first_splits.values()) == {"train", "val", "test"}
    assert first_splits.items() < second_splits.items()


def test_copied_model_is_not_tested_on_fitted_animals(first_run, small_dataset, tmp_path):
    # The copy has no splits.csv beside it, so only its provenance identifies the animals.
    model_path = shutil.copytree(first_run / "model", tmp_path / "model")
    fitted_ids = {
        animal_id for animal_id, split in read_splits(first_run).items() if split != "test"
    }
    assert fitted_ids & load_test_animal_ids(small_dataset)
    assert not fitted_ids & load_test_animal_ids(small_dataset, model=model_path)
