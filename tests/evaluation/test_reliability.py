import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_predict

from equinet.evaluation.reliability import compute_kappa_with_lower_bound


def test_cross_validated_false_positive_rate():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(100), 2)
    features = rng.normal(size=(100, 30))[groups] + 0.6 * rng.normal(size=(200, 30))
    labels = rng.integers(0, 2, (100, 600))[groups].astype(float)
    model = Ridge(60, fit_intercept=False)
    scores = cross_val_predict(model, features, labels - 0.5, groups=groups, cv=GroupKFold(10))

    def compute_pass_rate(cross_validated):
        results = [
            compute_kappa_with_lower_bound(item_labels, item_scores, groups, cross_validated)
            for item_labels, item_scores in zip(labels.T, scores.T, strict=True)
        ]
        return np.mean([lower_bound > 0 for _, lower_bound in results])

    assert compute_pass_rate(True) <= 0.025 < compute_pass_rate(False)


def test_lower_bound_matches_hand_computation():
    # Six animals add 1 / 6.5 each to kappa and one adds 0: the error is sqrt(6 - 36/7) / 6.5. One
    # flipped sign gives the critical t, which is 4 / sqrt(6 - 16/7).
    labels, grades = np.tile([0.0, 2.0], 7), np.array([0.0, 2.0] * 6 + [1.0, 1.0])
    margin = 4 / np.sqrt(6 - 16 / 7) * np.sqrt(6 - 36 / 7)
    result = compute_kappa_with_lower_bound(labels, grades, np.repeat(np.arange(7), 2))
    assert result == pytest.approx((6 / 6.5, (6 - margin) / 6.5), abs=0.01)


def test_lower_bound_is_minus_one_with_too_few_animals():
    labels = np.tile([0.0, 1.0], 40)
    assert compute_kappa_with_lower_bound(labels, labels, np.repeat(np.arange(4), 20)) == (1, -1)
