"""The geometry feature vector: a head's shape and view, as an input of the region heads."""

import numpy as np

from equinet.anatomy.measurements import MEASUREMENT_NAMES, compute_measurements
from equinet.anatomy.pose import VIEWS
from equinet.anatomy.regions import AlignedHead
from equinet.anatomy.scheme import Scheme
from equinet.geometry.arrays import FloatArray, is_finite_point

# All but the last measurement, `head_size_px`, which depends on the image's resolution.
_MEASUREMENT_FEATURE_COUNT = len(MEASUREMENT_NAMES) - 1


def count_geometry_features(scheme: Scheme) -> int:
    """Return the length of the vector that `compute_geometry_features` returns for `scheme`."""
    landmark_feature_count = 3 * scheme.channel_count  # x, y and visibility
    return landmark_feature_count + _MEASUREMENT_FEATURE_COUNT + len(VIEWS)


def compute_geometry_features(aligned_head: AlignedHead) -> FloatArray:
    """Return the (features,) float32 geometry vector of a head.

    It concatenates the canonical landmark coordinates, their visibility mask, the measurements and
    the one-hot view. Coordinates and measurements are NaN where landmarks are not visible.
    """
    scheme = aligned_head.scheme
    points = np.full((scheme.channel_count, 2), np.nan)
    points[scheme.get_channel_indices(aligned_head.view)] = aligned_head.landmarks
    # Stored networks were trained with 0 for a measurement that the scheme has too few points for.
    measurements = compute_measurements(aligned_head, fill_value=0.0).to_array()
    one_hot_view = [aligned_head.view is view for view in VIEWS]
    return np.concatenate(
        [
            points.ravel(),
            is_finite_point(points),
            measurements[:_MEASUREMENT_FEATURE_COUNT],
            one_hot_view,
        ]
    ).astype(np.float32)


def compute_imputed_geometry_features(
    aligned_head: AlignedHead, fill_values: FloatArray
) -> FloatArray:
    """Return `compute_geometry_features` with each NaN replaced from (features,) `fill_values`."""
    features = compute_geometry_features(aligned_head)
    return np.where(np.isnan(features), fill_values, features).astype(np.float32)
