"""Metrics as functions of sums over rows, so that a bootstrap is one matrix product.

A `build_*_rows` function returns each row's terms, and a `compute_*` function takes their sum.
A confusion matrix has the shape (..., labelled, predicted). An undefined metric is NaN.
"""

import numpy as np

from equinet.geometry.arrays import FloatArray, compute_nanmean


def _divide_or_nan(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    return np.asarray(numerator / np.where(denominator != 0, denominator, np.nan))


def _get_true_positives(confusion: FloatArray) -> FloatArray:
    return confusion.diagonal(axis1=-2, axis2=-1)


def compute_ratio(sums: FloatArray) -> FloatArray:
    """Return the quotients of (..., 2) numerators and denominators."""
    return _divide_or_nan(sums[..., 0], sums[..., 1])


def build_mean_rows(values: FloatArray) -> FloatArray:
    """Return the (rows, 2) terms for which `compute_ratio` is the mean of the non-NaN `values`."""
    return np.column_stack([np.nan_to_num(values), np.isfinite(values)])


def build_confusion_rows(
    labels: FloatArray, predictions: FloatArray, class_count: int
) -> FloatArray:
    """Return one-hot (rows, class_count, class_count) confusions, all 0 where a value is NaN."""
    classes = np.arange(class_count)
    is_label = labels[:, None, None] == classes[:, None]
    is_prediction = predictions[:, None, None] == classes
    return np.asarray(is_label & is_prediction, float)


def predict_majority(confusion: FloatArray) -> FloatArray:
    """Return the confusion matrix of always predicting the most frequent labelled class."""
    label_counts = confusion.sum(axis=-1)
    is_majority = np.arange(confusion.shape[-1]) == label_counts.argmax(axis=-1)[..., None]
    return np.asarray(label_counts[..., :, None] * is_majority[..., None, :])


def compute_accuracy(confusion: FloatArray) -> FloatArray:
    """Return the accuracy, which equals the micro-averaged F1 with one label per row."""
    return _divide_or_nan(np.trace(confusion, axis1=-2, axis2=-1), confusion.sum(axis=(-2, -1)))


def compute_class_precisions(confusion: FloatArray) -> FloatArray:
    """Return the (..., classes) precisions."""
    return _divide_or_nan(_get_true_positives(confusion), confusion.sum(axis=-2))


def compute_class_recalls(confusion: FloatArray) -> FloatArray:
    """Return the (..., classes) recalls."""
    return _divide_or_nan(_get_true_positives(confusion), confusion.sum(axis=-1))


def compute_class_f1_scores(confusion: FloatArray) -> FloatArray:
    """Return the (..., classes) F1 scores."""
    return _divide_or_nan(
        2 * _get_true_positives(confusion), confusion.sum(axis=-1) + confusion.sum(axis=-2)
    )


def compute_macro_f1(confusion: FloatArray) -> FloatArray:
    """Return the mean F1 score of the classes that are labelled or predicted."""
    return compute_nanmean(compute_class_f1_scores(confusion), axis=-1)


def average_by_support(class_values: FloatArray, confusion: FloatArray) -> FloatArray:
    """Return the mean of (..., classes) `class_values`, weighted by each class's label count."""
    support = confusion.sum(axis=-1)
    weighted_sum = (np.nan_to_num(class_values) * support).sum(axis=-1)
    return _divide_or_nan(weighted_sum, support.sum(axis=-1))


def compute_quadratic_kappa(confusion: FloatArray) -> FloatArray:
    """Return Cohen's kappa with quadratic weights.

    It is NaN if all labels are equal, whatever the predictions, so that the items in a mean kappa
    do not depend on the model.
    """
    classes = np.arange(confusion.shape[-1])
    weights = (classes[:, None] - classes) ** 2
    label_counts, prediction_counts = confusion.sum(axis=-1), confusion.sum(axis=-2)
    # Both costs are scaled by the number of rows.
    expected_confusion = label_counts[..., :, None] * prediction_counts[..., None, :]
    expected_cost = (weights * expected_confusion).sum(axis=(-2, -1))
    observed_cost = (weights * confusion).sum(axis=(-2, -1)) * confusion.sum(axis=(-2, -1))
    labels_vary = np.count_nonzero(label_counts, axis=-1) > 1
    return 1 - _divide_or_nan(observed_cost, expected_cost * labels_vary)


def build_total_icc_rows(labels: FloatArray, predictions: FloatArray) -> FloatArray:
    """Return the terms whose sum is the input of `compute_total_icc`.

    Args:
        labels: (rows, items) grades, NaN where missing.
        predictions: (rows, items) grades, NaN where missing.

    Returns:
        (rows, 2 + 2 * items, 2 + 2 * items): the outer product with itself of the vector
        [1, predicted total, *item mask, *labels], or zeros for a row without a valid item.
    """
    valid_mask = np.isfinite(labels + predictions)
    predicted_totals = np.where(valid_mask, predictions, 0).sum(axis=1)
    terms = np.column_stack(
        [valid_mask.any(axis=1), predicted_totals, valid_mask, np.where(valid_mask, labels, 0)]
    )
    return np.asarray(terms[:, :, None] * terms[:, None, :])


def compute_total_icc(products: FloatArray) -> FloatArray:
    """Return ICC(2,1) of the labelled and predicted totals (Shrout and Fleiss 1979).

    Each item's mean label is first subtracted from both. Otherwise the totals would agree merely
    because some rows have more items, or items with higher grades. If all rows have the same
    items, the subtraction has no effect.

    Args:
        products: `build_total_icc_rows`, summed over the rows.
    """
    sums = products[..., 0, :]
    row_count = sums[..., 0]
    label_counts, label_sums = np.split(sums[..., 2:], 2, axis=-1)
    item_means = np.nan_to_num(_divide_or_nan(label_sums, label_counts))
    ones = np.ones_like(sums[..., :1])

    def compute_moments(prediction_sign: int, offsets: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the sum and the sum of squares, over the rows, of a linear combination.

        It is the labelled total + `prediction_sign` * the predicted total + the items' `offsets`.
        """
        weights = np.concatenate(
            [0 * ones, prediction_sign * ones, offsets, np.ones_like(item_means)], axis=-1
        )
        sum_of_squares = np.einsum("...i,...ij,...j", weights, products, weights)
        return (weights * sums).sum(axis=-1), sum_of_squares

    total_sum, total_squares = compute_moments(1, -2 * item_means)
    difference_sum, difference_squares = compute_moments(-1, 0 * item_means)
    # The mean squares of a two-way analysis of variance, whose raters are the labels and the model.
    rater_ms = _divide_or_nan(difference_sum**2, 2 * row_count)
    row_ss = total_squares / 2 - _divide_or_nan(total_sum**2, 2 * row_count)
    row_ms = _divide_or_nan(row_ss, row_count - 1)
    residual_ms = _divide_or_nan(difference_squares / 2 - rater_ms, row_count - 1)
    denominator = row_ms + residual_ms + 2 * _divide_or_nan(rater_ms - residual_ms, row_count)
    # If all totals are equal, the denominator is only rounding error.
    return _divide_or_nan(row_ms - residual_ms, denominator.round(9))
