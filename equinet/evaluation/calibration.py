"""Calibrate an item's thresholds and confidences, and measure its kappa, on held-out animals."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.model_selection import GroupKFold

from equinet.evaluation.reliability import compute_kappa_with_lower_bound
from equinet.geometry.arrays import BoolArray, FloatArray, IntArray, compute_softmax
from equinet.storage.item_calibration import ItemCalibration, apply_thresholds, compute_score_logit

_MIN_LABEL_COUNT = 8
_MAX_FOLD_COUNT = 10
_UNREACHABLE_THRESHOLD = 1e6  # Stands for infinity: it is beyond the magnitude of any score.
_SLOPE_L2_PENALTY = 0.1  # Prevents a confidence of 1 when a few grades are all correct.
_SLOPE_BOUNDS = (0, 50)


def calibrate_item(
    scores: FloatArray,
    labels: FloatArray,
    groups: Sequence[str],
    max_grade: int,
    rounding: bool = False,
    cross_validated: bool = False,
) -> ItemCalibration:
    """Fit one item's thresholds and confidences, and measure its out-of-fold kappa.

    Args:
        scores: (rows,) held-out scores, NaN for the other rows.
        labels: (rows,) the labelled grades of all rows, NaN where missing.
        groups: (rows,) each row's animal.
        max_grade: The highest grade of the scale.
        rounding: Whether to round scores to the nearest grade, as the papers do. Otherwise the
            thresholds reproduce the grade frequencies of `labels`.
        cross_validated: Whether the scores come from models fitted on each other's animals.

    Returns:
        The calibration. Its `kappa` is None if the labels or the animals are too few to measure it.
    """
    grade_counts = _count_grades(labels, max_grade)
    valid_mask = np.isfinite(scores + labels)
    scores, labels = scores[valid_mask], labels[valid_mask]
    animal_names, animal_indices = np.unique(np.asarray(groups)[valid_mask], return_inverse=True)
    rounding_thresholds = np.arange(max_grade) + 0.5
    calibration = ItemCalibration(
        grade_counts=grade_counts.tolist(),
        thresholds=rounding_thresholds.tolist(),
        slopes=[0.0] * (max_grade + 1),
        intercepts=[0.0] * (max_grade + 1),
        held_out_count=0,
        kappa=None,
    )
    if len(labels) < _MIN_LABEL_COUNT or len(set(labels)) < 2 or len(animal_names) < 2:
        return calibration

    def fit_thresholds(train_mask: BoolArray) -> FloatArray:
        if rounding:
            return rounding_thresholds
        train_counts = grade_counts - _count_grades(labels[~train_mask], max_grade)
        return _fit_quantile_thresholds(scores[train_mask], train_counts)

    grades = grade_out_of_fold(scores, animal_indices.tolist(), fit_thresholds)
    kappa, lower_bound = compute_kappa_with_lower_bound(
        labels, grades, animal_indices, cross_validated
    )
    calibration = replace(
        calibration, held_out_count=len(labels), kappa=kappa, kappa_lower_bound=lower_bound
    )
    thresholds = fit_thresholds(np.ones(len(scores), bool))
    return calibrate_confidence(calibration, thresholds, scores, labels)


def grade_out_of_fold(
    scores: FloatArray, groups: Sequence[object], fit_thresholds: Callable[[BoolArray], FloatArray]
) -> FloatArray:
    """Grade each row with thresholds that were fitted on other animals.

    Args:
        scores: (rows,) scores.
        groups: (rows,) each row's animal.
        fit_thresholds: Returns the thresholds fitted on the rows in a (rows,) mask.

    Returns:
        (rows,) grades, all NaN if there are fewer than two animals.
    """
    grades, group_count = np.full(len(scores), np.nan), len(set(groups))
    if group_count < 2:
        return grades
    splitter = GroupKFold(min(_MAX_FOLD_COUNT, group_count))
    for _, test_indices in splitter.split(scores, groups=groups):
        train_mask = ~np.isin(np.arange(len(scores)), test_indices)
        grades[test_indices] = apply_thresholds(scores[test_indices], fit_thresholds(train_mask))
    return grades


def _count_grades(labels: FloatArray, max_grade: int) -> IntArray:
    return np.array([(labels == grade).sum() for grade in range(max_grade + 1)])


def _fit_quantile_thresholds(scores: FloatArray, grade_counts: IntArray) -> FloatArray:
    """Return the thresholds that divide `scores` in the proportions of `grade_counts`."""
    quantiles = np.cumsum(grade_counts)[:-1] / grade_counts.sum()
    return np.select(
        [quantiles == 0, quantiles == 1],
        [-_UNREACHABLE_THRESHOLD, _UNREACHABLE_THRESHOLD],
        np.quantile(scores, quantiles),
    )


def _is_reachable(thresholds: Sequence[float] | FloatArray) -> BoolArray:
    return np.asarray(np.abs(thresholds) < _UNREACHABLE_THRESHOLD)


def interpolate_thresholds(
    initial_thresholds: Sequence[float], scores: FloatArray, labels: FloatArray, weight: float
) -> FloatArray:
    """Interpolate between `initial_thresholds` and the thresholds fitted on these rows.

    A threshold with labels on only one side moves only to get outside the range of `scores`, or to
    keep the thresholds in ascending order.

    Args:
        initial_thresholds: (max_grade,) thresholds.
        scores: (rows,) finite scores.
        labels: (rows,) labelled grades.
        weight: From 0, for the initial thresholds, to 1, for the fitted ones.
    """
    fitted = _fit_quantile_thresholds(scores, _count_grades(labels, len(initial_thresholds)))
    start = np.where(_is_reachable(initial_thresholds), initial_thresholds, fitted)
    outside_score_range = np.where(
        fitted > 0, np.maximum(start, scores.max()), np.minimum(start, scores.min())
    )
    end = np.where(_is_reachable(fitted), fitted, outside_score_range)
    return np.asarray(np.maximum.accumulate(start + weight * (end - start)))


def calibrate_confidence(
    calibration: ItemCalibration, thresholds: FloatArray, scores: FloatArray, labels: FloatArray
) -> ItemCalibration:
    """Return `calibration` with `thresholds`, and with a confidence model fitted on these rows.

    It is an adjacent-category logit model, in which two grades are equally probable at the
    threshold between them. Only its slope is fitted, so few labels are enough.

    Args:
        calibration: The calibration to update.
        thresholds: (max_grade,) thresholds in ascending order.
        scores: (rows,) finite held-out scores.
        labels: (rows,) labelled grades.
    """
    max_grade = len(thresholds)
    grades = apply_thresholds(scores, thresholds).astype(int)
    uses_score_logit = bool(scores.min() >= 0 and scores.max() <= max_grade)
    inputs = scores
    boundaries = np.where(
        _is_reachable(thresholds), thresholds, np.where(thresholds < 0, 0, max_grade)
    )
    if uses_score_logit:
        inputs = compute_score_logit(scores, max_grade)
        boundaries = compute_score_logit(boundaries, max_grade)
    input_std = inputs.std() + 1e-6
    unit_slopes = np.arange(max_grade + 1) / input_std
    unit_intercepts = -np.cumsum([0, *boundaries]) / input_std

    def compute_loss(slope: float) -> float:
        """Return the penalized binary cross-entropy of each predicted grade being correct."""
        probabilities = compute_softmax(slope * (inputs[:, None] * unit_slopes + unit_intercepts))
        confidences = probabilities[range(len(grades)), grades]
        likelihoods = np.where(grades == labels, confidences, 1 - confidences)
        return float(-np.log(likelihoods + 1e-9).sum() + _SLOPE_L2_PENALTY * slope**2)

    slope = minimize_scalar(compute_loss, bounds=_SLOPE_BOUNDS).x
    return replace(
        calibration,
        thresholds=thresholds.tolist(),
        slopes=(slope * unit_slopes).tolist(),
        intercepts=(slope * unit_intercepts).tolist(),
        held_out_mean_score=float(scores.mean()),
        uses_score_logit=uses_score_logit,
    )
