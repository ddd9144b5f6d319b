"""`pytest -m gpu` checks an installation on a machine with a CUDA GPU."""

import numpy as np
import pytest
import torch

from equinet import Pipeline
from tests.support import FORMAT_1_DIRECTORY, SMALL_CONFIG_ARGS, read_metric_values, run_command

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA GPU"),
]
DEVICE = "cuda"


def predict_photos(device):
    return Pipeline.load(FORMAT_1_DIRECTORY, device).predict(FORMAT_1_DIRECTORY / "photos")


def test_gpu_predictions_match_cpu():
    cpu_predictions, gpu_predictions = predict_photos("cpu"), predict_photos(DEVICE)
    assert [len(p.heads) for p in gpu_predictions] == [len(p.heads) for p in cpu_predictions]
    # The first photo shows no head.
    for gpu_prediction, cpu_prediction in zip(
        gpu_predictions[1:], cpu_predictions[1:], strict=True
    ):
        actual, expected = gpu_prediction.heads[0].head, cpu_prediction.heads[0].head
        assert actual.pose is expected.pose
        np.testing.assert_allclose(actual.landmarks, expected.landmarks, atol=1)
        np.testing.assert_allclose(actual.scores, expected.scores, atol=0.05)


@pytest.mark.parametrize(
    "options", ["--precision 32-true", "--precision 16-mixed --pain.network.tune true"]
)
def test_gpu_trained_model_predicts_on_cpu(synthetic_dataset, tmp_path, options):
    path_args = ["--data", synthetic_dataset, "--out", tmp_path]
    run_command(f"train --species horse --device {DEVICE}", path_args, SMALL_CONFIG_ARGS, options)
    metrics = read_metric_values(tmp_path)
    assert metrics["detection.recall"] > 0.8
    assert metrics["landmarks.error"] < 0.1
    assert metrics["ungated.kappa"] > 0.2

    predictions = Pipeline.load(tmp_path, "cpu").predict(synthetic_dataset / "images/horse_0_0.jpg")
    assert predictions[0].heads
