"""The custom torchmetrics, over several batches and with missing labels."""

import pytest
import torch
from sklearn.metrics import cohen_kappa_score
from torch import nan, tensor

from equinet.models.metrics import (
    BoxRecall,
    MeanItemKappa,
    MeanPointDistance,
    MeanSquaredGradeError,
)

BOX = [0.0, 0.0, 0.4, 0.4]
DISJOINT_BOX = [0.5, 0.5, 0.9, 0.9]
MISSING_BOX = [nan] * 4


def test_box_recall():
    metric = BoxRecall()
    metric.update(tensor([BOX, BOX, BOX]), tensor([BOX, DISJOINT_BOX, MISSING_BOX]))
    metric.update(tensor([BOX]), tensor([BOX]))
    assert metric.compute() == pytest.approx(2 / 3)


def test_box_recall_without_labels():
    assert BoxRecall()(tensor([BOX]), tensor([MISSING_BOX])) == 0


def test_mean_point_distance():
    metric = MeanPointDistance()
    metric.update(torch.zeros(1, 2, 2), tensor([[[3.0, 4.0], [nan, nan]]]))
    metric.update(torch.zeros(1, 2, 2), tensor([[[0.0, 1.0], [0.0, 0.0]]]))
    assert metric.compute() == 2


def test_mean_squared_grade_error():
    metric = MeanSquaredGradeError()
    metric.update(tensor([[0.0, 1.0]]), tensor([[2.0, nan]]))
    metric.update(tensor([[1.0, 1.0]]), tensor([[0.0, 2.0]]))
    assert metric.compute() == 2


def test_mean_item_kappa_skips_unlabelled_item():
    predictions = tensor([0.2, 0.9, 1.8, 1.4, 0.1, 2.0])[:, None].expand(-1, 2)
    targets = tensor([[0, nan], [1, nan], [2, nan], [2, nan], [1, nan], [nan, nan]])
    metric = MeanItemKappa(max_grade=2)
    metric.update(predictions[:2], targets[:2])
    metric.update(predictions[2:], targets[2:])
    expected = cohen_kappa_score([0, 1, 2, 1, 0], [0, 1, 2, 2, 1], weights="quadratic")
    assert metric.compute() == pytest.approx(expected)
