"""Hummel IV-E: late fusion of the scores of the ensemble's members."""

import numpy as np

from equinet.geometry.arrays import FloatArray, compute_nanmean

_SUM_CONSTRAINT_WEIGHT = 1e3
_WEIGHT_EPSILON = 1e-9  # Keeps the mean defined if only members of weight 0 have a score.


def fit_fusion_weights(scores: FloatArray, grades: FloatArray) -> FloatArray:
    """Return (members,) non-negative least-squares weights that sum to 1.

    Args:
        scores: (rows, members) out-of-fold scores.
        grades: (rows,) labels. Rows with a NaN in either argument are ignored.
    """
    from scipy.optimize import nnls

    is_complete = np.isfinite(scores).all(axis=1) & np.isfinite(grades)
    member_count = scores.shape[1]
    if is_complete.sum() <= member_count:
        return np.full(member_count, 1 / member_count)
    # One heavily weighted extra equation constrains the sum to 1.
    design_matrix = np.vstack([scores[is_complete], np.full(member_count, _SUM_CONSTRAINT_WEIGHT)])
    weights, _ = nnls(design_matrix, np.append(grades[is_complete], _SUM_CONSTRAINT_WEIGHT))
    return np.asarray(weights / weights.sum())


def fuse_scores(scores: FloatArray, method: str, weights: FloatArray) -> FloatArray:
    """Reduce (..., members) `scores` to (...), ignoring members whose score is NaN.

    Args:
        method: `min`, `mean` or `weighted`.
        weights: Broadcastable to `scores`. Only `weighted` uses them.
    """
    if method == "min":
        return np.asarray(np.fmin.reduce(scores, axis=-1))
    if method == "mean":
        return compute_nanmean(scores, axis=-1)
    valid_weights = np.where(np.isnan(scores), np.nan, weights + _WEIGHT_EPSILON)
    weighted_mean = compute_nanmean(scores * valid_weights, axis=-1)
    return weighted_mean / compute_nanmean(valid_weights, axis=-1)
