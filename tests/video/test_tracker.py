import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from equinet.video.tracker import Tracker


def make_box(left, top=0):
    return np.array([left, top, left + 100, top + 150], float)


@given(st.integers(10, 60), st.integers(0, 99))
def test_crossing_heads_keep_tracks(step_px, seed):
    tracker, rng = Tracker(timeout_s=2), np.random.default_rng(seed)
    head_track_pairs = set()
    for frame_index in range(600 // step_px):
        shift_px = step_px * frame_index
        boxes = [make_box(shift_px), make_box(600 - shift_px, 20)]
        head_indices = rng.permutation(2).tolist()
        tracks = tracker.assign_tracks([boxes[i] for i in head_indices], frame_index / 5)
        head_track_pairs.update(zip(head_indices, tracks, strict=True))
    assert len(head_track_pairs) == 2


def test_distance_or_timeout_starts_new_track():
    tracker = Tracker(timeout_s=2)
    assert tracker.assign_tracks([make_box(0)], time_s=0) == [0]
    assert tracker.assign_tracks([make_box(500)], time_s=0.2) == [1]
    assert tracker.assign_tracks([make_box(10)], time_s=1.5) == [0]
    assert tracker.assign_tracks([make_box(10)], time_s=4) == [2]
