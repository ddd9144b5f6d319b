"""Training from --init with another scheme, method, species or scale."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import equinet
from equinet import Pipeline
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import Stage
from tests.support import (
    FORMAT_1_DIRECTORY,
    SMALL_CONFIG_ARGS,
    TINY_CONFIG_ARGS,
    read_dataset_rows,
    read_metrics,
    run_command,
    write_csv_rows,
)

FACE28_SCHEME_PATH = Path(equinet.__file__).parent / "anatomy/schemes/face28.yaml"
LEFT_PROFILE_IMAGE_PATH = FORMAT_1_DIRECTORY / "photos/horse_0_0.jpg"


def write_scheme(dataset_directory, scheme_yaml):
    """Make `scheme_yaml` the scheme of the sheets in `dataset_directory`."""
    (dataset_directory / "custom.yaml").write_text(scheme_yaml)
    (dataset_directory / "dataset.yaml").write_text("scheme: custom.yaml")


def fine_tune_format_1_model(rows, tmp_path, *options):
    """Train on `rows` from the stored format 1 model, and return the resulting Pipeline."""
    sheet_path = write_csv_rows(tmp_path / "sheet.csv", rows)
    run_directory = tmp_path / "run"
    run_command(
        "train --init", FORMAT_1_DIRECTORY, "--data", sheet_path, "--out", run_directory, *options
    )
    return Pipeline.load(run_directory)


def clear_landmarks(row):
    return {column: "" if column.endswith(("_x", "_y")) else cell for column, cell in row.items()}


@pytest.mark.parametrize(
    ("changed_setting", "expected_pose_kind"),
    [("scheme", "shared_pose"), ("method", "deep_pose"), (None, "shared_pose")],
)
def test_pose_adapts_to_retrained_landmarks(
    small_dataset, tmp_path, changed_setting, expected_pose_kind
):
    rows = read_dataset_rows(small_dataset)
    if changed_setting == "method":
        options = "--landmarks.method mean_shape"  # A classical method needs labelled poses.
    else:
        options = "--landmarks.network.epochs 1"
        rows = [row | {"pose": ""} for row in rows]
    if changed_setting == "scheme":
        write_scheme(tmp_path, FACE28_SCHEME_PATH.read_text().replace("chin", "beard"))
        rows = [
            {column.replace("chin", "beard"): cell for column, cell in row.items()} for row in rows
        ]

    pipeline = fine_tune_format_1_model(
        rows, tmp_path, "--stages [landmarks] --split.folds 0", options
    )

    assert pipeline.pose_classifier.kind == expected_pose_kind
    assert not pipeline.pose_classifier.values.get("network_weight")
    assert not (tmp_path / "run/model/pose/landmarks").exists()
    assert pipeline.model_directory.has_stage(Stage.PAIN) == (changed_setting != "scheme")
    assert pipeline.predict(LEFT_PROFILE_IMAGE_PATH)[0].heads[0].pose == "profile_left"


@pytest.mark.parametrize("method", ["deep", "mean_shape"])
def test_frontal_only_scheme_withholds_profile_grades(small_dataset, tmp_path, method):
    definition = Scheme.load("face28").definition
    frontal_definition = definition | {"views": {"frontal": definition["views"]["frontal"]}}
    write_scheme(tmp_path, yaml.safe_dump(frontal_definition))
    rows = [
        row if row["pose"] == "frontal" else clear_landmarks(row)
        for row in read_dataset_rows(small_dataset)
    ]
    rows = [row | {"mouth": ""} for row in rows]  # The frontal view has no mouth region.

    options = f"--stages [landmarks,pain] --landmarks.method {method} --split.test 0 --split.val 0"
    pipeline = fine_tune_format_1_model(rows, tmp_path, TINY_CONFIG_ARGS, options)

    (head,) = pipeline.predict(LEFT_PROFILE_IMAGE_PATH)[0].heads
    assert (head.pose, head.landmarks) == ("profile_left", {})
    assert head.reasons["ears"] == "not shown in the profile view"


def test_fine_tuning_on_donkeys_reports_before_and_after(
    trained_run, synthetic_dataset, tmp_path, capsys
):
    run_command(
        "train --init",
        trained_run,
        "--data",
        synthetic_dataset,
        "--species donkey --split.folds 0 --split.test 0.3 --out",
        tmp_path,
        "--stages [landmarks] --landmarks.network.epochs 11",
        SMALL_CONFIG_ARGS,
    )
    comparison = read_metrics(tmp_path)["before_and_after"]["landmarks.error"]
    error_before, error_after = comparison["before"]["value"], comparison["after"]["value"]
    assert comparison["before"]["n"] == comparison["after"]["n"] > 0
    assert error_after < error_before
    assert np.isclose(comparison["change"]["value"], error_after - error_before)
    assert "Before and after" in (tmp_path / "report.html").read_text()
    assert "starts fresh: nothing" in capsys.readouterr().err


def test_shared_items_transfer_to_another_scale(trained_run, small_dataset, tmp_path):
    options = "--stages [pain] --scale arfap --split.folds 0 --pain.network.copies 1"
    run_command("train --init", trained_run, "--data", small_dataset, "--out", tmp_path, options)
    training_log = (tmp_path / "logs/train.log").read_text()
    assert "kept from --init: backbone, head, readable; starts fresh: nothing" in training_log
    comparisons = read_metrics(tmp_path)["before_and_after"]
    assert "ungated.ears.kappa" in comparisons
    assert "ungated.kappa" in comparisons
