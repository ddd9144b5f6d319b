"""Hummel IV-D: selecting the kernel and cost of one item's SVR, by cross-validation by animal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from sklearn.svm import SVR

from equinet.baseline.parallel import map_in_threads
from equinet.geometry.arrays import BoolArray, FloatArray, IntArray

TRAIN_ONLY_FOLD = -1
"""The fold index of faces that are trained on in every fold, and never validated."""

_SVR_EPSILON = 0.1
_MIN_KERNEL_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False)
class SvrSamples:
    """One item's training targets. Each array is (faces,), augmented copies included.

    Attributes:
        grades: NaN for a face without a label.
        weights: Sample weights.
        fold_indices: The fold in which each face is validated, or `TRAIN_ONLY_FOLD`.
        is_original: Whether a face is not an augmented copy.
    """

    grades: FloatArray
    weights: FloatArray
    fold_indices: IntArray
    is_original: BoolArray


@dataclass(frozen=True, eq=False)
class FittedSvr:
    """An SVR whose score for a face is `kernel(face, training faces) @ coefficients + bias`.

    Attributes:
        cost: The regularization parameter C.
        coefficients: (faces,) dual coefficients; 0 for a face that is not a support vector.
        out_of_fold_scores: (faces,) scores from the folds without each face's animal; NaN for an
            augmented copy.
    """

    kernel: str
    cost: float
    coefficients: FloatArray
    bias: float
    out_of_fold_scores: FloatArray


def run_grid_search(
    gram_matrices: Mapping[str, FloatArray], costs: Sequence[float], samples: SvrSamples
) -> FittedSvr:
    """Return the SVR with the lowest weighted out-of-fold squared error, refitted on all faces.

    Args:
        gram_matrices: (faces, faces) for each kernel name.
        costs: The values of C to try with each kernel.
    """
    candidates = list(product(gram_matrices, costs))

    def cross_validate_candidate(candidate: tuple[str, float]) -> FloatArray:
        kernel, cost = candidate
        return _predict_out_of_fold(gram_matrices[kernel], cost, samples)

    candidate_scores = map_in_threads(cross_validate_candidate, candidates)
    errors = [
        np.nansum(samples.weights * (scores - samples.grades) ** 2) for scores in candidate_scores
    ]
    best_index = int(np.argmin(errors))
    kernel, cost = candidates[best_index]
    coefficients, bias = _fit_svr(gram_matrices[kernel], cost, samples, np.isfinite(samples.grades))
    return FittedSvr(kernel, cost, coefficients, bias, candidate_scores[best_index])


def _predict_out_of_fold(gram_matrix: FloatArray, cost: float, samples: SvrSamples) -> FloatArray:
    is_labelled = np.isfinite(samples.grades)
    is_validated = is_labelled & (samples.fold_indices != TRAIN_ONLY_FOLD)
    scores = np.full(len(is_labelled), np.nan)
    for fold_index in np.unique(samples.fold_indices[is_validated]):
        train_mask = is_labelled & (samples.fold_indices != fold_index)
        validation_mask = samples.is_original & (samples.fold_indices == fold_index)
        if train_mask.any():
            coefficients, bias = _fit_svr(gram_matrix, cost, samples, train_mask)
            scores[validation_mask] = gram_matrix[validation_mask] @ coefficients + bias
    return scores


def _fit_svr(
    gram_matrix: FloatArray, cost: float, samples: SvrSamples, train_mask: BoolArray
) -> tuple[FloatArray, float]:
    """Return the (faces,) dual coefficients and the bias of an SVR fitted on `train_mask`."""
    train_gram = gram_matrix[np.ix_(train_mask, train_mask)]
    # Scale to unit variance, so that one list of costs suits every descriptor and kernel.
    variance = max(float(train_gram.diagonal().mean() - train_gram.mean()), _MIN_KERNEL_VARIANCE)
    svr = SVR(kernel="precomputed", C=cost, epsilon=_SVR_EPSILON)
    svr.fit(train_gram / variance, samples.grades[train_mask], samples.weights[train_mask])
    coefficients = np.zeros(len(gram_matrix))
    coefficients[np.flatnonzero(train_mask)[svr.support_]] = svr.dual_coef_[0] / variance
    return coefficients, float(svr.intercept_[0])
