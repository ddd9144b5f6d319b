"""`equinet distill` trains on the teacher's pseudo-labels, and never evaluates on them."""

import numpy as np
import pytest

from equinet.annotations.records import Split, Stage
from equinet.data.validation import load_dataset
from equinet.io.image import ImagePyramid
from equinet.storage.model_directory import ModelDirectory
from tests.clips import write_clip
from tests.support import (
    FORMAT_1_DIRECTORY,
    TINY_CONFIG_ARGS,
    read_csv_rows,
    read_dataset_rows,
    read_metrics,
    run_command,
    write_csv_rows,
)

TRAIN_COUNT, VALIDATION_COUNT, TEST_COUNT = 12, 4, 4


@pytest.fixture(scope="module")
def labelled_sheet(small_dataset, tmp_path_factory):
    """The first rows of `small_dataset`, with a `split` column."""
    splits = ["train"] * TRAIN_COUNT + ["val"] * VALIDATION_COUNT + ["test"] * TEST_COUNT
    rows = [
        row | {"split": split}
        for row, split in zip(read_dataset_rows(small_dataset), splits, strict=False)
    ]
    return write_csv_rows(tmp_path_factory.mktemp("labelled") / "a.csv", rows)


@pytest.fixture(scope="module")
def distilled_run(small_dataset, labelled_sheet, tmp_path_factory):
    """A run whose teacher labelled all the images of `small_dataset`, and a short clip."""
    directory = tmp_path_factory.mktemp("distillation")
    frame = ImagePyramid.from_file(FORMAT_1_DIRECTORY / "photos/horse_0_0.jpg").pixels
    write_clip(directory / "clip.mp4", [frame] * 3)
    run_command(
        "distill --stages [pain] --pain.from_init false",
        ["--teacher", FORMAT_1_DIRECTORY, "--init", FORMAT_1_DIRECTORY],
        ["--unlabelled", small_dataset / "images", "--unlabelled", directory / "clip.mp4"],
        ["--data", labelled_sheet, "--out", directory / "run"],
        TINY_CONFIG_ARGS,
    )
    return directory / "run"


@pytest.fixture(scope="module")
def pseudo_labels(distilled_run):
    return load_dataset([distilled_run / "unlabelled"], one_photo_per_animal=True).records


@pytest.fixture(scope="module")
def ground_truth(small_dataset):
    """The true head of each image, by file name."""
    return {record.image_path.name: record.head for record in load_dataset([small_dataset]).records}


@pytest.fixture(scope="module")
def scorer_provenance(distilled_run):
    return ModelDirectory.from_path(distilled_run).read_provenance(Stage.PAIN)


def test_photos_and_clip_are_labelled(pseudo_labels, ground_truth):
    photo_count = sum(record.image_path.name in ground_truth for record in pseudo_labels)
    assert photo_count > 20
    assert len(pseudo_labels) == photo_count + 1  # One frame is sampled from the clip.


def test_pseudo_label_pose_accuracy(pseudo_labels, ground_truth):
    correct_mask = [
        record.head.pose is ground_truth[record.image_path.name].pose
        for record in pseudo_labels
        if record.image_path.name in ground_truth
    ]
    assert np.mean(correct_mask) > 0.8


def test_scorer_trains_on_pseudo_labels(scorer_provenance, pseudo_labels):
    graded_records = [record for record in pseudo_labels if record.has_labels_for(Stage.PAIN)]
    assert scorer_provenance.compute_seen_mask(graded_records).sum() > 20


def test_scorer_never_sees_test_images(scorer_provenance, labelled_sheet):
    records = load_dataset([labelled_sheet]).records
    test_records = [record for record in records if record.split is Split.TEST]
    assert len(test_records) == TEST_COUNT
    assert not scorer_provenance.compute_seen_mask(test_records).any()


def test_provenance_includes_teacher(scorer_provenance):
    teacher_provenance = ModelDirectory.from_path(FORMAT_1_DIRECTORY).read_provenance(Stage.PAIN)
    assert scorer_provenance.fingerprints >= teacher_provenance.fingerprints


def test_calibration_excludes_pseudo_labels(distilled_run):
    """The grade thresholds are fitted to these counts."""
    calibration = ModelDirectory.from_path(distilled_run).item_calibrations["ears"]
    graded_count = sum(calibration.grade_counts)
    assert calibration.held_out_count <= graded_count <= TRAIN_COUNT + VALIDATION_COUNT


def test_evaluation_excludes_pseudo_labels(distilled_run):
    assert read_metrics(distilled_run)["rows"] == TEST_COUNT
    assert len(read_csv_rows(distilled_run / "predictions.csv")) == TEST_COUNT
