from functools import partial

import pytest

from tests.annotations.format_builders import LEFT_POINTS, RIGHT_POINTS, build_deeplabcut_csv
from tests.annotations.import_helpers import (
    build_expected_row,
    get_import_error,
    import_rows,
    write_blank_images,
    write_file,
)

build_frame_row = partial(build_expected_row, clip_id="v")
FRAME, SECOND_FRAME = "labeled-data/v/img0.png", "labeled-data/v/img1.png"
CSV_PATH = "labeled-data/v/CollectedData_ann.csv"
MERGED_CSV_PATH = "training-datasets/iteration-0/UnaugmentedDataSet_horseJan4/CollectedData_ann.csv"


@pytest.fixture
def project(tmp_path):
    write_blank_images(tmp_path, FRAME, SECOND_FRAME)
    return tmp_path


def test_merged_training_copy_is_skipped(project, capsys):
    write_file(project / CSV_PATH, build_deeplabcut_csv({FRAME: [LEFT_POINTS]}))
    # The merged copy predates a correction.
    write_file(project / MERGED_CSV_PATH, build_deeplabcut_csv({FRAME: [RIGHT_POINTS]}))
    scores = write_file(project / "s.csv", "image,ears\nimg0.png,2\n")
    rows = import_rows(project, project, "--scores", scores)
    assert rows == [build_frame_row(None, LEFT_POINTS, FRAME, ears=2)]
    assert "Skipped 1 file (DeepLabCut's merged copy" in capsys.readouterr().out


def test_copied_file_is_deduplicated(project, capsys):
    for path in (CSV_PATH, CSV_PATH.replace("ann", "ann - Copy")):
        write_file(project / path, build_deeplabcut_csv({FRAME: [LEFT_POINTS]}))
    assert import_rows(project, project) == [build_frame_row(None, LEFT_POINTS, FRAME)]
    assert "Skipped 1 label (a duplicate of an earlier one)" in capsys.readouterr().out


def test_scorers_of_one_frame_become_raters(project):
    scorers = ("ann", "bo")
    for scorer in scorers:
        content = build_deeplabcut_csv({FRAME: [LEFT_POINTS]}, scorer=scorer)
        write_file(project / CSV_PATH.replace("ann", scorer), content)
    expected_rows = [build_frame_row(None, LEFT_POINTS, FRAME, rater=name) for name in scorers]
    assert import_rows(project, project) == expected_rows


@pytest.mark.parametrize(
    "points",
    [{"lips": (1, 2), "left_ear_tip": (9, 9)}, {n: (5, y) for n, (_, y) in LEFT_POINTS.items()}],
    ids=["two_points", "zero_width"],
)
def test_degenerate_points_are_skipped(project, capsys, points):
    frames = {FRAME: [LEFT_POINTS], SECOND_FRAME: [points]}
    write_file(project / CSV_PATH, build_deeplabcut_csv(frames))
    assert import_rows(project, project) == [
        build_frame_row(None, LEFT_POINTS, FRAME),
        build_frame_row(image=SECOND_FRAME),
    ]
    assert "its other labels are kept): img1.png." in capsys.readouterr().out


@pytest.fixture
def multi_animal_project(project):
    frames = {FRAME: [LEFT_POINTS, RIGHT_POINTS, {"lips": (1, 1)}]}
    write_file(project / CSV_PATH, build_deeplabcut_csv(frames, ["bella", "max", "single"]))
    return project


def test_individuals_become_animal_ids(multi_animal_project):
    rows = import_rows(multi_animal_project, multi_animal_project)
    assert [row["animal_id"] for row in rows] == ["bella", "max"]


def test_scores_join_by_individual(multi_animal_project):
    project = multi_animal_project
    scores = write_file(project / "s.csv", "image,animal_id,ears\nimg0,max,0\nimg0,Bella,2\n")
    assert import_rows(project, project, "--scores", scores) == [
        build_frame_row(None, RIGHT_POINTS, FRAME, animal_id="max", ears=0),
        build_frame_row(None, LEFT_POINTS, FRAME, animal_id="Bella", ears=2),
    ]


@pytest.fixture
def mismatched_scores(project):
    """A score sheet that names another animal than the project's labels."""
    write_file(project / CSV_PATH, build_deeplabcut_csv({FRAME: [LEFT_POINTS]}, ["bella"]))
    return write_file(project / "s.csv", "image,animal_id,ears\nimg0,max,0\n")


def test_scores_of_another_animal_do_not_join(project, mismatched_scores, capsys):
    assert import_rows(project, project, "--scores", mismatched_scores) == [
        build_frame_row(None, None, FRAME, animal_id="max", ears=0),
        build_frame_row(None, LEFT_POINTS, FRAME, animal_id="bella"),
    ]
    assert "name another animal" in capsys.readouterr().out


def test_rename_drops_individual_names(project, mismatched_scores):
    rows = import_rows(project, project, "--rename individual_name= --scores", mismatched_scores)
    assert rows == [build_frame_row(None, LEFT_POINTS, FRAME, animal_id="max", ears=0)]


def test_default_individual_name_is_not_an_animal_id(project):
    write_file(project / CSV_PATH, build_deeplabcut_csv({FRAME: [LEFT_POINTS]}, ["individual1"]))
    scores = write_file(project / "s.csv", "image,animal_id\nimg0,max\n")
    assert import_rows(project, project, "--scores", scores) == [
        build_frame_row(None, LEFT_POINTS, FRAME, animal_id="max", individual="individual1")
    ]


def test_frames_resolve_in_renamed_directory(project):
    frames = {"labeled-data/old/img0.png": [LEFT_POINTS]}
    write_file(project / CSV_PATH, build_deeplabcut_csv(frames))
    assert import_rows(project, project) == [build_frame_row(None, LEFT_POINTS, FRAME)]


def test_h5_only_labels_are_rejected(project, capsys):
    h5_path = write_file(project / "labeled-data/w/CollectedData_ann.h5", "")
    for source in (project, h5_path):
        message = get_import_error(project, source, capsys)
        assert f"{h5_path}: DeepLabCut's .h5 is not read" in message


def test_only_h5_file_without_csv_is_reported(project, capsys):
    write_file(project / "labeled-data/w/CollectedData_ann.h5", "")
    csv_path = write_file(project / CSV_PATH, build_deeplabcut_csv({FRAME: [LEFT_POINTS]}))
    write_file(csv_path.with_suffix(".h5"), "")
    assert len(import_rows(project, project)) == 1
    assert "Skipped 1 file (DeepLabCut's .h5 is not read" in capsys.readouterr().out
