"""`equinet train`, from the command line to the files of the run."""

import json

import pytest

from equinet.data.synthetic.dataset import write_synthetic_dataset
from equinet.models.config import VGG16
from equinet.storage.model_directory import ModelDirectory
from tests.support import (
    TINY_CONFIG_ARGS,
    read_csv_rows,
    read_dataset_rows,
    read_metric_values,
    read_metrics,
    run_command,
    write_csv_rows,
)

# Successive rows lack the columns with these prefixes: all landmarks, an item, one landmark, none.
MISSING_COLUMN_PREFIXES = [("p0", "p1", "p2", "p3", "p4", "p5"), ("ears",), ("p02",), ()]


def test_existing_run_is_not_overwritten(trained_run, synthetic_dataset, capsys):
    run_command(
        "train --data", synthetic_dataset, "--out", trained_run, TINY_CONFIG_ARGS, expected_status=2
    )
    assert "never overwritten" in capsys.readouterr().err


@pytest.fixture(scope="module")
def utrecht_dataset(tmp_path_factory):
    """The directory of a synthetic data set in the Utrecht scheme, with missing labels."""
    directory = tmp_path_factory.mktemp("utrecht")
    write_synthetic_dataset(directory, horse_count=20, donkey_count=0, scheme_name="utrecht")
    rows = read_dataset_rows(directory)
    for index, row in enumerate(rows):
        prefixes = MISSING_COLUMN_PREFIXES[index % len(MISSING_COLUMN_PREFIXES)]
        row |= {column: "" for column in row if column.startswith(prefixes)}
    write_csv_rows(directory / "labels.csv", rows)
    return directory


@pytest.fixture(scope="module")
def utrecht_run(utrecht_dataset, tmp_path_factory):
    """The directory of a run on `utrecht_dataset` that logged to W&B offline."""
    run_directory = tmp_path_factory.mktemp("utrecht_run")
    run_command(
        "train --data",
        utrecht_dataset,
        "--out",
        run_directory,
        "--pose.method shared --pain.network.tune true --wandb.project p --wandb.offline true",
        TINY_CONFIG_ARGS,
    )
    return run_directory


def test_landmark_error_counts_only_labelled_rows(utrecht_dataset, utrecht_run, tmp_path):
    run_command(
        "evaluate --given pose --data", utrecht_dataset, "--model", utrecht_run, "--out", tmp_path
    )
    test_images = [
        str((utrecht_run / row["image"]).resolve())
        for row in read_csv_rows(utrecht_run / "splits.csv")
        if row["split"] == "test"
    ]
    labelled_images = {row["image"] for row in read_dataset_rows(utrecht_dataset) if row["p00_x"]}
    expected_count = sum(image in labelled_images for image in test_images)
    assert read_metrics(tmp_path)["figures"]["all"]["landmarks.error"]["n"] == expected_count


def test_manifest_stores_dataset_scheme(utrecht_run):
    manifest = json.loads((utrecht_run / "model/model.json").read_text())
    assert manifest["scheme"]["views"]["frontal"]["derive_mirror"] is False


def test_validation_metrics_are_logged_to_csv(utrecht_run):
    log_path = next((utrecht_run / "logs/landmarks").rglob("metrics.csv"))
    assert "val_error" in log_path.read_text()


@pytest.mark.parametrize(
    "expected_text", [b"test_resnet", b"landmarks/val_error", b"pain/train_loss", b"confusion/pose"]
)
def test_wandb_logs_offline(utrecht_run, expected_text):
    (log_path,) = (utrecht_run / "wandb").glob("offline-run-*/*.wandb")
    assert expected_text in log_path.read_bytes()


def train_on_real_horses(field_dataset, output_directory, options, row_step):
    """Train on every `row_step`-th training row of a horse, and return the run directory."""
    horse_rows = [row for row in read_dataset_rows(field_dataset) if row["species"] == "horse"]
    training_rows = [row for row in horse_rows if row["split"] == "train"][::row_step]
    test_rows = [row for row in horse_rows if row["split"] == "test"][::2]
    sheet_path = write_csv_rows(output_directory / "horses.csv", training_rows + test_rows)
    run_command("train --data", sheet_path, options, "--out", output_directory / "run")
    return output_directory / "run"


def test_fast_config_learns_real_photos(field_dataset, tmp_path):
    options = (
        "--config fast --detector.network.epochs 7 --landmarks.network.epochs 10 "
        "--pain.network.copies 1"
    )
    run_directory = train_on_real_horses(field_dataset, tmp_path, options, row_step=3)
    metrics = read_metric_values(run_directory)
    assert metrics["detection.recall"] > 0.7
    assert metrics["pose.f1"] > 0.5  # The majority-class baseline scores under 0.2.
    assert metrics["landmarks.error"] < 0.11  # The mean shape scores 0.13.
    assert metrics["ungated.ears.kappa"] > 0.25


def test_vgg16_config_learns_pose_and_grades(field_dataset, tmp_path):
    """The detector and the landmarks are the starter's, so nothing is asserted about them."""
    options = (
        "--config vgg16 --stages [pose,pain] --pose.network.copies 2 --pain.network.copies 1 "
        "--pain.network.size 64 --pose.network.batch_size 16"
    )
    run_directory = train_on_real_horses(field_dataset, tmp_path, options, row_step=5)
    model_directory = ModelDirectory.from_path(run_directory)
    for stage in ("pose", "pain"):
        assert model_directory.read_network_arguments(stage)["backbone"] == VGG16
    metrics = read_metric_values(run_directory)
    assert metrics["pose.f1"] > 0.5  # The majority-class baseline scores under 0.2.
    assert metrics["ungated.ears.kappa"] > 0.25
