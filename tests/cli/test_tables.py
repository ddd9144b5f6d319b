"""`equinet tables`, which reproduces the tables of the two papers."""

from pathlib import Path
from unittest.mock import patch

import pytest

from tests.support import read_csv_rows, read_dataset_rows, run_command

TABLE_NUMBERS = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "1", "2")


@pytest.fixture(scope="module")
def output_directory(small_dataset, trained_run, tmp_path_factory):
    """The output of one run of the command, with a small network in place of VGG16."""
    directory = tmp_path_factory.mktemp("tables")
    with patch("equinet.baseline.svr.stage.VGG16", "test_resnet"):
        run_command(
            "tables --data",
            small_dataset,
            "--init",
            trained_run,
            "--out",
            directory,
            "--landmarks.method asm --split.test 0.3 --pretrained false",
            "--pain.svr.kernels [linear]",
        )
    return directory


def test_every_table_is_written(output_directory):
    markdown = (output_directory / "tables.md").read_text()
    for table_number in TABLE_NUMBERS:
        assert f"Table {table_number}:" in markdown
    assert "moments with a front and a side photo" in markdown


def test_published_values_are_quoted(output_directory):
    markdown = (output_directory / "tables.md").read_text()
    assert "[0.89]" in markdown
    assert "from other data" in markdown


def test_donkey_experiment_tests_only_on_donkeys(output_directory, small_dataset):
    """Section IV-F trains on all horses, and holds out a fifth of the donkeys for testing."""
    rows_by_image = {Path(row["image"]).name: row for row in read_dataset_rows(small_dataset)}
    split_rows = read_csv_rows(output_directory / "donkeys/splits.csv")
    experiment_rows = [rows_by_image[Path(row["image"]).name] | row for row in split_rows]
    non_frontal_rows = [row for row in rows_by_image.values() if row["pose"] != "frontal"]
    assert len(experiment_rows) == len(non_frontal_rows)

    test_rows = [row for row in experiment_rows if row["split"] == "test"]
    assert {row["species"] for row in test_rows} == {"donkey"}
    assert len({row["animal_id"] for row in test_rows}) <= 2
