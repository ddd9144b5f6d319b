import numpy as np
import pytest

from equinet.anatomy.pose import View
from equinet.anatomy.regions import AlignedHead
from equinet.transforms.donkify import apply_thin_plate_spline, sample_donkey_landmarks
from tests.anatomy.support import FACE28, make_synthetic_head


@pytest.fixture(scope="module")
def horse_and_donkey_landmarks():
    head = AlignedHead.from_head(make_synthetic_head(View.FRONTAL), FACE28)
    return head.landmarks, sample_donkey_landmarks(head, np.random.default_rng(0))


def test_donkey_ears_are_longer(horse_and_donkey_landmarks):
    horse, donkey = horse_and_donkey_landmarks
    # Points 0 and 1 are the base and the tip of the left ear.
    assert np.linalg.norm(donkey[1] - donkey[0]) > 1.25 * np.linalg.norm(horse[1] - horse[0])


def test_spline_interpolates_control_points(horse_and_donkey_landmarks):
    horse, donkey = horse_and_donkey_landmarks
    np.testing.assert_allclose(apply_thin_plate_spline(horse, donkey, horse), donkey, atol=1e-6)
