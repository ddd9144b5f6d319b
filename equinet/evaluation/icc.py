"""ICC(2,1) of Shrout and Fleiss (1979) from sums over heads, for raters who may skip heads.

The variance components of heads, raters and error are estimated by Henderson's method I. Without
missing grades, that is the usual two-way analysis of variance.
"""

import numpy as np

from equinet.geometry.arrays import FloatArray

_HEAD_TERM_COUNT = 4
_MIN_VARIANCE = 1e-9  # Equal grades have a variance of only rounding errors.


def compute_icc_terms(grades: FloatArray) -> FloatArray:
    """Return the terms whose sums over heads are the input of `compute_icc`.

    Args:
        grades: (..., raters), NaN where missing. A head with fewer than two grades adds nothing.

    Returns:
        (..., 4 + 2 * raters): four terms of the head, then each rater's count and grade.
    """
    is_graded = np.isfinite(grades)
    is_graded &= is_graded.sum(axis=-1, keepdims=True) > 1
    grades, rater_count = np.where(is_graded, grades, 0), is_graded.sum(axis=-1)
    head_terms = [
        rater_count > 0,
        rater_count**2,
        (grades**2).sum(-1),
        grades.sum(-1) ** 2 / rater_count.clip(1),
    ]
    return np.concatenate([np.stack(head_terms, axis=-1), is_graded, grades], axis=-1)


def compute_icc(sums: FloatArray) -> FloatArray:
    """Return the absolute agreement of single raters, from summed `compute_icc_terms`.

    It is NaN where the grades do not vary. Sums of squares (`*_ss`) are uncorrected unless stated.
    """
    head_terms, rater_terms = sums[..., :_HEAD_TERM_COUNT], sums[..., _HEAD_TERM_COUNT:]
    head_count, squared_head_counts, total_ss, head_ss = np.moveaxis(head_terms, -1, 0)
    counts_per_rater, sums_per_rater = np.split(rater_terms, 2, axis=-1)
    grade_count = counts_per_rater.sum(axis=-1)
    rater_count = np.count_nonzero(counts_per_rater, axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        rater_ss = (sums_per_rater**2 / counts_per_rater.clip(1)).sum(axis=-1)
        corrected_total_ss = total_ss - sums_per_rater.sum(axis=-1) ** 2 / grade_count
        rater_and_error_variance = (total_ss - head_ss) / (grade_count - head_count)
        head_and_error_variance = (total_ss - rater_ss) / (grade_count - rater_count)
        # The coefficients of the head and rater variances in the expected `corrected_total_ss`.
        head_weight = grade_count - squared_head_counts / grade_count
        rater_weight = grade_count - (counts_per_rater**2).sum(axis=-1) / grade_count
        error_variance = (
            head_weight * head_and_error_variance
            + rater_weight * rater_and_error_variance
            - corrected_total_ss
        ) / (head_weight + rater_weight - grade_count + 1)
        head_variance = head_and_error_variance - error_variance
        total_variance = head_variance + rater_and_error_variance
        is_defined = (head_count > 1) & (total_variance > _MIN_VARIANCE)
        return np.asarray(np.where(is_defined, head_variance / total_variance, np.nan))
