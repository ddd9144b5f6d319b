import numpy as np
import pytest
from PIL import Image

from equinet.anatomy.pose import Pose
from tests.clips import render_head_image
from tests.support import FORMAT_1_DIRECTORY, read_csv_rows, run_command, write_csv_rows


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """The results for three moments: two views of A, one view of A, and two heads for B."""
    directory = tmp_path_factory.mktemp("moments")
    photos = {
        "front.jpg": (render_head_image(Pose.FRONTAL), "A", "1", "2026-03-02"),
        "side.jpg": (render_head_image(), "A", "1", ""),
        "alone.jpg": (render_head_image(Pose.FRONTAL, seed=2), "A", "2", "2026-03-01"),
        "two.jpg": (np.hstack([render_head_image(Pose.FRONTAL)] * 2), "B", "1", "2026-03-01"),
    }
    rows = []
    for name, (pixels, animal_id, moment_id, taken_at) in photos.items():
        Image.fromarray(pixels).save(directory / name, quality=95)
        rows.append(
            {"image": name, "animal_id": animal_id, "moment_id": moment_id, "taken_at": taken_at}
        )
    sheet_path = write_csv_rows(directory / "a.csv", rows)
    options = ["--model", FORMAT_1_DIRECTORY, "--report", "--out", directory / "out"]
    run_command("predict", sheet_path, options)
    return directory / "out"


def test_moment_merges_photos(output_directory):
    moment = read_csv_rows(output_directory / "moments.csv")[0]
    assert (moment["photos"], moment["taken_at"]) == ("2", "2026-03-02")


def test_moment_prefers_lateral_view(output_directory):
    lateral_row = read_csv_rows(output_directory / "predictions.csv")[1]
    moment = read_csv_rows(output_directory / "moments.csv")[0]
    assert lateral_row["animal_id"] == "A"
    assert moment["ears"] == lateral_row["ears"]
    assert moment["ears_from"] == moment["mouth_from"] == "side.jpg"


def test_frontal_moment_lacks_mouth(output_directory):
    moment = read_csv_rows(output_directory / "moments.csv")[1]
    assert (moment["ears_from"], moment["mouth"]) == ("alone.jpg", "")


def test_ambiguous_photo_grades_no_moment(output_directory):
    _, _, moment = read_csv_rows(output_directory / "moments.csv")
    assert (moment["animal_id"], moment["ears"]) == ("B", "")
    head_rows = read_csv_rows(output_directory / "predictions.csv")[3:]
    assert [(row["animal_id"], "add a box" in row["note"]) for row in head_rows] == [("", True)] * 2


def test_timeline_has_row_per_animal_and_day(output_directory):
    rows = read_csv_rows(output_directory / "timeline.csv")
    assert [(row["timeline"], row["start"], row["frames"], row["gap"]) for row in rows] == [
        ("A", "2026-03-01 00:00:00", "1", ""),
        ("A", "2026-03-02 00:00:00", "2", ""),
        ("B", "2026-03-01 00:00:00", "1", "several horses in view"),
    ]
