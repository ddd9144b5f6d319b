import numpy as np
import pytest

from equinet.anatomy.pose import Pose, View
from equinet.anatomy.scheme import LandmarkLayout, Scheme
from equinet.geometry.affine import build_flip_matrix
from tests.anatomy.support import FACE28, SCHEMES, make_synthetic_head

PROFILE_ENTRY = FACE28.definition["views"]["profile"]


@pytest.fixture(scope="module")
def profile_scheme():
    return Scheme.from_definition(FACE28.definition | {"views": {"profile": PROFILE_ENTRY}})


def test_undefined_view_has_empty_layout(profile_scheme):
    empty_layout = LandmarkLayout((), (), (), ())
    assert profile_scheme.get_layout(Pose.TILTED_RIGHT) == empty_layout
    assert profile_scheme.views[View.FRONTAL] == empty_layout
    assert list(profile_scheme.views) == [View.PROFILE]


def test_defined_view_keeps_its_layout(profile_scheme):
    assert profile_scheme.get_layout(Pose.PROFILE_RIGHT) == FACE28.get_layout(Pose.PROFILE_RIGHT)


def test_undefined_view_has_flip_indices(profile_scheme):
    np.testing.assert_array_equal(
        profile_scheme.get_flip_indices(View.FRONTAL), FACE28.get_flip_indices(View.FRONTAL)
    )


def test_unknown_view_is_rejected():
    with pytest.raises(ValueError, match="one or more of frontal"):
        Scheme.from_definition(FACE28.definition | {"views": {"side": PROFILE_ENTRY}})


def test_mirror_pairs_are_derived_from_mean_shape():
    head = make_synthetic_head(View.FRONTAL, "utrecht")
    scheme = SCHEMES["utrecht"].derive_mirror_pairs(View.FRONTAL, head.landmarks)
    assert not scheme.unpaired_views
    flipped_head = head.apply_transform(build_flip_matrix(0), scheme)
    np.testing.assert_allclose(flipped_head.landmarks, head.landmarks, atol=1e-3)
    assert [len(layout.points) for layout in scheme.views.values()] == [54, 44, 45]
