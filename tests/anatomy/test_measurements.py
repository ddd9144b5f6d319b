import copy
from dataclasses import replace

import numpy as np
import pytest

from equinet.anatomy.measurements import MEASUREMENT_NAMES, compute_measurements
from equinet.anatomy.pose import VIEWS, View
from equinet.anatomy.regions import AlignedHead
from equinet.anatomy.scheme import Scheme
from equinet.anatomy.shape_features import (
    compute_imputed_geometry_features,
    count_geometry_features,
)
from tests.anatomy.support import FACE28, make_synthetic_head

EYE_POINTS = {"inner": (-0.1, 0), "outer": (0.1, 0), "top": (0, -0.05), "bottom": (0, 0.05)}
NOSTRIL_POINTS = {"top": (0, 0.85), "bottom": (0, 1.15), "outer": (0.1, 1), "inner": (-0.1, 1)}
# The points per region, and the expected eye opening, nostril width and nostril length.
POINT_COUNT_CASES = [
    (4, [0.5, 0.2, 0.3]),
    (2, [np.nan, np.nan, 0.3]),
    (1, [np.nan, np.nan, np.nan]),
]


def measure_head(head):
    return compute_measurements(AlignedHead.from_head(head, FACE28))


def make_profile_head(point_count):
    """Return a head whose scheme has only the first `point_count` eye and nostril points."""
    definition = copy.deepcopy(FACE28.definition)
    regions = definition["views"]["profile"]["regions"]
    landmarks = np.full((28, 2), np.nan)
    for part, coordinates in (("eye", EYE_POINTS), ("nostril", NOSTRIL_POINTS)):
        names = [f"left_{part}_{suffix}" for suffix in coordinates]
        regions[part] = {"part": part, "points": names[:point_count]}
        landmarks[[definition["points"].index(name) for name in names]] = list(coordinates.values())
    return AlignedHead(Scheme.from_definition(definition), View.PROFILE, np.eye(3), landmarks, 50.0)


@pytest.mark.parametrize("view", list(View))
def test_measurements_change_with_grades(view):
    relaxed = measure_head(make_synthetic_head(view))
    tense = measure_head(make_synthetic_head(view, ears=2, orbital=2, nostrils=2))
    assert tense.ear_angle > relaxed.ear_angle + 20
    assert tense.eye_opening < relaxed.eye_opening / 2
    assert tense.nostril_width > 2 * relaxed.nostril_width


def test_occluded_eye_is_not_measured():
    confidences = np.array(["eye" not in name for name in FACE28.point_names], float)
    head = replace(make_synthetic_head(View.PROFILE), landmark_conf=confidences)
    measurements = measure_head(head)
    assert np.isnan(measurements.eye_opening)
    assert measurements.nostril_width > 0


@pytest.mark.parametrize(("point_count", "expected"), POINT_COUNT_CASES)
def test_undefined_measurement_is_nan(point_count, expected):
    measurements = compute_measurements(make_profile_head(point_count))
    actual = [measurements.eye_opening, measurements.nostril_width, measurements.nostril_length]
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize(("point_count", "expected"), POINT_COUNT_CASES)
def test_undefined_measurement_is_zero_in_features(point_count, expected):
    head = make_profile_head(point_count)
    fill_values = np.full(count_geometry_features(head.scheme), 9.0)
    features = compute_imputed_geometry_features(head, fill_values)
    measurement_features = features[-len(VIEWS) - len(MEASUREMENT_NAMES) + 1 : -len(VIEWS)]
    # The ears are not visible, so their three measurements are imputed.
    np.testing.assert_allclose(measurement_features, [9, 9, 9, *np.nan_to_num(expected)], atol=1e-6)
