from itertools import groupby

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from equinet.io.video import UnreadableVideoError, read_frames, read_frames_at
from equinet.io.video_decoding import compute_sample_index, decode_timed_frames
from tests.clips import (
    make_moving_frames,
    write_concatenated_stream,
    write_stream,
    write_stream_with_lost_packet,
)

SOURCE_FPS = 25
B_FRAME_OPTIONS = {"x264-params": "bframes=3:b-adapt=0:scenecut=0", "g": "30"}


def read_all_frames(path):
    return list(read_frames(path, SOURCE_FPS))


def get_timestamps(frames):
    """Return the frames' times in units of 1 / `SOURCE_FPS` seconds."""
    return [round(SOURCE_FPS * frame.time_s, 2) for frame in frames]


def get_gap_notes(frames):
    return [frame.gap_note for frame in frames if frame.gap_note]


def write_interlaced_stream(directory):
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[::2, 0:8] = pixels[1::2, 8:16] = 255  # A bar that moves between the two fields.
    frames = [np.roll(pixels, 16 * index, 1) for index in range(25)]
    options = {"flags": "+ildct+ilme", "crf": "5"}
    return write_stream(directory / "interlaced.mts", frames, options=options)


def write_raw_h264_stream(directory):
    return write_stream(directory / "a.h264", make_moving_frames(45))


def write_mpeg2_stream(directory):
    return write_stream(directory / "a.mpg", make_moving_frames(45), "mpeg2video", {"bf": "2"})


def write_open_gop_stream(directory):
    options = {"x264-params": "open-gop=1"}
    return write_stream(directory / "a.mp4", make_moving_frames(45), options=options)


