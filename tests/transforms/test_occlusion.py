"""Degradations change a region, and distractors leave it intact."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from equinet.anatomy.scale import DegradationType
from equinet.transforms.occlusion import add_distractor, degrade_region

REGION_BOX = np.array([36.0, 38, 60, 58])
REGION_SLICE = np.s_[38:58, 36:60]
CHECKERBOARD = 200 * np.kron(np.indices((5, 6)).sum(axis=0) % 2, np.ones((4, 4)))[..., None]
TEXTURE_IMAGE = np.full((96, 96, 3), 60, np.uint8)
SEEDS = st.integers(0, 10**6)
# Motion blur along a diagonal leaves a checkerboard unchanged, so blur is excluded.
DEGRADATIONS = st.sampled_from(
    [degradation for degradation in DegradationType if degradation is not DegradationType.BLURRED]
)


def build_checkerboard_image():
    image = np.full((96, 96, 3), 120, np.uint8)
    image[REGION_SLICE] = CHECKERBOARD
    return image


@given(DEGRADATIONS, SEEDS)
def test_degradation_changes_region(degradation, seed):
    rng = np.random.default_rng(seed)
    image = degrade_region(build_checkerboard_image(), REGION_BOX, degradation, TEXTURE_IMAGE, rng)
    is_unchanged = np.abs(image[REGION_SLICE] - CHECKERBOARD).max(axis=-1) < 10
    is_bright_square = CHECKERBOARD[..., 0] > 0
    assert is_unchanged[is_bright_square].mean() <= 0.85


@given(SEEDS)
def test_distractor_preserves_region(seed):
    rng = np.random.default_rng(seed)
    image = add_distractor(build_checkerboard_image(), REGION_BOX, TEXTURE_IMAGE, rng)
    is_unchanged = image[REGION_SLICE] == CHECKERBOARD
    assert is_unchanged[4:-4, 4:-4].mean() > 0.95
