"""The timelines, tracks and moments that `equinet predict` writes for a sheet of animals."""

import pytest
from PIL import ExifTags, Image

from tests.scripted import make_head_prediction, make_sheet_row, run_scripted_prediction
from tests.support import read_csv_rows


def read_timeline_columns(output_directory, *columns):
    """Return each row of timeline.csv as a tuple of its row in `columns`."""
    rows = read_csv_rows(output_directory / "timeline.csv")
    return [tuple(row[column] for column in columns) for row in rows]


def test_videos_and_images_share_timeline(tmp_path):
    heads_by_file = {
        "late.mp4": [[make_head_prediction(ears=2)]] * 5 + [[]] * 5,
        "early.mp4": [
            [make_head_prediction(ears=1)],
            [make_head_prediction()],
            [make_head_prediction(ears=1)],
            [make_head_prediction(withheld_reason="a reason")],
            [],
        ],
        "a.jpg": [make_head_prediction(ears=1)],
    }
    rows = [
        make_sheet_row("late.mp4", "Bella", "2026-03-02 00:00:02"),
        make_sheet_row("early.mp4", "bella", "2026-03-01 23:59:59"),
        make_sheet_row("a.jpg", "Bella", "2026-03-02 00:00:01"),
    ]
    output_directory = run_scripted_prediction(tmp_path, heads_by_file, rows, options="")
    assert read_timeline_columns(
        output_directory, "timeline", "start", "readable_share", "gap", "ears_score"
    ) == [
        ("Bella", "2026-03-01 23:59:59", "0.6", "", "0.667"),
        ("Bella", "2026-03-02 00:00:00", "", "not recorded", ""),
        ("Bella", "2026-03-02 00:00:01", "1", "", "1"),
        ("Bella", "2026-03-02 00:00:02", "1", "", "2"),
        ("Bella", "2026-03-02 00:00:03", "0", "no head found", ""),
    ]
    assert read_timeline_columns(output_directory, "ears_highest_grade", "ears_highest_file")[
        3
    ] == ("2", "late.mp4")
    assert {track["animal_id"] for track in read_csv_rows(output_directory / "tracks.csv")} == {
        "Bella"
    }


def test_eight_hour_video_has_five_minute_bins(tmp_path):
    frames = [[make_head_prediction(index, ears=index % 3)] for index in range(288)]
    output_directory = run_scripted_prediction(
        tmp_path,
        {"a.mp4": frames},
        [make_sheet_row("a.mp4", "A", "2026-03-01 22:00")],
        fps=0.01,
        options="",
    )
    bins = read_timeline_columns(output_directory, "end", "frames", "ears_score")
    assert (len(bins), bins[-1][0]) == (96, "2026-03-02 06:00:00")
    assert {time_bin[1:] for time_bin in bins} == {("3", "1")}


def test_undated_videos_are_concatenated(tmp_path):
    heads_by_file = {
        "a.mp4": [[make_head_prediction()]] * 7,
        "b.mp4": [[make_head_prediction(ears=2)]] * 5,
    }
    output_directory = run_scripted_prediction(
        tmp_path, heads_by_file, [make_sheet_row(name, "A") for name in heads_by_file], options=""
    )
    assert read_timeline_columns(output_directory, "start", "start_s", "ears_grade") == [
        ("", "0", "0"),
        ("", "1", "0"),
        ("", "2", "2"),
    ]


@pytest.mark.parametrize(
    ("sheet_date", "expected_start"),
    [("", "03-01 22:30"), ("2026-03-01", "03-01 22:30"), ("2026-03-05 08:00", "03-05 08:00")],
)
def test_exif_supplies_missing_time(tmp_path, sheet_date, expected_start):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2026:03:01 22:30:05"
    Image.new("RGB", (64, 48)).save(tmp_path / "a.jpg", exif=exif)
    output_directory = run_scripted_prediction(
        tmp_path,
        {"a.jpg": [make_head_prediction()]},
        [make_sheet_row("a.jpg", "A", sheet_date)],
        options="",
    )
    assert read_timeline_columns(output_directory, "start") == [(f"2026-{expected_start}:00",)]


def test_invalid_date_does_not_stop_grading(tmp_path, capsys):
    output_directory = run_scripted_prediction(
        tmp_path,
        {"a.mp4": [[make_head_prediction()]]},
        [make_sheet_row("a.mp4", "A", "day 3")],
        options="",
    )
    assert read_timeline_columns(output_directory, "start", "ears_grade") == [("", "0")]
    assert "'day 3' is not a date" in capsys.readouterr().out


TWO_HORSE_FRAMES = (
    [[make_head_prediction(0)]] * 5
    + [[make_head_prediction(0), make_head_prediction(1, 1000, ears=2)]] * 5
    + [[make_head_prediction(1, 1000, ears=2)]] * 5
)


def test_two_horses_without_boxes_are_unmatched(tmp_path):
    output_directory = run_scripted_prediction(
        tmp_path, {"a.mp4": TWO_HORSE_FRAMES}, [make_sheet_row("a.mp4", "A")], options=""
    )
    for name in ("predictions.csv", "tracks.csv"):
        assert {row["animal_id"] for row in read_csv_rows(output_directory / name)} == {""}
    assert read_timeline_columns(
        output_directory, "timeline", "gap", "ears_score", "max_heads"
    ) == [
        *[("A", "several horses in view", "", "0")] * 3,
        ("a.mp4", "", "0", "1"),
        ("a.mp4", "", "1", "2"),
        ("a.mp4", "", "2", "1"),
    ]


def test_boxes_match_tracks_to_animals(tmp_path):
    rows = [
        make_sheet_row("a.mp4", animal_id, box_x0=left, box_y0=0, box_x1=left + 900, box_y1=900)
        for animal_id, left in (("A", 0), ("B", 1000))
    ]
    output_directory = run_scripted_prediction(
        tmp_path, {"a.mp4": TWO_HORSE_FRAMES}, rows, options=""
    )
    track_animal_pairs = {
        (row["track"], row["animal_id"])
        for row in read_csv_rows(output_directory / "predictions.csv")
    }
    assert track_animal_pairs == {("0", "A"), ("1", "B")}
    assert read_timeline_columns(output_directory, "timeline", "ears_score") == [
        *zip("AAABBB", ["0", "0", "", "", "2", "2"], strict=True)
    ]


def test_reused_moment_id_is_split_by_time(tmp_path):
    times = ["2026-03-01 23:59", "2026-03-02 00:01", "2026-03-02 18:00", "2026-03-05", ""]
    heads_by_file = {f"{n}.jpg": [make_head_prediction()] for n in range(5)}
    rows = [
        make_sheet_row(name, "A", time, moment_id=1)
        for name, time in zip(heads_by_file, times, strict=True)
    ]
    moments = read_csv_rows(
        run_scripted_prediction(tmp_path, heads_by_file, rows, options="") / "moments.csv"
    )
    assert [(row["taken_at"], row["photos"]) for row in moments] == [
        (times[0], "2"),
        *((time, "1") for time in times[2:]),
    ]
