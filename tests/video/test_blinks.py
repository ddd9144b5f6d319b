import numpy as np
import pytest

from equinet.results.eye_state import EyeState
from equinet.video.blinks import is_blink

ORBITAL_THRESHOLDS = [0.41, 0.79]  # The starter's.
FRAME_COUNT = 4000
OPEN_EYE, CLOSED_EYE = EyeState(0.5, 0.2), EyeState(0.2, 1.5, True)


def simulate_eye(mean_score, score_std, correlation, blink_state=None):
    """Return three (frames,) arrays: the grades, the detected blinks and the true blinks.

    Args:
        mean_score: The score of the open eye.
        score_std: The standard deviation of the scores' noise.
        correlation: The correlation between the noise of the score and of the landmarks.
        blink_state: (opening, score) during a blink, which lasts two frames in every twenty.
    """
    score_noise, independent_noise = np.random.default_rng(0).normal(size=(2, FRAME_COUNT))
    true_blinks = (np.arange(FRAME_COUNT) % 20 < 2) & bool(blink_state)
    openings, scores = np.where(true_blinks[:, None], blink_state or 0, (0.5, mean_score)).T
    scores = scores + score_std * score_noise
    opening_noise = correlation * score_noise + np.sqrt(1 - correlation**2) * independent_noise
    openings = openings - 0.025 * opening_noise
    grades = np.digitize(scores, ORBITAL_THRESHOLDS)
    eyes = list(map(EyeState, openings.tolist(), scores.tolist(), grades == 2, strict=True))
    detected_blinks = [is_blink(eye, eyes[max(i - 5, 0) : i + 6]) for i, eye in enumerate(eyes)]
    return grades, np.array(detected_blinks), true_blinks


@pytest.mark.parametrize("correlation", [0, 0.8])
@pytest.mark.parametrize(
    ("mean_score", "score_std"), [(0.2, 0.23), (0.35, 0.06), (0.3, 0.4), (0.7, 0.2)]
)
def test_noise_does_not_bias_mean_grade(mean_score, score_std, correlation):
    grades, detected_blinks, _ = simulate_eye(mean_score, score_std, correlation)
    assert grades.mean() > 0.15
    assert grades[~detected_blinks].mean() == pytest.approx(grades.mean(), abs=0.01)


@pytest.mark.parametrize(
    ("blink_state", "score_std"),
    [((0.2, 1.5), 0.23), ((0.4, 1.1), 0.08)],
    ids=["landmarks close", "landmarks narrow"],
)
def test_removing_blinks_restores_mean_grade(blink_state, score_std):
    grades, detected_blinks, true_blinks = simulate_eye(0.3, score_std, 0.5, blink_state)
    open_eye_mean = grades[~true_blinks].mean()
    assert detected_blinks[true_blinks].mean() > 0.9
    assert grades[~detected_blinks].mean() == pytest.approx(open_eye_mean, abs=0.02)
    assert grades.mean() > open_eye_mean + 0.1


def test_sustained_closure_is_not_blink():
    assert not is_blink(CLOSED_EYE, [OPEN_EYE] * 5 + [CLOSED_EYE] * 6)


def test_brief_closure_is_blink():
    assert is_blink(CLOSED_EYE, [OPEN_EYE] * 6 + [CLOSED_EYE] * 5)


def test_hidden_eye_is_not_blink():
    assert not is_blink(EyeState(), [EyeState()] * 3)
