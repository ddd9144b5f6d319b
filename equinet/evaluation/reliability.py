"""Kappa with a lower confidence bound that holds with few labels and few animals."""

from equinet.evaluation.significance import compute_covariance_significance
from equinet.geometry.arrays import FloatArray, IntArray


def compute_kappa_with_lower_bound(
    labels: FloatArray, grades: FloatArray, groups: IntArray, cross_validated: bool = False
) -> tuple[float, float]:
    """Compute quadratic kappa, which is the covariance of `labels` and `grades`, normalized.

    Args:
        labels: (rows,) labelled grades, not all equal.
        grades: (rows,) predicted grades.
        groups: (rows,) each row's animal.
        cross_validated: Whether the grades come from models fitted on each other's animals.

    Returns:
        Kappa and its lower bound, which is above 0 exactly when the covariance is significant.
        The bound is -1 if the animals are too few for any significant result.
    """
    covariance = compute_covariance_significance(labels, grades, groups, cross_validated)
    normalizer = float(labels.var() + grades.var() + (labels.mean() - grades.mean()) ** 2) / 2
    lower_bound = (covariance.estimate - covariance.margin) / normalizer
    return covariance.estimate / normalizer, max(lower_bound, -1.0)
