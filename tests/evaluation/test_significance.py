"""The level and the power of the significance test, in seeded simulations."""

import numpy as np
import pytest
from scipy.stats import permutation_test

from equinet.evaluation import metrics
from equinet.evaluation.bootstrap import Statistic
from equinet.evaluation.significance import ALPHA, compute_paired_significance
from equinet.evaluation.target import compute_auc_significance

MAX_FALSE_POSITIVE_RATE = 0.025
DESIGNS = ["before and after", "by animal", "cases have more photos", "mixed", "rare"]


def simulate_study(rng, design, animal_count):
    """Return each row's label and animal index."""
    is_case = rng.permutation(animal_count) < animal_count / 2
    row_counts = np.ceil(rng.lognormal(1.5, 1, animal_count)).astype(int)
    if design == "before and after":
        row_counts = np.full(animal_count, 8)
    elif design == "cases have more photos":
        is_case = rng.permutation(animal_count) < animal_count / 4
        row_counts = np.where(is_case, 30, 2)
    animals = np.repeat(np.arange(animal_count), row_counts)
    if design == "before and after":
        return np.arange(len(animals)) % 2, animals
    if design in ("mixed", "rare"):
        rates = rng.random(animal_count)[animals] if design == "mixed" else 0.1
        return (rng.random(len(animals)) < rates).astype(int), animals
    return is_case[animals].astype(int), animals


def sample_noise(rng, labels, animals, feature_count=1):
    """Return (rows, features) noise of unit variance: animal, session and image effects."""
    animal_effects = rng.normal(size=(animals.max() + 1, 3, feature_count))
    image_effects = rng.normal(size=(len(animals), feature_count))
    noise = animal_effects[animals, 2] + animal_effects[animals, labels] + image_effects
    return noise / np.sqrt(3)


def predict_leave_one_animal_out(features, labels, animals):
    """Score by the difference of the class means, as a strongly penalized ridge regression does."""
    weights = [(animals[:, None] != animals) & (labels == value) for value in (0, 1)]
    negative_means, positive_means = (
        w @ features / w.sum(axis=1, keepdims=True).clip(1) for w in weights
    )
    midpoints = (negative_means + positive_means) / 2
    return ((features - midpoints) * (positive_means - negative_means)).sum(axis=1)


def compute_pass_rate(design, animal_count, run_count, effect=0.0, cross_validated=False):
    rng, pass_count = np.random.default_rng(0), 0
    for _ in range(run_count):
        labels, animals = simulate_study(rng, design, animal_count)
        features = sample_noise(rng, labels, animals, 10 if cross_validated else 1)
        features += effect * labels[:, None] / np.sqrt(features.shape[1])
        scores = features[:, 0]
        if cross_validated:
            scores = predict_leave_one_animal_out(features, labels, animals)
        pass_count += compute_auc_significance(labels, scores, animals, cross_validated).sign > 0
    return pass_count / run_count


def build_mean_statistic(values):
    return Statistic(metrics.build_mean_rows(np.array(values, float)), metrics.compute_ratio)


@pytest.mark.parametrize("animal_count", [4, 6, 20])
@pytest.mark.parametrize("design", DESIGNS)
def test_auc_false_positive_rate(design, animal_count):
    assert compute_pass_rate(design, animal_count, 1000) <= MAX_FALSE_POSITIVE_RATE


@pytest.mark.parametrize("animal_count", [4, 6, 20])
@pytest.mark.parametrize("design", ["before and after", "by animal", "mixed"])
def test_cross_validated_auc_false_positive_rate(design, animal_count):
    rate = compute_pass_rate(design, animal_count, 400, cross_validated=True)
    assert rate <= MAX_FALSE_POSITIVE_RATE


@pytest.mark.parametrize(
    ("design", "animal_count", "effect", "cross_validated"),
    [
        ("before and after", 6, 2.5, False),
        ("before and after", 20, 1.0, False),
        ("by animal", 30, 2.0, False),
        ("mixed", 20, 1.5, False),
        ("before and after", 8, 3.0, True),
    ],
)
def test_auc_power(design, animal_count, effect, cross_validated):
    assert compute_pass_rate(design, animal_count, 100, effect, cross_validated) >= 0.9


@pytest.mark.parametrize(
    ("labels_per_animal", "is_underpowered"),
    [
        ([[0, 1]] * 5, True),
        ([[0, 1]] * 6, False),
        ([[0, 0]] * 3 + [[1, 1]] * 4, True),  # p = 1/35
        ([[0, 0]] * 4 + [[1, 1]] * 4, False),  # p = 1/70
        ([[0, 0]] * 29 + [[1, 1]], True),  # p = 1/30
    ],
)
def test_perfect_scores_require_enough_animals(labels_per_animal, is_underpowered):
    labels = np.ravel(labels_per_animal)
    result = compute_auc_significance(labels, labels, np.arange(len(labels)) // 2)
    assert (result.sign, result.is_underpowered) == (0 if is_underpowered else 1, is_underpowered)


def test_constant_scores_not_significant():
    result = compute_auc_significance(np.arange(40) % 2, np.zeros(40), np.arange(40) // 2)
    assert (result.sign, result.is_underpowered) == (0, False)


@pytest.mark.parametrize("animal_count", [6, 8, 11])
def test_paired_test_matches_scipy(animal_count):
    rng, signs = np.random.default_rng(0), set()
    for _ in range(40):
        differences = rng.integers(-3, 4, animal_count) + rng.integers(-3, 4)
        p_values = [
            permutation_test(
                (differences,),
                np.sum,
                permutation_type="samples",
                alternative=alternative,
                vectorized=True,
            ).pvalue
            for alternative in ("greater", "less")
        ]
        expected = int(p_values[0] <= ALPHA) - int(p_values[1] <= ALPHA)
        groups = list(map(str, range(animal_count)))
        result = compute_paired_significance(
            build_mean_statistic(0 * differences), build_mean_statistic(differences), groups
        )
        assert result.sign == expected
        signs.add(expected)
    assert signs == {-1, 0, 1}


@pytest.mark.parametrize("animal_count", [4, 6, 20])
def test_paired_kappa_false_positive_rate(animal_count):
    rng, signs = np.random.default_rng(0), []
    for _ in range(1000):
        labels, animals = simulate_study(rng, "mixed", animal_count)
        grades = (labels[:, None] + sample_noise(rng, labels, animals, 2)).round().clip(0, 2)
        first, second = (
            Statistic(
                metrics.build_confusion_rows(labels, column, 3), metrics.compute_quadratic_kappa
            )
            for column in grades.T
        )
        signs.append(compute_paired_significance(first, second, animals).sign)
    assert max(signs.count(1), signs.count(-1)) / len(signs) <= MAX_FALSE_POSITIVE_RATE


def test_gain_on_one_animal_is_not_significant():
    groups = ["a"] * 100 + list("bcdefghij")
    gains = [1] * 100 + [0] * 9
    result = compute_paired_significance(
        build_mean_statistic([0] * 109), build_mean_statistic(gains), groups
    )
    assert (result.sign, result.is_underpowered) == (0, False)


def test_paired_test_row_mask():
    first, second = build_mean_statistic([0] * 8), build_mean_statistic([1] * 8)
    groups = list("abcdefgh")
    assert compute_paired_significance(first, second, groups).sign == 1
    assert compute_paired_significance(first, second, groups, np.arange(8) < 5).is_underpowered
    assert compute_paired_significance(first, second, groups, np.zeros(8, bool)).is_underpowered
