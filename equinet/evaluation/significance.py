"""Randomization tests whose unit is the animal. Every reported significance comes from one.

The null distribution comes from sign flips and permutations of whole animals, so the level holds
at any number of animals, where a percentile bootstrap's does not. The statistic is studentized
(Chung and Romano 2013), so that animals may differ in their number of rows.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from equinet.evaluation.bootstrap import Statistic
from equinet.geometry.arrays import BoolArray, FloatArray, IntArray

ALPHA = 0.016
"""One-sided. It is under the documented 2.5%, because animals are only nearly exchangeable, and
over 1/64, so that six animals can give a significant result."""
MIN_ANIMAL_COUNT = math.ceil(-math.log2(ALPHA))
"""With fewer animals, even an effect of the same sign in each one has a p-value over `ALPHA`."""
_DRAW_COUNT = 2048
_MAX_ENUMERATED_ANIMALS = 8
_MIN_STANDARD_ERROR = 1e-9


@dataclass(frozen=True)
class Significance:
    """The result of a test of `estimate` against 0.

    Attributes:
        estimate: The observed effect. NaN if it is undefined.
        margin: The one-sided margin of error at level `ALPHA`, in the unit of `estimate`. It is
            infinite if no effect could be significant with these animals.
        animal_count: The number of animals that `estimate` was computed from.
    """

    estimate: float
    margin: float
    animal_count: int

    @property
    def sign(self) -> int:
        """1 or -1 if the effect is significant in that direction, and otherwise 0."""
        return (self.estimate > self.margin) - (self.estimate < -self.margin)

    @property
    def is_underpowered(self) -> bool:
        """Whether a result that is not significant says nothing about the size of the effect."""
        return not self.sign and (math.isinf(self.margin) or self.animal_count < MIN_ANIMAL_COUNT)


def compute_paired_significance(
    first: Statistic,
    second: Statistic,
    groups: Sequence[str],
    row_mask: BoolArray | None = None,
    cross_validated: bool = False,
) -> Significance:
    """Test whether one metric differs between two sets of predictions for the same rows.

    Each draw swaps the two sets of predictions for a subset of the animals.

    Args:
        first: The metric of the first set of predictions.
        second: The same metric of the second set. Its `rows` have the shape of `first.rows`.
        groups: (rows,) each row's animal.
        row_mask: (rows,) the rows to test. Only those that count for both statistics are used.
        cross_validated: Whether the predictions come from models fitted on each other's animals.

    Returns:
        The test of `second` minus `first`.
    """
    mask = first.row_mask & second.row_mask & (True if row_mask is None else row_mask)
    animal_names, animal_indices = np.unique(np.asarray(groups)[mask], return_inverse=True)
    animal_differences = np.zeros((len(animal_names), *first.rows.shape[1:]))
    np.add.at(animal_differences, animal_indices, second.rows[mask] - first.rows[mask])
    swapped_sums = np.tensordot(_draw_signs(len(animal_names)) < 0, animal_differences, axes=1)
    # Rounding restores the exact zeros of fractional counts, on which a metric can be undefined.
    first_sums = (first.rows[mask].sum(axis=0, dtype=float) + swapped_sums).round(10)
    second_sums = (second.rows[mask].sum(axis=0, dtype=float) - swapped_sums).round(10)
    effects = (second.reduce(second_sums) - first.reduce(first_sums)).round(10)
    if len(animal_names) < MIN_ANIMAL_COUNT or np.isnan(effects[0]):
        return Significance(float(effects[0]), math.inf, len(animal_names))
    # For a mean, this equals the sum of the animals' squared contributions.
    sum_of_squares = np.full(len(effects), np.nanmean(effects**2))
    return _compare_with_draws(effects, sum_of_squares, len(animal_names), cross_validated)


def compute_covariance_significance(
    labels: FloatArray,
    predictions: FloatArray,
    groups: Sequence[str] | IntArray,
    cross_validated: bool = False,
) -> Significance:
    """Test whether predictions covary with labels, as they do if kappa > 0 or AUC > 0.5.

    The covariance has a part between animals and a part within each. Each draw permutes the
    animals' means, and flips the sign of the part within a subset of the animals. Rows are
    never permuted, because those of one animal may share a session, a stall or a clip.

    Args:
        labels: (rows,) finite values. There is at least one row.
        predictions: (rows,) finite grades, or the ranks of scores.
        groups: (rows,) each row's animal.
        cross_validated: Whether the predictions come from models fitted on each other's animals.

    Returns:
        The test of the covariance. Its margin is that of the lower bound.
    """
    _, animal_indices, row_counts = np.unique(groups, return_inverse=True, return_counts=True)
    weights = row_counts / len(labels)

    def compute_animal_means(values: FloatArray) -> FloatArray:
        return np.asarray(np.bincount(animal_indices, values) / row_counts)

    label_means, prediction_means = compute_animal_means(labels), compute_animal_means(predictions)
    residuals = labels - label_means[animal_indices]
    permutations, signs = _draw_permutations_and_signs(len(row_counts))
    within_terms = signs * compute_animal_means(residuals * predictions)

    def compare_with_permuted(permuted_means: FloatArray, fixed_means: FloatArray) -> Significance:
        draws = permuted_means[permutations]
        between_terms = (draws - (draws @ weights)[:, None]) * (fixed_means - fixed_means @ weights)
        terms = weights * (between_terms + within_terms)
        effects, sum_of_squares = terms.sum(axis=1).round(10), (terms**2).sum(axis=1)
        return _compare_with_draws(effects, sum_of_squares, len(row_counts), cross_validated)

    labels_vary = compute_animal_means(np.abs(residuals)) > 0
    is_unchanged = (label_means[permutations] == label_means) & ((signs > 0) | ~labels_vary)
    if is_unchanged.all(axis=1).mean() > ALPHA:  # The smallest p-value that these labels allow.
        covariance = np.mean((labels - labels.mean()) * predictions).round(10)
        return Significance(float(covariance), math.inf, len(row_counts))
    # Each order is exact if its permuted means are unrelated to the animals' numbers of rows.
    return max(
        compare_with_permuted(label_means, prediction_means),
        compare_with_permuted(prediction_means, label_means),
        key=lambda result: result.margin,
    )


def _compare_with_draws(
    effects: FloatArray, sum_of_squares: FloatArray, animal_count: int, cross_validated: bool
) -> Significance:
    """Compare the t statistic of draw 0, which is the observed data, with those of all draws.

    Args:
        effects: (draws,) the sum of the animals' contributions. NaN counts as extreme.
        sum_of_squares: (draws,) the sum of their squares.
        animal_count: The number of contributions, at least 3.
        cross_validated: Whether the contributions come from a cross-validation.
    """
    variances = np.maximum(sum_of_squares - effects**2 / animal_count, 1e-4 * sum_of_squares)
    standard_errors = np.sqrt(variances) + _MIN_STANDARD_ERROR
    t_values = np.sort(np.nan_to_num(effects / standard_errors, nan=np.inf))
    critical_value = max(t_values[-1 - int(ALPHA * len(t_values))], 0)
    if cross_validated:
        # Each animal's model was fitted on the others, so under the null hypothesis two
        # contributions correlate by up to 1 / (animal_count - 1), which inflates t by this factor.
        critical_value *= math.sqrt(2 * (animal_count - 1) / (animal_count - 2))
    margin = critical_value * standard_errors[0] * (1 + 1e-6)  # A tie is not significant.
    return Significance(float(effects[0]), float(margin), animal_count)


@lru_cache(maxsize=4)
def _draw_signs(animal_count: int) -> FloatArray:
    """Return (draws, animals) signs, all 1 in draw 0. Few animals get every pattern once."""
    if 2**animal_count <= _DRAW_COUNT:
        return np.array(list(itertools.product((1.0, -1.0), repeat=animal_count)))
    signs = np.random.default_rng(0).choice((1.0, -1.0), (_DRAW_COUNT, animal_count))
    signs[0] = 1
    return signs


@lru_cache(maxsize=4)
def _draw_permutations_and_signs(animal_count: int) -> tuple[IntArray, FloatArray]:
    """Return two (draws, animals) arrays. Draw 0 is the identity."""
    signs, indices = _draw_signs(animal_count), np.arange(animal_count)
    permutation_count, rng = math.factorial(animal_count), np.random.default_rng(1)
    if animal_count > _MAX_ENUMERATED_ANIMALS:
        permutations = rng.permuted(np.tile(indices, (_DRAW_COUNT, 1)), axis=1)
        permutations[0] = indices
    else:
        permutations = np.array(list(itertools.permutations(range(animal_count))), int)
        repeat_count = min(len(signs), math.ceil(_DRAW_COUNT / permutation_count))
        permutations = permutations.repeat(repeat_count, axis=0)
        if repeat_count < len(signs):  # Not every pair is drawn, so pair them at random.
            rng.shuffle(permutations[1:])
    return permutations, np.resize(signs, permutations.shape)
