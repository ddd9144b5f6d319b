"""Gaps and implausible dates on timelines."""

import re
from datetime import date, datetime, timedelta
from itertools import pairwise

import numpy as np
import pytest

from equinet.video.date_warnings import find_implausible_dates
from tests.scripted import make_head_prediction, make_sheet_row, run_scripted_prediction
from tests.support import read_csv_rows

DAILY_VISITS = [f"2026-03-0{day}" for day in range(1, 6)]


def predict_images(directory, times, options=""):
    """Predict one image of the same animal per entry of `times`. Return the output path."""
    heads_by_file = {
        f"{index}.jpg": [make_head_prediction(ears=index % 3)] for index in range(len(times))
    }
    rows = [
        make_sheet_row(name, "Bella", time) for name, time in zip(heads_by_file, times, strict=True)
    ]
    return run_scripted_prediction(directory, heads_by_file, rows, options=options)


@pytest.mark.parametrize("first_visit", ["2000-01-01", "2025-03-01"])
@pytest.mark.parametrize(("time", "bin_s"), [("", 86400), (" 09:30", 60)])
def test_gap_does_not_change_bin_size(tmp_path, first_visit, time, bin_s):
    times = [day + time for day in (first_visit, *DAILY_VISITS)]
    bins = read_csv_rows(predict_images(tmp_path, times) / "timeline.csv")
    assert [row["start"][: len(times[0])] for row in bins] == times
    assert {float(row["end_s"]) - float(row["start_s"]) for row in bins} == {bin_s}


def test_gap_between_videos_is_one_row(tmp_path):
    heads_by_file = {
        "a.mp4": [[make_head_prediction()]] * 10,
        "b.mp4": [[make_head_prediction(ears=2)]] * 5,
    }
    rows = [
        make_sheet_row("a.mp4", "A", "2025-03-01 10:00"),
        make_sheet_row("b.mp4", "A", "2026-03-01 10:00"),
    ]
    bins = read_csv_rows(
        run_scripted_prediction(tmp_path, heads_by_file, rows, options="") / "timeline.csv"
    )
    assert [(row["start"], row["end"], row["gap"]) for row in bins] == [
        ("2025-03-01 10:00:00", "2025-03-01 10:00:01", ""),
        ("2025-03-01 10:00:01", "2025-03-01 10:00:02", ""),
        ("2025-03-01 10:00:02", "2026-03-01 10:00:00", "not recorded"),
        ("2026-03-01 10:00:00", "2026-03-01 10:00:01", ""),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_each_image_is_counted_in_its_bin(tmp_path, seed):
    minutes = np.exp(np.random.default_rng(seed).uniform(0, 13, 130)).astype(int).tolist()
    times = [str(datetime(2024, 2, 3) + timedelta(minutes=offset)) for offset in minutes]
    bins = read_csv_rows(predict_images(tmp_path, times) / "timeline.csv")
    expected_counts = [sum(row["start"] <= time < row["end"] for time in times) for row in bins]
    assert [int(row["frames"]) for row in bins] == expected_counts
    assert sum(expected_counts) == len(times)
    assert 50 < len(bins) <= 101


def test_plot_separates_visits_after_gap(tmp_path):
    output_directory = predict_images(tmp_path, ["2000-01-01", *DAILY_VISITS], "--report")
    html = (output_directory / "report.html").read_text()
    positions = sorted(set(map(float, re.findall(r'<circle cx="([\d.]+)%"', html))))
    assert len(positions) == 6
    assert min(right - left for left, right in pairwise(positions)) > 5
    assert ">1 Jan 2000</text>" in html


def test_implausible_date_is_noted_in_each_output(tmp_path, capsys):
    output_directory = predict_images(tmp_path, ["2000-01-01", *DAILY_VISITS], "--report")
    note = "the date 2000-01-01 is typical of a reset clock"
    bins = read_csv_rows(output_directory / "timeline.csv")
    assert [note in row["note"] for row in bins] == [True] + [False] * 5
    assert f"0.jpg: {note}" in capsys.readouterr().out
    assert f"0.jpg: {note}" in (output_directory / "report.html").read_text()


@pytest.mark.parametrize(
    ("extra_dates", "reason"),
    [
        (["2025-03-01"], None),
        (["2026-01-01"], None),
        (["2026-06-02"], None),
        (["1999-07-14"], "is typical of a reset clock"),
        (["2062-03-02"], "is in the future"),
        (["2016-03-02"], "is far from the animal's other dates"),
        (["2025-01-01", "2025-01-02"] * 4, "is far from the animal's other dates"),
    ],
)
def test_find_implausible_dates(extra_dates, reason):
    dates = list(map(date.fromisoformat, DAILY_VISITS + extra_dates))
    expected = dict.fromkeys(dates[len(DAILY_VISITS) :], reason) if reason else {}
    assert find_implausible_dates(dates, today=date(2026, 6, 1)) == expected
