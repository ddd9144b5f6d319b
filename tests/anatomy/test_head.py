import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from equinet.anatomy.head import Head
from equinet.anatomy.pose import POSES, Pose, View
from equinet.geometry import boxes
from equinet.geometry.affine import build_flip_matrix
from tests.anatomy.support import FACE28, SCHEMES, SEEDS, make_synthetic_head


@given(SEEDS, st.sampled_from(POSES), st.sampled_from(list(SCHEMES.values())))
def test_double_flip_is_identity(seed, pose, scheme):
    rng, point_count = np.random.default_rng(seed), len(scheme.point_names)
    missing_mask = rng.random((point_count, 1)) < 0.2
    landmarks = np.where(missing_mask, np.nan, rng.uniform(0, 99, (point_count, 2)))
    box = boxes.compute_bounding_box(landmarks)
    head = Head(box, pose, landmarks, landmark_conf=rng.random(point_count))
    flipped_head = head.apply_transform(build_flip_matrix(100), scheme)
    restored_head = flipped_head.apply_transform(build_flip_matrix(100), scheme)
    assert (flipped_head.pose, restored_head.pose) == (pose.mirrored_pose, pose)
    np.testing.assert_allclose(restored_head.landmarks, landmarks)
    np.testing.assert_allclose(restored_head.box, head.box)
    np.testing.assert_array_equal(restored_head.landmark_conf, head.landmark_conf)


def test_flip_swaps_left_and_right_points():
    head = make_synthetic_head(View.PROFILE)
    flipped_head = head.apply_transform(build_flip_matrix(0), FACE28)
    left_index = FACE28.point_names.index("left_eye_top")
    right_index = FACE28.point_names.index("right_eye_top")
    assert flipped_head.pose is Pose.PROFILE_RIGHT
    assert np.isnan(flipped_head.landmarks[left_index]).all()
    np.testing.assert_allclose(
        flipped_head.landmarks[right_index], head.landmarks[left_index] * [-1, 1]
    )
