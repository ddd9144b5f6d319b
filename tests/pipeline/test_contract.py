"""The contract that every method of both families must meet."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from equinet import Pipeline
from equinet.annotations.sheets.reader import read_sheet
from equinet.io.image import HeadCrop, ImagePyramid
from equinet.models.runtime import Runtime
from equinet.stage import Capability
from tests.support import TINY_CONFIG_ARGS, read_metric_values, run_command

HEAD_COUNT = 5
GROUND_TRUTH_BY_STAGE = {"pose": "box", "landmarks": "pose", "pain": "landmarks"}
METRIC_BY_STAGE = {"pose": "pose.f1", "landmarks": "landmarks.error", "pain": "ungated.kappa"}
MODEL_FILE_SUFFIXES = {".json", ".safetensors", ".onnx", ".dat", ".md"}


@dataclass(frozen=True)
class MethodCase:
    """A method to test.

    Attributes:
        metric_threshold: Bounds the stage's metric on synthetic horses, with labelled inputs: from
            above for the landmark error, and otherwise from below.
        training_args: None for a method of `trained_run`.
    """

    stage: str
    metric_threshold: float
    training_args: str | None = None


CASES = {
    "hog_svm": MethodCase("pose", 0.6, "--pose.method hog_svm"),
    "shared": MethodCase("pose", 0.8, "--pose.method shared"),
    "mean_shape": MethodCase("landmarks", 0.11, "--landmarks.method mean_shape"),
    "ert": MethodCase("landmarks", 0.055, "--landmarks.method ert --landmarks.ert.trees 15"),
    "sdm": MethodCase("landmarks", 0.055, "--landmarks.method sdm"),
    "asm": MethodCase("landmarks", 0.055, "--landmarks.method asm"),
    "svr": MethodCase(
        "pain",
        0.4,
        "--pain.method svr --pain.svr.descriptors [hog,lbp,sift] --pain.svr.kernels [linear]",
    ),
    "svr_all_views": MethodCase(
        "pain",
        0.4,
        "--pain.method svr --pain.svr.per_view false --pain.donkify 0.2 "
        "--pain.svr.descriptors [landmark_sift,resized_lbp,deep]",
    ),
    "arfap": MethodCase(
        "pain", 0.3, "--pain.method arfap --scale arfap --pain.arfap.save_pictures true"
    ),
    "deep_pose": MethodCase("pose", 0.6),
    "deep_landmarks": MethodCase("landmarks", 0.055),
    "deep_pain": MethodCase("pain", 0.5),
}


@dataclass(frozen=True)
class TrainedMethod:
    """A case's run, its loaded pipeline, and the records to predict."""

    case: MethodCase
    run_directory: Path
    pipeline: Pipeline
    records: tuple

    @property
    def method(self):
        match self.case.stage:
            case "pose":
                return self.pipeline.pose_classifier
            case "landmarks":
                return self.pipeline.landmarker
            case _:
                return self.pipeline.scorer

    def load_head_crops(self):
        """Return new crops without grades, with what the method `requires` attached."""
        head_crops = [
            HeadCrop(ImagePyramid.from_file(record.image_path), replace(record.head, grades=None))
            for record in self.records
        ]
        if Capability.LANDMARK_PREDICTION in self.method.requires:
            return self.pipeline.landmarker.analyze_heads(head_crops)
        return head_crops


@pytest.fixture(scope="module", params=CASES)
def trained_method(request, synthetic_dataset, small_dataset, trained_run, tmp_path_factory):
    if request.param == "ert":
        pytest.importorskip("dlib")
    case, run_directory = CASES[request.param], trained_run
    if case.training_args:
        run_directory = tmp_path_factory.mktemp(request.param) / "run"
        stage_args = f"--stages [{case.stage}]"
        if case.stage == "landmarks":
            stage_args += " --landmarks.donkify 0"
        run_command(
            "train --species horse --data",
            synthetic_dataset,
            "--init",
            trained_run,
            "--out",
            run_directory,
            stage_args,
            case.training_args,
            TINY_CONFIG_ARGS,
        )
    records = read_sheet(small_dataset)[0].records[:HEAD_COUNT]
    return TrainedMethod(case, run_directory, Pipeline.load(run_directory), records)


@pytest.fixture(scope="module")
def batch_predictions(trained_method):
    return trained_method.method.predict(trained_method.load_head_crops())


def test_metric_meets_threshold(trained_method, small_dataset, tmp_path):
    case, output_directory = trained_method.case, tmp_path / "evaluation"
    run_command(
        "evaluate --species horse --data",
        small_dataset,
        "--model",
        trained_method.run_directory,
        "--given",
        GROUND_TRUTH_BY_STAGE[case.stage],
        "--out",
        output_directory,
    )
    metric_value = read_metric_values(output_directory)[METRIC_BY_STAGE[case.stage]]
    if case.stage == "landmarks":
        assert metric_value < case.metric_threshold
    else:
        assert metric_value > case.metric_threshold


def test_prediction_format(trained_method, batch_predictions):
    match trained_method.case.stage:
        case "pose":
            assert batch_predictions.shape == (HEAD_COUNT, 5)
            np.testing.assert_allclose(batch_predictions.sum(axis=1), 1, atol=1e-5)
        case "landmarks":
            assert batch_predictions.shape == (HEAD_COUNT, 28, 3)
            assert np.isfinite(batch_predictions).all()
        case _:
            item_count = len(trained_method.pipeline.model_directory.scale.items)
            assert batch_predictions.shape == (HEAD_COUNT, item_count)


def test_batch_size_invariance(trained_method, batch_predictions):
    single_predictions = [
        trained_method.method.predict([head_crop]) for head_crop in trained_method.load_head_crops()
    ]
    np.testing.assert_allclose(np.concatenate(single_predictions), batch_predictions, atol=2e-3)


def test_save_load_round_trip(trained_method, batch_predictions, tmp_path):
    method, stage_directory = trained_method.method, tmp_path / "stage"
    method.save(stage_directory)
    loaded_method = type(method).load(stage_directory, method.scheme, method.scale, Runtime())
    predictions = loaded_method.predict(trained_method.load_head_crops())
    np.testing.assert_array_equal(predictions, batch_predictions)


def test_model_has_no_pickle(trained_method):
    model_paths = (trained_method.run_directory / "model").rglob("*.*")
    assert {path.suffix for path in model_paths} <= MODEL_FILE_SUFFIXES


def test_detector_metrics(trained_run):
    metrics = read_metric_values(trained_run)
    assert metrics["detection.recall"] > 0.8
    assert metrics["detection.false_heads"] < 0.6
