"""Comparing a fitted detector, pose classifier or landmarker with the one of --init."""

from unittest.mock import patch

import numpy as np
import pytest

from equinet.annotations.records import Stage
from equinet.data.image_cache import load_head_crop
from equinet.data.validation import load_dataset
from equinet.models.shape_pose.stage import NETWORK_WEIGHT_KEY, ShapePoseClassifier
from equinet.pipeline.model import InferenceModel
from equinet.storage.history import TrainingEffect
from tests.support import FORMAT_1_DIRECTORY, run_command
from tests.training.fine_tuning import (
    load_base_model,
    predict_head,
    read_effects,
    read_horse_rows,
    run_fine_tuning,
)


@pytest.mark.parametrize(
    ("stage", "network_options"),
    [
        ("landmarks", "--landmarks.network.lr 3 --landmarks.network.backbone_lr 3"),
        ("detector", "--detector.network.backbone test_efficientnet --detector.network.lr 1e-9"),
        ("pose", "--pose.method deep --pose.network.backbone test_resnet --pose.network.lr 1e-9"),
    ],
    ids=["landmarks", "detector", "pose"],
)
def test_worse_stage_is_rejected(synthetic_dataset, tmp_path, stage, network_options):
    options = f"--stages {stage} --{stage}.network.epochs 1 --split.val 0.3"
    model = run_fine_tuning(read_horse_rows(synthetic_dataset), tmp_path, options, network_options)

    assert read_effects(model)[stage] == TrainingEffect.RETAINED_NEW_WORSE
    actual_head, expected_head = predict_head(model).head, predict_head(load_base_model()).head
    assert actual_head.pose_conf == expected_head.pose_conf
    np.testing.assert_array_equal(actual_head.landmarks, expected_head.landmarks)


def test_worse_classical_method_is_used_and_reported(synthetic_dataset, tmp_path):
    model = run_fine_tuning(
        read_horse_rows(synthetic_dataset),
        tmp_path,
        "--stages landmarks,pose --split.val 0.3",
        "--landmarks.method mean_shape --pose.method hog_svm",
    )
    assert model.read_stage_kind(Stage.LANDMARKS) == "mean_shape"
    assert read_effects(model)["landmarks"] == TrainingEffect.REPLACED_BY_WORSE


def test_old_pose_classifier_is_compared_on_new_landmarks(small_dataset, tmp_path, monkeypatch):
    pose_predictors = []

    def record_predictor(stage, predict, records):
        if stage is Stage.POSE:
            pose_predictors.append(predict)
        return np.zeros(len(records))

    monkeypatch.setattr("equinet.training.stage_fitter.compute_validation_scores", record_predictor)
    run_command(
        ["train", "--init", FORMAT_1_DIRECTORY, "--data", small_dataset, "--out", tmp_path / "run"],
        "--stages landmarks,pose --split.folds 0 --landmarks.network.epochs 1",
    )

    head_crops = [load_head_crop(load_dataset([small_dataset]).records[0])]
    with patch.object(ShapePoseClassifier, "predict", autospec=True) as mock_predict:
        for predict in pose_predictors:
            predict(head_crops)
    (old_classifier, (old_input,)), (_, (new_input,)) = (
        call.args for call in mock_predict.call_args_list
    )
    (base_input,) = InferenceModel(load_base_model(), "cpu").analyze_heads(head_crops)
    old_points = old_input.landmark_prediction.points
    np.testing.assert_array_equal(old_points, new_input.landmark_prediction.points)
    assert not np.array_equal(old_points, base_input.landmark_prediction.points)
    # The old classifier was never validated with the pose output of the new landmark network.
    assert old_classifier.values[NETWORK_WEIGHT_KEY] == 0
