import cv2
import numpy as np
import pytest

from equinet import Pipeline
from equinet.anatomy.pose import Pose
from equinet.io.video import read_frames
from tests.clips import (
    render_head_image,
    write_clip,
    write_concatenated_stream,
    write_stream,
    write_stream_with_lost_packet,
)
from tests.support import FORMAT_1_DIRECTORY, read_csv_rows, run_command


def run_predict(video_path, options="", expected_status=0):
    """Predict into `out` beside the video. Return the rows of predictions.csv and of tracks.csv.

    The stored model's weights are the same on every machine.
    """
    output_directory = video_path.with_name("out")
    arguments = [video_path, "--model", FORMAT_1_DIRECTORY, "--out", output_directory]
    run_command("predict", arguments, options, expected_status=expected_status)
    prediction_rows = read_csv_rows(output_directory / "predictions.csv")
    return prediction_rows, read_csv_rows(output_directory / "tracks.csv")


def read_overlay_times(directory):
    return [frame.time_s for frame in read_frames(directory / "out/overlays/a.mp4", 100)]


def list_times_with_note(rows, fragment):
    return [row["time_s"] for row in rows if fragment in row["note"]]


@pytest.fixture(scope="module")
def blink_results(tmp_path_factory):
    """Rows and tracks of a clip with a blink, a blurred frame, and from 3 s on a closed eye."""
    open_eye, closed_eye = render_head_image(), render_head_image(orbital=2)
    frames = [open_eye] * 30 + [closed_eye] * 20
    frames[6:10] = [closed_eye] * 4
    frames[16] = cv2.blur(open_eye, (17, 1))
    return run_predict(write_clip(tmp_path_factory.mktemp("blink") / "a.mp4", frames))


def test_blink_withholds_only_eye(blink_results):
    rows, _ = blink_results
    assert list_times_with_note(rows, "orbital: a blink") == ["0.6", "0.8"]
    assert rows[3]["ears"] == rows[0]["ears"]


def test_blurred_frame_is_withheld(blink_results):
    rows, _ = blink_results
    assert list_times_with_note(rows, "blurred") == ["1.6"]
    assert rows[8]["ears"] == ""


def test_sustained_eye_closure_is_graded(blink_results):
    rows, _ = blink_results
    assert int(rows[0]["orbital"]) < int(rows[15]["orbital"])


def test_track_summarizes_graded_frames(blink_results):
    rows, (track,) = blink_results
    grades = [int(row["orbital"]) for row in rows if row["orbital"]]
    assert (int(track["orbital_frames"]), float(track["usable_share"])) == (22, 24 / 25)
    assert float(track["orbital_mean"]) == pytest.approx(np.mean(grades), abs=1e-3)
    assert float(track["orbital_sd"]) == pytest.approx(np.std(grades), abs=1e-3)


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_rotated_video_is_upright(tmp_path, rotation):
    pipeline = Pipeline.load(FORMAT_1_DIRECTORY)
    video_path = write_clip(tmp_path / "a.MOV", [render_head_image()] * 4, rotation=rotation)
    (expected_head,) = pipeline.predict(render_head_image())[0].heads
    frames = pipeline.predict(video_path)
    assert [(frame.time_s, frame.heads[0].track) for frame in frames] == [(0, 0), (0.2, 0)]
    np.testing.assert_allclose(frames[1].heads[0].box, expected_head.box, atol=4)


def test_variable_frame_rate_keeps_timestamps(tmp_path):
    times_s = [0, 0.05, 0.1, 0.25, 0.3, 1.33, 1.37, 1.45]
    video_path = write_clip(tmp_path / "a.mp4", [render_head_image()] * 8, times_s)
    rows, _ = run_predict(video_path, "--overlays")
    assert [float(row["time_s"]) for row in rows] == [0, 0.25, 1.33, 1.45]
    assert read_overlay_times(tmp_path) == [0, 0.25, 1.33, 1.45]


