"""Target metrics of the face classifier, and of the control that sees only the background."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.stats import rankdata

from equinet.evaluation import metrics
from equinet.evaluation.bootstrap import Statistic
from equinet.evaluation.outcomes import RecordOutcome
from equinet.evaluation.significance import Significance, compute_covariance_significance
from equinet.geometry.arrays import FloatArray

_MAX_RANK_BIN_COUNT = 512  # More scores than this share bins, which changes an AUC by under 0.001.
_CLASSIFIER_NAMES = ("target", "control")  # In the order of `RecordOutcome.target_scores`.


def build_target_statistics(outcomes: Sequence[RecordOutcome]) -> dict[str, Statistic]:
    """Return the AUC, sensitivity and specificity of the face classifier and of the control.

    They are computed per image and, as `*.per_animal.*`, on the mean score of each animal and
    target value. The result is empty if no outcome has `target_scores`.
    """
    labels = np.full(len(outcomes), np.nan)
    image_scores, animal_scores = np.full((2, len(_CLASSIFIER_NAMES), len(outcomes)), np.nan)
    rows_by_animal_and_target = defaultdict(list)
    for row_index, outcome in enumerate(outcomes):
        if outcome.target_scores:
            record = outcome.record
            labels[row_index] = record.target
            image_scores[:, row_index] = outcome.target_scores
            animal = record.animal_id or record.group
            rows_by_animal_and_target[animal, record.target].append(row_index)
    if not rows_by_animal_and_target:
        return {}
    for row_indices in rows_by_animal_and_target.values():
        # The first row holds the mean. The others stay NaN, so they do not count.
        animal_scores[:, row_indices[0]] = image_scores[:, row_indices].mean(axis=1)
    statistics: dict[str, Statistic] = {}
    for suffix, scores_per_classifier in (("", image_scores), (".per_animal", animal_scores)):
        for classifier, scores in zip(_CLASSIFIER_NAMES, scores_per_classifier, strict=True):
            statistics |= _build_binary_statistics(f"{classifier}{suffix}", labels, scores)
    return statistics


def _build_binary_statistics(
    prefix: str, labels: FloatArray, scores: FloatArray
) -> dict[str, Statistic]:
    predictions = np.where(np.isnan(scores), np.nan, scores > 0)
    confusions = metrics.build_confusion_rows(labels, predictions, 2)
    return {
        f"{prefix}.auc": Statistic(_build_rank_rows(labels, scores), compute_auc),
        f"{prefix}.sensitivity": Statistic(confusions, partial(_compute_recall, 1)),
        f"{prefix}.specificity": Statistic(confusions, partial(_compute_recall, 0)),
    }


def compute_auc(rank_counts: FloatArray) -> FloatArray:
    """Return the ROC AUC from the (..., 2, ranks) histograms of the negatives and the positives."""
    negatives, positives = rank_counts[..., 0, :], rank_counts[..., 1, :]
    lower_negatives = np.cumsum(negatives, axis=-1) - negatives / 2  # A tie counts as a half.
    concordant_count = (positives * lower_negatives).sum(axis=-1)
    pair_count = negatives.sum(axis=-1) * positives.sum(axis=-1)
    return metrics.compute_ratio(np.stack([concordant_count, pair_count], axis=-1))


def compute_auc_significance(
    labels: FloatArray, scores: FloatArray, groups: Sequence[str], cross_validated: bool = False
) -> Significance:
    """Test whether the AUC of `scores` is above 0.5.

    Args:
        labels: (rows,) 0 or 1.
        scores: (rows,) finite scores.
        groups: (rows,) each row's animal.
        cross_validated: Whether the scores come from models fitted on each other's animals.

    Returns:
        The test of the covariance of labels and ranks, which is proportional to AUC - 0.5.
    """
    return compute_covariance_significance(labels, rankdata(scores), groups, cross_validated)


def compute_roc_curve(auc_statistic: Statistic) -> FloatArray:
    """Return the (points, 2) false-positive and true-positive rates, from (0, 0) to (1, 1)."""
    counts_above = np.cumsum(auc_statistic.rows.sum(axis=0)[:, ::-1], axis=1)
    rates = counts_above / counts_above[:, -1:].clip(1)
    return np.vstack([np.zeros(2), rates.T])


def _compute_recall(class_index: int, confusion: FloatArray) -> FloatArray:
    return metrics.compute_class_recalls(confusion)[..., class_index]


def _build_rank_rows(labels: FloatArray, scores: FloatArray) -> FloatArray:
    """Return one-hot (rows, 2, ranks) labels and binned score ranks, all 0 where either is NaN."""
    valid_indices = np.flatnonzero(np.isfinite(labels + scores))
    # Midranks keep the bins of two classifiers comparable, which the paired test needs.
    ranks = rankdata(scores[valid_indices]).astype(int) - 1
    bin_count = min(len(valid_indices), _MAX_RANK_BIN_COUNT)
    bin_indices = ranks * bin_count // len(valid_indices)
    rows = np.zeros((len(labels), 2, bin_count), np.float32)
    rows[valid_indices, labels[valid_indices].astype(int), bin_indices] = 1
    return rows