@pytest.mark.parametrize("is_flipped", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_display_matrix_is_applied(tmp_path, degrees, is_flipped):
    stored_pixels = np.zeros((48, 64, 3), np.uint8)
    stored_pixels[:16, :32] = 255
    path = write_stream(
        tmp_path / "a.mp4",
        [stored_pixels],
        configure_stream=lambda stream: stream.set_display_rotation(degrees, is_flipped),
    )
    expected_pixels = np.rot90(stored_pixels, degrees // 90)
    if is_flipped:
        expected_pixels = np.fliplr(expected_pixels)
    pixels = read_all_frames(path)[0].image.pixels
    np.testing.assert_array_equal(pixels > 127, expected_pixels > 127)


@pytest.mark.parametrize("suffix", ["ts", "h264", "avi", "flv", "mpg", "mkv"])
def test_frame_times_with_and_without_stored_timestamps(tmp_path, suffix):
    frames = read_all_frames(write_stream(tmp_path / f"a.{suffix}", make_moving_frames(30)))
    assert get_timestamps(frames) == list(range(30))
    assert not any(frame.gap_note or frame.corruption_note for frame in frames)


def test_time_continues_across_concatenated_clips(tmp_path):
    frames = read_all_frames(write_concatenated_stream(tmp_path))
    assert get_timestamps(frames) == list(range(60))
    assert frames[30].gap_note == "the video's clock starts again at 1.2 s"


def test_pause_is_preserved_and_reported(tmp_path):
    frame_pts = [*range(10), *range(60, 70)]
    path = write_stream(tmp_path / "a.ts", make_moving_frames(20), frame_pts=frame_pts)
    frames = read_all_frames(path)
    assert get_timestamps(frames) == frame_pts
    assert get_gap_notes(frames) == ["no frames from 0.4 to 2.4 s"]


@pytest.mark.parametrize(
    ("suffix", "expected_notes"), [("ts", ["no frames from 0.4 to 0.6 s"]), ("mkv", [])]
)
def test_short_gap_is_reported_only_at_constant_frame_rate(tmp_path, suffix, expected_notes):
    frame_pts = [*range(10), *range(15, 25)]
    path = write_stream(tmp_path / f"a.{suffix}", make_moving_frames(20), frame_pts=frame_pts)
    assert get_gap_notes(read_all_frames(path)) == expected_notes


def test_lost_packet_drops_only_affected_frames(tmp_path):
    frames = read_all_frames(write_stream_with_lost_packet(tmp_path))
    timestamps = get_timestamps(frames)
    missing_timestamps = set(range(60)) - set(timestamps)
    assert 1 <= len(missing_timestamps) <= 2
    assert timestamps[-1] == 59
    notes = " ".join(frame.corruption_note for frame in frames)
    assert all(f"{timestamp / SOURCE_FPS:.2f} s" in notes for timestamp in missing_timestamps)


def test_wmv_with_longer_audio_is_not_truncated(tmp_path):
    path = write_stream(tmp_path / "a.wmv", make_moving_frames(50), "wmv2", audio_duration_s=3)
    assert get_timestamps(read_all_frames(path)) == list(range(50))


def test_interlaced_frames_are_deinterlaced(tmp_path):
    frames = read_all_frames(write_interlaced_stream(tmp_path))
    assert get_timestamps(frames) == list(range(25))
    interior_rows = frames[10].image.pixels[8:-8].astype(int)
    assert np.abs(np.diff(interior_rows, axis=0)).mean() < 5  # 64 without deinterlacing.


def test_hdr_is_converted_to_srgb(tmp_path):
    srgb_color = np.array([150, 75, 35])
    to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
    # BT.2408 puts reference white at 203 of 1000 nits.
    linear_color = 0.203 * (to_bt2020 @ (srgb_color / 255) ** 2.4)
    luminance = linear_color @ [0.2627, 0.678, 0.0593]
    hlg_color = 255 * np.sqrt(3 * linear_color * luminance ** (-1 / 6))
    assert np.abs(hlg_color - srgb_color).max() > 20

    def set_hlg_bt2020(stream):
        stream.cctx.color_trc, stream.cctx.color_primaries = 18, 9

    pixels = np.full((48, 64, 3), hlg_color).astype(np.uint8)
    path = write_stream(tmp_path / "a.mp4", [pixels], configure_stream=set_hlg_bt2020)
    np.testing.assert_allclose(read_all_frames(path)[0].image.pixels[20, 20], srgb_color, atol=7)


@pytest.fixture(
    scope="module",
    params=[
        write_concatenated_stream,
        write_interlaced_stream,
        write_raw_h264_stream,
        write_mpeg2_stream,
        write_open_gop_stream,
    ],
)
def decoded_video(request, tmp_path_factory):
    """The path of a video with several keyframes, and all its frames."""
    path = request.param(tmp_path_factory.mktemp("video"))
    frames = read_all_frames(path)
    assert frames[-1].position.keyframe_packet_index >= 8
    return path, frames


def test_resuming_from_any_frame_matches_full_read(decoded_video):
    path, frames = decoded_video
    for start_index, start_frame in enumerate(frames):
        _, *resumed_frames = read_frames(path, SOURCE_FPS, start_frame.position)
        for actual, expected in zip(resumed_frames, frames[start_index + 1 :], strict=True):
            assert actual._replace(image=None) == expected._replace(image=None)
            np.testing.assert_array_equal(actual.image.pixels, expected.image.pixels)


def test_random_access_matches_full_read(decoded_video):
    path, frames = decoded_video
    for requested_frames in (frames, frames[::7], [frames[-1], frames[1]]):
        images = dict(read_frames_at(path, [frame.position for frame in requested_frames]))
        assert len(images) == len(requested_frames)
        for frame in requested_frames:
            np.testing.assert_array_equal(images[frame.position].pixels, frame.image.pixels)


@pytest.fixture(scope="module")
def intact_video_paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("videos")
    return [
        write_stream(directory / f"a.{suffix}", make_moving_frames(20))
        for suffix in ("mp4", "mkv", "ts", "avi", "h264")
    ]


@given(st.integers(0, 10_000))
def test_corrupt_file_yields_ordered_frames_or_raises(intact_video_paths, seed):
    rng = np.random.default_rng(seed)
    intact_path = intact_video_paths[seed % len(intact_video_paths)]
    content = np.fromfile(intact_path, np.uint8)
    content[rng.integers(0, len(content), 30)] = rng.integers(0, 256, 30)
    corrupt_path = intact_path.with_stem("corrupt")
    content.tofile(corrupt_path)
    times_s = []
    try:
        times_s.extend(frame.time_s for frame in read_frames(corrupt_path, SOURCE_FPS))
    except UnreadableVideoError as error:
        assert str(error)
    else:
        assert times_s
    assert times_s == sorted(set(times_s))


@pytest.mark.parametrize("fps", [1, 4, 5, 11])
@pytest.mark.parametrize(
    ("options", "frame_pts"),
    [
        ({}, range(90)),
        ({}, [*range(31), *range(60, 78), *range(100, 182, 2)]),
        ({"x264-params": "bframes=3:b-adapt=0:b-pyramid=none:open-gop=1"}, range(90)),
        ({"flags": "+ildct+ilme"}, range(90)),
    ],
)
def test_frame_skipping_does_not_change_sampled_frames(tmp_path, options, frame_pts, fps):
    path = write_stream(
        tmp_path / "a.mp4",
        make_moving_frames(90),
        options=B_FRAME_OPTIONS | options,
        frame_pts=frame_pts,
    )
    all_frames = read_all_frames(path)
    assert get_timestamps(all_frames) == list(frame_pts)
    intervals = groupby(all_frames, lambda frame: compute_sample_index(frame.time_s, fps))
    expected_frames = [next(interval_frames) for _, interval_frames in intervals]

    sampled_frames = list(read_frames(path, fps))
    _, *resumed_frames = read_frames(path, fps, sampled_frames[1].position)
    for actual_frames in (sampled_frames, sampled_frames[:2] + resumed_frames):
        for actual, expected in zip(actual_frames, expected_frames, strict=True):
            assert actual.position == expected.position
            np.testing.assert_array_equal(actual.image.pixels, expected.image.pixels)
    assert get_gap_notes(sampled_frames) == get_gap_notes(all_frames)


@pytest.mark.parametrize(("fps", "min_count", "max_count"), [(25, 90, 90), (5, 45, 65)])
def test_unsampled_non_reference_frames_are_not_decoded(tmp_path, fps, min_count, max_count):
    path = write_stream(tmp_path / "a.mp4", make_moving_frames(90), options=B_FRAME_OPTIONS)
    with av.open(path) as container:
        frames = list(decode_timed_frames(container.streams.video[0], fps, None, pytest.fail))
    assert min_count <= len(frames) <= max_count
