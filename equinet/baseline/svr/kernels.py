"""Hummel IV-D: the three kernels. Each maps (n, features) and (m, features) to (n, m)."""

import numpy as np

from equinet.geometry.arrays import FloatArray

_GENERALIZED_EXPONENT = 0.5
_FEATURE_CHUNK_SIZE = 1024  # Both operands of a chunk fit in the CPU's cache.


def compute_linear_kernel(x: FloatArray, y: FloatArray) -> FloatArray:
    """Return the dot product of each pair of rows."""
    return np.asarray(x @ y.T, float)


def compute_intersection_kernel(x: FloatArray, y: FloatArray) -> FloatArray:
    """Return the sum of the elementwise minima of each pair of rows (Barla et al. 2003)."""
    from scipy.spatial.distance import cdist

    # min(a, b) = (a + b - |a - b|) / 2, and SciPy sums absolute differences without temporaries.
    chunks = [slice(i, i + _FEATURE_CHUNK_SIZE) for i in range(0, x.shape[1], _FEATURE_CHUNK_SIZE)]
    l1_distances = sum(
        cdist(x[:, chunk].astype(float), y[:, chunk].astype(float), "cityblock") for chunk in chunks
    )
    pair_sums = x.sum(axis=1, dtype=float)[:, None] + y.sum(axis=1, dtype=float)
    return np.asarray((pair_sums - l1_distances) / 2)


def compute_generalized_intersection_kernel(x: FloatArray, y: FloatArray) -> FloatArray:
    """Return the intersection kernel of a power of the magnitudes (Boughorbel et al. 2005)."""
    return compute_intersection_kernel(
        np.abs(x) ** _GENERALIZED_EXPONENT, np.abs(y) ** _GENERALIZED_EXPONENT
    )


KERNELS = {  # The keys are values of `pain.svr.kernels`, and are stored in stage.json.
    "linear": compute_linear_kernel,
    "intersection": compute_intersection_kernel,
    "generalized_intersection": compute_generalized_intersection_kernel,
}
