"""Calibrating the items of a scorer that was trained without --init."""

import pytest

from tests.support import read_dataset_rows, run_command, write_csv_rows
from tests.training.fine_tuning import ITEM_NAMES


@pytest.mark.usefixtures("synthetic_starter")
def test_training_fails_if_all_items_are_withheld(small_dataset, tmp_path, capsys):
    constant_grades = dict.fromkeys(ITEM_NAMES, "0")
    rows = [row | constant_grades for row in read_dataset_rows(small_dataset)]
    sheet_path = write_csv_rows(tmp_path / "labels.csv", rows)
    run_command(
        ["train", "--data", sheet_path, "--out", tmp_path / "run"],
        "--split.folds 0 --config fast --stages [pain]",
        "--pain.network.epochs 1 --pain.network.copies 1",
        expected_status=2,
    )
    assert "grades nothing" in capsys.readouterr().err
