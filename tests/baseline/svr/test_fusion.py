import numpy as np
import pytest

from equinet.baseline.svr.fusion import fit_fusion_weights, fuse_scores

WEIGHTS = np.array([0.7, 0.3, 0])


def test_fit_recovers_weights():
    scores = np.random.default_rng(0).random((50, 3))
    np.testing.assert_allclose(fit_fusion_weights(scores, scores @ WEIGHTS), WEIGHTS, atol=1e-3)


@pytest.mark.parametrize(("method", "expected"), [("min", 1), ("mean", 1.5), ("weighted", 1.7)])
def test_fusion_ignores_nan(method, expected):
    fused_score = fuse_scores(np.array([2, 1, np.nan]), method, WEIGHTS)
    assert fused_score == pytest.approx(expected, abs=1e-3)
