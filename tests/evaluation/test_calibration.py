from statistics import NormalDist

import numpy as np
import pytest

from equinet.evaluation.calibration import calibrate_item

# Cumulative grade frequencies: the fraction of grade 0, and of grades 0 and 1.
UNIFORM, TYPICAL, RARE = (0.33, 0.67), (0.55, 0.9), (0.9, 0.98)


def calibrate_simulated_items(
    image_counts, quantiles, animal_variance, correlation, item_count, rounding=False
):
    """Return the calibrations of items whose labels and scores come from one latent variable.

    Args:
        image_counts: The number of images of each animal.
        quantiles: The cumulative grade frequencies.
        animal_variance: The fraction of the variance that is between animals.
        correlation: That of the scores with the latent variable.
        item_count: The number of independent items.
        rounding: Passed to `calibrate_item`.
    """
    rng = np.random.default_rng(0)
    animal_indices = np.repeat(np.arange(len(image_counts)), image_counts)
    image_effects, animal_effects = rng.normal(size=(2, 2, len(animal_indices), item_count))
    latent, noise = (
        np.sqrt(animal_variance) * animal_effects[:, animal_indices]
        + np.sqrt(1 - animal_variance) * image_effects
    )
    thresholds = [NormalDist().inv_cdf(quantile) for quantile in quantiles]
    labels = (latent[..., None] > thresholds).sum(axis=-1).astype(float)
    scores = 1 + correlation * latent + np.sqrt(1 - correlation**2) * noise
    groups = list(map(str, animal_indices))
    return [
        calibrate_item(item_scores, item_labels, groups, 2, rounding)
        for item_scores, item_labels in zip(scores.T, labels.T, strict=True)
    ]


def compute_pass_rate(calibrations):
    return np.mean([not calibration.withheld_reason for calibration in calibrations])


@pytest.mark.parametrize(
    ("image_counts", "quantiles", "animal_variance", "rounding"),
    [
        ([1] * 9, UNIFORM, 0, False),
        ([1] * 30, UNIFORM, 0, False),
        ([1] * 30, TYPICAL, 0, True),
        ([1] * 40, RARE, 0, False),
        ([20] * 2, UNIFORM, 0.9, False),
        ([10] * 4, UNIFORM, 1, True),
        ([10] * 10, TYPICAL, 0.9, False),
        ([60, 20, *[2] * 10], TYPICAL, 0.9, False),
    ],
)
def test_false_positive_rate(image_counts, quantiles, animal_variance, rounding):
    calibrations = calibrate_simulated_items(
        image_counts, quantiles, animal_variance, correlation=0, item_count=300, rounding=rounding
    )
    assert compute_pass_rate(calibrations) <= 0.025


@pytest.mark.parametrize(
    ("image_counts", "quantiles", "animal_variance", "correlation"),
    [
        ([1] * 100, TYPICAL, 0, 0.65),
        ([5] * 20, TYPICAL, 0.3, 0.65),
        ([30] * 10, TYPICAL, 0.3, 0.65),
        ([1] * 300, RARE, 0, 0.76),
    ],
)
def test_power_at_moderate_kappa(image_counts, quantiles, animal_variance, correlation):
    calibrations = calibrate_simulated_items(
        image_counts, quantiles, animal_variance, correlation, item_count=60
    )
    mean_kappa = np.mean([calibration.kappa for calibration in calibrations])
    assert mean_kappa == pytest.approx(0.5, abs=0.05)
    assert compute_pass_rate(calibrations) >= 0.9


def test_kappa_is_out_of_fold():
    # A threshold between the two animals is perfect, but cannot be fitted on either one alone.
    labels = np.repeat([0.0, 1.0], 5)
    assert calibrate_item(labels, labels, list("aaaaabbbbb"), 2).kappa == -1


def test_no_kappa_with_one_animal():
    (calibration,) = calibrate_simulated_items([50], UNIFORM, 0, correlation=0.99, item_count=1)
    assert calibration.kappa is None
