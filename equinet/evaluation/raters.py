"""Confusion matrices between raters, and between a model and each rater."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from equinet.anatomy.scale import Scale
from equinet.annotations.records import Record
from equinet.geometry.arrays import FloatArray


def compute_rater_confusions(
    records: Sequence[Record], scale: Scale, second_rater: str | None = None
) -> FloatArray:
    """Return the confusions of all ordered pairs of raters.

    Args:
        records: Heads with their `ratings`.
        scale: The scale of the ratings.
        second_rater: If not None, only the pairs with this rater in second position count.

    Returns:
        (records, items, grades, grades). Each matrix sums to 1, or is 0 without a pair of grades,
        so that heads with more raters have no more weight.
    """
    grade_count = scale.max_grade + 1
    confusions = np.zeros((len(records), len(scale.items), grade_count, grade_count))
    for row_index, record in enumerate(records):
        for first_rating, second_rating in permutations(record.ratings, 2):
            first_name, first_grades = first_rating
            second_name, second_grades = second_rating
            if first_name != second_name and second_rater in (None, second_name):
                item_indices = np.flatnonzero(np.isfinite(first_grades + second_grades))
                first_indices = first_grades[item_indices].astype(int)
                second_indices = second_grades[item_indices].astype(int)
                confusions[row_index, item_indices, first_indices, second_indices] += 1
    return np.asarray(confusions / confusions.sum(axis=(2, 3), keepdims=True).clip(1))


def compute_model_rater_confusions(
    rater_confusions: FloatArray, predicted_grades: FloatArray
) -> FloatArray:
    """Return `rater_confusions` with (records, items) `predicted_grades` as the second rater's."""
    one_hot_grades = predicted_grades[..., None] == np.arange(rater_confusions.shape[-1])
    return np.asarray(rater_confusions.sum(axis=-1)[..., None] * one_hot_grades[..., None, :])
