"""A row without a box gets a head only if that head is the subject of the image."""

import pytest

from tests.scripted import make_head_prediction, make_sheet_row, run_scripted_prediction
from tests.support import read_csv_rows

# Horizontal shifts that put a scripted head 1 to 2, and over 2, head lengths off-center.
OFF_CENTER_SHIFT_PX, PERIPHERAL_SHIFT_PX = 150, 1000


def run_predict(directory, file_name, heads):
    rows = [make_sheet_row(file_name, "Bella", "2026-03-01")]
    return run_scripted_prediction(directory, {file_name: heads}, rows, options="")


@pytest.mark.parametrize("file_name", ["a.jpg", "a.mp4"])
@pytest.mark.parametrize(
    ("shift_px", "animal_id", "has_note"),
    [(0, "Bella", False), (OFF_CENTER_SHIFT_PX, "Bella", True), (PERIPHERAL_SHIFT_PX, "", True)],
)
def test_animal_id_depends_on_framing(tmp_path, capsys, file_name, shift_px, animal_id, has_note):
    heads = [make_head_prediction(x_offset=shift_px)]
    output_directory = run_predict(tmp_path, file_name, heads if file_name == "a.jpg" else [heads])
    (row,) = read_csv_rows(output_directory / "predictions.csv")
    assert row["animal_id"] == animal_id
    assert ("neighbour's" in row["note"]) is has_note
    assert ("neighbour's" in capsys.readouterr().out) is has_note


def test_neighbor_does_not_continue_timeline(tmp_path):
    subject = make_head_prediction(track=0)
    neighbor = make_head_prediction(track=1, x_offset=PERIPHERAL_SHIFT_PX, ears=2)
    frames = [[subject]] * 5 + [[neighbor]] * 5
    rows = read_csv_rows(run_predict(tmp_path, "a.mp4", frames) / "timeline.csv")
    assert [(row["ears_grade"], row["gap"]) for row in rows if row["animal_id"]] == [
        ("0", ""),
        ("", "the head in view may be a neighbour's"),
    ]


def test_track_keeps_animal_id_at_frame_edge(tmp_path):
    shifts_px = (PERIPHERAL_SHIFT_PX, 0, PERIPHERAL_SHIFT_PX)
    frames = [[make_head_prediction(x_offset=shift_px)] for shift_px in shifts_px]
    rows = read_csv_rows(run_predict(tmp_path, "a.mp4", frames) / "predictions.csv")
    assert [(row["animal_id"], row["note"]) for row in rows] == [("Bella", "")] * 3