def test_two_tracks_survive_blank_frame(tmp_path):
    left_head, right_head = render_head_image(), render_head_image(Pose.FRONTAL)
    frames = [np.hstack([np.roll(left_head, i, 1), np.roll(right_head, -i, 1)]) for i in range(10)]
    frames[4] = np.full_like(frames[4], 128)
    rows, tracks = run_predict(write_clip(tmp_path / "a.mkv", frames))
    assert [row["time_s"] for row in rows if row["status"] == "no_head"] == ["0.4"]
    head_rows = [row for row in rows if row["track"]]
    left_tracks = {row["track"] for row in head_rows if float(row["box_x1"]) < 340}
    right_tracks = {row["track"] for row in head_rows if float(row["box_x1"]) >= 340}
    assert len(left_tracks) == len(right_tracks) == 1
    assert left_tracks != right_tracks
    assert [(track["frames"], track["usable_share"]) for track in tracks] == [("5", "0.8")] * 2


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_truncated_video_keeps_first_rows(tmp_path, suffix):
    frames = [np.roll(render_head_image(), shift, 1) for shift in range(30)]
    video_path = write_clip(tmp_path / f"a{suffix}", frames)
    content = video_path.read_bytes()
    video_path.write_bytes(content[: len(content) * 6 // 10])
    (*rows, last_row), (track,) = run_predict(video_path, expected_status=1)
    # Depending on where the file ends, its last frame may have a row as a corrupt frame.
    assert 5 <= sum(row["status"] == "ok" for row in rows) == int(track["frames"]) < 12
    assert last_row["status"] == "unreadable"
    assert "breaks off" in last_row["note"]


def test_non_utf8_title_is_ignored(tmp_path):
    video_path = write_clip(tmp_path / "a.mkv", [render_head_image()] * 4)
    content = video_path.read_bytes()
    assert b"Zoe" in content
    video_path.write_bytes(content.replace(b"Zoe", "Zoë".encode("cp1252")))
    rows, _ = run_predict(video_path)
    assert [row["status"] for row in rows] == ["ok", "ok"]


def test_playlist_is_not_followed(tmp_path):
    write_clip(tmp_path / "b.mkv", [render_head_image()] * 2)
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile b.mkv\n")
    (row,), tracks = run_predict(tmp_path / "a.mp4", expected_status=1)
    assert (row["status"], tracks) == ("unreadable", [])


def test_zero_fps_is_refused(tmp_path, capsys):
    run_command("predict", tmp_path / "a.mp4", "--fps 0", expected_status=2)
    assert "must be above 0" in capsys.readouterr().err


def test_head_without_landmarks_is_unusable(tmp_path, monkeypatch):
    monkeypatch.setattr("equinet.models.landmarks.predictor._MIN_RELATIVE_PEAK_HEIGHT", 100)
    _, (track,) = run_predict(write_clip(tmp_path / "a.mp4", [render_head_image()] * 8), "--report")
    assert (track["frames"], track["usable_share"]) == ("4", "0")
    (timeline_row,) = read_csv_rows(tmp_path / "out/timeline.csv")
    assert (timeline_row["readable_share"], timeline_row["ears_score"]) == ("0", "")


def test_lost_frames_get_one_row(tmp_path, capsys):
    video_path = write_stream_with_lost_packet(tmp_path)
    rows, _ = run_predict(video_path, "--report --overlays", expected_status=1)
    (error_row,) = [row for row in rows if row["status"] == "unreadable"]
    assert "(damaged)" in error_row["note"]
    assert error_row["note"] in capsys.readouterr().out
    assert len({row["time_s"] for row in rows if row["time_s"]}) == 12
    assert rows[-1]["time_s"] == "2.2"


def test_stream_restart_is_reported(tmp_path, capsys, caplog):
    video_path = write_concatenated_stream(tmp_path)
    rows, _ = run_predict(video_path)
    assert set(list_times_with_note(rows, "starts again")) == {"1.2"}
    assert "starts again at 1.2 s" in capsys.readouterr().out
    Pipeline.load(FORMAT_1_DIRECTORY).predict(video_path)
    assert "starts again at 1.2 s" in caplog.text


def test_multi_segment_overlay_keeps_timestamps(tmp_path):
    video_path = write_clip(tmp_path / "a.mp4", [render_head_image()] * 70)
    rows, _ = run_predict(video_path, "--fps 10 --overlays")
    assert read_overlay_times(tmp_path) == [float(row["time_s"]) for row in rows]


def test_overlay_size_is_constant_across_resolution_change(tmp_path):
    large_stream = write_stream(tmp_path / "0.ts", [render_head_image()] * 40)
    small_stream = write_stream(tmp_path / "1.ts", [render_head_image()[:200, :160].copy()] * 40)
    (tmp_path / "a.ts").write_bytes(large_stream.read_bytes() + small_stream.read_bytes())
    run_predict(tmp_path / "a.ts", "--fps 25 --overlays")
    sizes = [frame.image.size for frame in read_frames(tmp_path / "out/overlays/a.mp4", 25)]
    assert sizes == [sizes[0]] * 80


def test_previous_boxes_are_detection_candidates(tmp_path, monkeypatch):
    candidate_boxes, original_detect = [], Pipeline.detect_and_locate_heads

    def record_and_detect(pipeline, images, search_small_heads, boxes):
        candidate_boxes.extend(boxes)
        return original_detect(pipeline, images, search_small_heads, boxes)

    monkeypatch.setattr(Pipeline, "detect_and_locate_heads", record_and_detect)
    frames = [np.roll(render_head_image(), shift, 1) for shift in range(12)]
    frames[5] = np.full_like(frames[5], 128)
    video_path = write_clip(tmp_path / "a.mp4", frames)
    predictions = Pipeline.load(FORMAT_1_DIRECTORY).predict(video_path, fps=10)
    assert [len(boxes) for boxes in candidate_boxes] == [0, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1]
    for prediction, next_boxes in zip(predictions[:-1], candidate_boxes[1:], strict=True):
        assert next_boxes.tolist() == [head.box.tolist() for head in prediction.heads]


def test_grade_changes_only_for_sustained_movement(tmp_path):
    sustained_indices = list(range(12, 17))
    ears_back_indices = [5, *sustained_indices]
    frames = [render_head_image(ears=2 if i in ears_back_indices else 0) for i in range(24)]
    rows, _ = run_predict(write_clip(tmp_path / "a.mp4", frames, [i / 5 for i in range(24)]))
    changed_indices = [index for index, row in enumerate(rows) if row["ears"] != rows[0]["ears"]]
    assert changed_indices == sustained_indices
    scores = [float(row["ears_score"]) for row in rows]
    base_score, ears_back_score = scores[0], scores[14]
    expected_mean = base_score + (ears_back_score - base_score) * len(ears_back_indices) / 24
    assert np.mean(scores) == pytest.approx(expected_mean, abs=0.02)
