"""Helpers that run commands, and that read and write their files."""

import csv
import json
from pathlib import Path
from unittest.mock import patch

import openpyxl

from equinet.cli.main import main
from equinet.storage.model_directory import ModelDirectory

TINY_CONFIG_PATH = Path(__file__).with_name("tiny.yaml")
SMALL_CONFIG_ARGS = ["--config", Path(__file__).with_name("small.yaml")]
TINY_CONFIG_ARGS = ["--config", TINY_CONFIG_PATH]
# A model of synthetic heads and its predictions, written by release 0.1.0. Never regenerate them:
# every later release must reproduce the predictions from that model.
FORMAT_1_DIRECTORY = Path(__file__).with_name("format_1")
# The same for release 0.3.0, with a target. Its predictions are of the horses in format_1/photos.
FORMAT_2_DIRECTORY = Path(__file__).with_name("format_2")


def run_command(*parts, expected_status=0):
    """Run an `equinet` command in this process, and assert its exit status.

    Args:
        parts: The command line. A string is split at whitespace, a list gives one argument for
            each item, and anything else, such as a path, is one argument.
        expected_status: The exit status. With the tiny config, 0 is as in `run_tiny_training`.
    """
    args = []
    for part in parts:
        if isinstance(part, str):
            args += part.split()
        elif isinstance(part, list):
            args += [str(item) for item in part]
        else:
            args.append(str(part))

    uses_tiny_config = any(str(TINY_CONFIG_PATH) in argument for argument in args)
    if expected_status == 0 and uses_tiny_config:
        run_tiny_training(args)
    else:
        assert main(args) == expected_status


def run_tiny_training(args):
    """Run a training that is so short that chance decides whether any item is graded.

    The training must finish, and may exit with status 2 only if its model withholds every item.
    """
    from equinet.training.run import run_training  # It imports torch, which most tests do not need.

    results = []

    def record_result(*arguments):
        results.append(run_training(*arguments))
        return results[-1]

    with patch("equinet.training.run.run_training", record_result):
        exit_status = main(args)
    assert results, f"the training stopped with status {exit_status}"
    result = results[0]
    assert exit_status == (2 if result.withholds_all_items else 0)
    if result.withholds_all_items:
        calibrations = ModelDirectory.from_path(result.output_directory).item_calibrations
        assert all(calibration.withheld_reason for calibration in calibrations.values())


def read_metrics(output_directory):
    """Return the content of metrics.json."""
    return json.loads((output_directory / "metrics.json").read_text())


def read_metric_values(output_directory, subset="all"):
    """Return the point estimates of one subset in metrics.json, by metric name."""
    estimates = read_metrics(output_directory)["figures"][subset]
    return {name: estimate["value"] for name, estimate in estimates.items()}


def read_csv_rows(path):
    """Return the rows of a CSV file as dictionaries of strings."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_csv_rows(path, rows):
    """Write dictionaries as a CSV file with the columns of the first, and return `path`."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_workbook(path, rows):
    """Write lists of cell values as an Excel workbook with one sheet."""
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(path)


def read_dataset_rows(dataset_directory):
    """Return the rows of labels.csv, with image paths that are valid in a sheet anywhere."""
    rows = read_csv_rows(dataset_directory / "labels.csv")
    return [row | {"image": str(dataset_directory / row["image"])} for row in rows]
