import numpy as np
import pytest

from equinet.baseline.svr import kernels


@pytest.mark.parametrize(
    ("compute_kernel", "expected"),
    [
        (kernels.compute_linear_kernel, [[13, 17]]),
        (kernels.compute_intersection_kernel, [[2, 5]]),
        (kernels.compute_generalized_intersection_kernel, [[2, 3]]),
    ],
)
def test_kernel_values(compute_kernel, expected):
    x, y = np.array([[1.0, 4, 0]]), np.array([[9.0, 1, 2], [1, 4, 0]])
    np.testing.assert_allclose(compute_kernel(x, y), expected)


def test_intersection_kernel_across_chunks():
    x, y = np.random.default_rng(0).random((2, 3, 2500))
    expected = np.minimum(x[:, None], y).sum(axis=-1)
    np.testing.assert_allclose(kernels.compute_intersection_kernel(x, y), expected)
