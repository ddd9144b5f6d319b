import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from equinet.anatomy.pose import View
from equinet.anatomy.regions import AlignedHead, add_landmark_noise, compute_eye_nostril_distance
from equinet.geometry.affine import build_flip_matrix
from tests.anatomy.support import (
    FACE28,
    SCHEMES,
    SEEDS,
    make_synthetic_head,
    sample_similarity_matrix,
)


@given(
    SEEDS,
    st.sampled_from([View.TILTED, View.PROFILE]),
    st.sampled_from(list(SCHEMES)),
    st.booleans(),
)
def test_alignment_is_invariant_to_similarity_and_flip(seed, view, scheme_name, is_flipped):
    head, scheme = make_synthetic_head(view, scheme_name), SCHEMES[scheme_name]
    matrix = sample_similarity_matrix(np.random.default_rng(seed))
    if is_flipped:
        matrix = matrix @ build_flip_matrix(0)
    landmarks = AlignedHead.from_head(head.apply_transform(matrix, scheme), scheme).landmarks
    expected_landmarks = AlignedHead.from_head(head, scheme).landmarks
    np.testing.assert_allclose(landmarks, expected_landmarks, atol=1e-8)
    assert compute_eye_nostril_distance(scheme.views[view], landmarks) == pytest.approx(1)


def test_landmark_noise_is_bounded_by_noise_level():
    head = make_synthetic_head(View.FRONTAL)
    noisy_landmarks = add_landmark_noise(head, FACE28, 0.06, np.random.default_rng(0))
    max_offset_px = np.abs(noisy_landmarks - head.landmarks).max()
    distance_px = AlignedHead.from_head(head, FACE28).eye_nostril_distance_px
    assert 0.05 < max_offset_px / distance_px <= 0.06
