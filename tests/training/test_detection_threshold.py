"""Fitting, loading and applying a model's detection confidence threshold."""

import json
from pathlib import Path

import numpy as np
import pytest

from equinet import Pipeline
from equinet.anatomy.head import Head
from equinet.annotations.records import Record
from equinet.storage.model_directory import ModelDirectory
from equinet.training import detection_threshold
from tests.support import FORMAT_1_DIRECTORY, run_command

BOX = np.array([0.0, 0, 10, 10])


@pytest.mark.parametrize(
    ("head_confidences", "background_confidences", "expected_threshold"),
    [
        pytest.param([0.555] + [0.9] * 9, [], 0.545, id="below_lowest_head_confidence"),
        pytest.param([0.99] * 10, [], 0.7, id="clipped_to_upper_bound"),
        pytest.param([0.9] * 10, [0.495] * 20, 0.5, id="above_false_positives"),
        # Missing 10% of the heads costs as much as false positives on 20% of the backgrounds.
        pytest.param([0.4] + [0.9] * 9, [0.495] * 3 + [0.1] * 17, 0.35, id="15_percent_false"),
        pytest.param([0.4] + [0.9] * 9, [0.495] * 5 + [0.1] * 15, 0.5, id="25_percent_false"),
    ],
)
def test_fit_threshold(head_confidences, background_confidences, expected_threshold, monkeypatch):
    # Each record stands in for its image, and its name is the confidence of its only proposal.
    monkeypatch.setattr(detection_threshold, "load_scene", lambda record: record)
    records = [Record(Path(), str(confidence), "", Head(BOX)) for confidence in head_confidences]
    records += [
        Record(Path(), str(confidence), "", is_background=True)
        for confidence in background_confidences
    ]

    def score_proposals(batch):
        return [np.array([[*BOX, float(record.name)]]) for record in batch]

    threshold = detection_threshold.fit_threshold(records, score_proposals)
    assert threshold == pytest.approx(expected_threshold)


def test_format_1_threshold_comes_from_detector():
    detector_values = json.loads((FORMAT_1_DIRECTORY / "model/detector/stage.json").read_text())
    model = ModelDirectory.from_path(FORMAT_1_DIRECTORY)
    assert model.min_confidence == detector_values["least_confidence"]


def test_prediction_applies_threshold():
    pipeline = Pipeline.load(FORMAT_1_DIRECTORY)
    image_path = FORMAT_1_DIRECTORY / "photos/horse_0_0.jpg"
    (prediction,) = pipeline.predict(image_path)[0].heads
    pipeline.min_confidence = prediction.head.box_conf + 1e-3
    assert not pipeline.predict(image_path)[0].heads


@pytest.mark.parametrize("stage", ["detector", "landmarks"])
def test_threshold_is_refitted_after_training(stage, small_dataset, tmp_path, monkeypatch):
    fitted_threshold = 0.4321
    monkeypatch.setattr(detection_threshold, "fit_threshold", lambda *_: fitted_threshold)
    run_command(
        ["train", "--init", FORMAT_1_DIRECTORY, "--data", small_dataset, "--out", tmp_path / "run"],
        f"--stages {stage} --{stage}.network.epochs 1 --split.folds 0 --split.test 0",
    )
    assert Pipeline.load(tmp_path / "run").min_confidence == fitted_threshold
