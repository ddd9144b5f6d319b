import numpy as np

from equinet.video.subject_track import SubjectTrackResolver

LEFT_BOX, RIGHT_BOX = np.array([0.0, 0, 200, 200]), np.array([400.0, 0, 450, 50])


def resolve_subject_tracks(frames, region_box=None):
    """Return the subject's track in each of `frames`, which maps time_s to {track: box}."""
    resolver = SubjectTrackResolver(region_box)
    for time_s, box_by_track in frames.items():
        resolver.add_frame(time_s, box_by_track)
    return [resolver.find_subject_track(*frame) for frame in frames.items()]


def test_false_detection_affects_only_its_frames():
    frames = {t: {0: LEFT_BOX, t: RIGHT_BOX} if t % 2 else {0: LEFT_BOX} for t in range(9)}
    assert resolve_subject_tracks(frames) == [0, None] * 4 + [0]


def test_single_head_near_multiple_animals_is_ambiguous():
    frames = {
        0: {0: LEFT_BOX},
        900: {1: LEFT_BOX},
        **{time_s: {2: LEFT_BOX, 3: RIGHT_BOX} for time_s in (1000, 1001, 1002)},
        1100: {4: LEFT_BOX},
        2000: {5: LEFT_BOX},
    }
    assert resolve_subject_tracks(frames) == [0, *[None] * 5, 5]


def test_remaining_animal_stays_ambiguous():
    frames = {t: {0: LEFT_BOX, 1: RIGHT_BOX} if t < 3 else {1: RIGHT_BOX} for t in range(1000)}
    assert set(resolve_subject_tracks(frames)) == {None}


def test_region_box_selects_subject():
    frames = {time_s: {0: LEFT_BOX, 1: RIGHT_BOX} for time_s in range(4)} | {4: {0: LEFT_BOX}}
    assert resolve_subject_tracks(frames, np.array([300.0, 0, 900, 600])) == [1, 1, 1, 1, None]
