import numpy as np
import pytest
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st

from equinet.evaluation import metrics

# Pairs of a label and a prediction, with at least two distinct labels.
GRADE_PAIRS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=2).filter(
    lambda pairs: len({label for label, _ in pairs}) > 1
)


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@given(GRADE_PAIRS)
def test_metrics_match_sklearn(pairs):
    labels, predictions = np.array(pairs).T
    # The appended row has no label, so it must not count.
    rows = metrics.build_confusion_rows(np.append(labels, np.nan), np.append(predictions, 1), 3)
    confusion = rows.sum(axis=0)
    assert metrics.compute_accuracy(confusion) == pytest.approx(
        sklearn.metrics.f1_score(labels, predictions, average="micro")
    )
    assert metrics.compute_macro_f1(confusion) == pytest.approx(
        sklearn.metrics.f1_score(labels, predictions, average="macro")
    )
    expected_kappa = sklearn.metrics.cohen_kappa_score(
        labels, predictions, labels=[0, 1, 2], weights="quadratic"
    )
    assert metrics.compute_quadratic_kappa(confusion) == pytest.approx(expected_kappa, abs=1e-9)
    weighted_means = [
        metrics.average_by_support(class_metric(confusion), confusion)
        for class_metric in (
            metrics.compute_class_precisions,
            metrics.compute_class_recalls,
            metrics.compute_class_f1_scores,
        )
    ]
    *expected_means, _ = sklearn.metrics.precision_recall_fscore_support(
        labels, predictions, average="weighted", zero_division=0
    )
    np.testing.assert_allclose(weighted_means, expected_means)


def compute_total_icc(labels, predictions):
    return metrics.compute_total_icc(metrics.build_total_icc_rows(labels, predictions).sum(axis=0))


def test_total_icc_matches_two_way_anova():
    grades = np.array([[9, 2], [6, 1], [8, 4], [7, 1], [10, 5], [6, 2]], float)
    row_means, rater_means = grades.mean(axis=1, keepdims=True), grades.mean(axis=0)
    row_ms, rater_ms = 2 * row_means.var(ddof=1), 6 * rater_means.var(ddof=1)
    residual_ms = ((grades - row_means - rater_means + grades.mean()) ** 2).sum() / 5
    expected = (row_ms - residual_ms) / (row_ms + residual_ms + 2 * (rater_ms - residual_ms) / 6)
    assert compute_total_icc(grades[:, :1], grades[:, 1:]) == pytest.approx(expected)


def test_total_icc_subtracts_item_means():
    # The means are 1 and 1.5, which leaves -1.5, 0.5, 1, 0 against -0.5, 0.5, 1, -1.
    labels = np.array([[0, 1], [1, 2], [2, np.nan], [1, np.nan]])
    predictions = np.array([[1, 1], [1, 2], [2, 2], [0, 2]], float)
    row_ms, rater_ms, residual_ms = 5 / 3, 0, 1 / 3
    expected = (row_ms - residual_ms) / (row_ms + residual_ms + 2 * (rater_ms - residual_ms) / 4)
    assert compute_total_icc(labels, predictions) == pytest.approx(expected)


def test_total_icc_undefined_for_equal_totals():
    grades = np.array([[0, 1, 2], [1, 1, 1], [0, 2, 1]], float)
    assert np.isnan(compute_total_icc(grades, grades))


@pytest.mark.parametrize("predictions", [[0, 0, 0], [0, 1, 0]])
def test_kappa_undefined_for_constant_labels(predictions):
    confusion = metrics.build_confusion_rows(np.zeros(3), np.array(predictions), 3).sum(axis=0)
    assert np.isnan(metrics.compute_quadratic_kappa(confusion))
