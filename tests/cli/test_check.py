import json
import re
import shutil
import subprocess
import sys

import pytest
import yaml
from PIL import Image

from equinet.anatomy.scheme import Scheme
from equinet.io import table
from tests.support import read_dataset_rows, run_command, write_csv_rows


@pytest.fixture
def run_check(capsys):
    """Return a function that runs `check --json` on sheets and returns the parsed output."""

    def run_and_parse(*sheets, expected_status=0):
        run_command("check --json", list(sheets), expected_status=expected_status)
        return json.loads(capsys.readouterr().out)

    return run_and_parse


@pytest.fixture
def write_columns(small_dataset, tmp_path):
    """Return a function that writes a sheet from columns of cells, with one image per row."""
    image_paths = [row["image"] for row in read_dataset_rows(small_dataset)]

    def write_sheet(name="a.csv", **columns):
        rows = [
            {"image": image_paths[row_index], **dict(zip(columns, cells, strict=True))}
            for row_index, cells in enumerate(zip(*columns.values(), strict=True))
        ]
        return write_csv_rows(tmp_path / name, rows)

    return write_sheet


@pytest.fixture
def two_rater_rows(small_dataset):
    """Two raters grade three images, and disagree on the first. `[b]` looks like Rich markup."""
    image_paths = [row["image"] for row in read_dataset_rows(small_dataset)[:3]]
    return [
        {"image": image_path, "animal_id": index, "rater": rater, "ears": grades[index]}
        for rater, grades in (("Anna", "012"), ("[b]Ben", "212"))
        for index, image_path in enumerate(image_paths)
    ]


def test_json_keys(run_check, two_rater_rows, tmp_path):
    """Users' scripts read these keys, so they must not follow renamed dataclass fields."""
    shutil.copy(two_rater_rows[0]["image"], tmp_path / "copy.jpg")
    invalid_copy_row = two_rater_rows[0] | {"image": "copy.jpg", "ears": 7}
    sheet = write_csv_rows(tmp_path / "a.csv", [*two_rater_rows, invalid_copy_row])
    report = run_check(sheet, expected_status=2)
    assert list(report) == [
        *("scheme", "scale", "label_source", "counts", "agreement", "notes", "duplicates"),
        *("problems", "problem_count"),
    ]
    assert list(report["problems"][0]) == ["place", "column", "message"]
    assert list(report["duplicates"][0]) == ["images", "places", "animals", "splits", "identical"]
    agreement = report["agreement"]
    assert list(agreement) == [
        "heads",
        "animals",
        "items",
        "mean",
        "total_icc",
        "raters",
        "disputes",
    ]
    assert list(agreement["items"]["ears"]) == ["heads", "same_grade", "kappa", "icc"]
    assert list(agreement["mean"]) == ["heads", "same_grade", "kappa", "icc"]
    assert list(agreement["mean"]["kappa"]) == ["value", "low", "high", "n"]
    assert list(agreement["raters"]["Anna"]) == ["heads", "kappa", "difference", "tendency"]
    assert list(agreement["disputes"][0]) == ["image", "animal_id", "place", "gap", "ratings"]
    assert list(agreement["disputes"][0]["ratings"][0]) == ["rater", "grades"]


def test_json_is_printed_for_unreadable_sheet(run_check, tmp_path):
    (tmp_path / "a.csv").write_text("no,header\n")
    report = run_check(tmp_path / "a.csv", expected_status=2)
    assert list(report) == ["counts", "problems", "problem_count"]
    assert list(report["problems"][0]) == ["place", "column", "message"]
    assert report["counts"] == {}
    assert "no header" in report["problems"][0]["message"]


def test_duplicates_are_listed_with_animal_ids(run_check, small_dataset, tmp_path):
    rows = read_dataset_rows(small_dataset)[:6]
    shutil.copy(rows[0]["image"], tmp_path / "copy.jpg")
    Image.open(rows[2]["image"]).resize((280, 252)).save(tmp_path / "smaller.jpg", quality=75)
    rows += [rows[0] | {"image": "copy.jpg"}, rows[2] | {"image": "smaller.jpg", "animal_id": "x"}]
    rows.append(rows[4] | {"box_x0": "1", "animal_id": "a second head"})
    groups = run_check(write_csv_rows(tmp_path / "a.csv", rows))["duplicates"]
    assert [
        (group["identical"], group["images"][1], len(group["animals"])) for group in groups
    ] == [
        (True, "copy.jpg", 1),
        (False, "smaller.jpg", 2),
    ]


def test_oversized_sheet_is_rejected(small_dataset, monkeypatch, capsys):
    monkeypatch.setattr(table, "MAX_ROWS", 10)
    run_command("check", small_dataset, expected_status=2)
    assert "over the limit of 10 rows" in capsys.readouterr().err


def test_similar_ids_count_as_two_animals(run_check, write_columns):
    report = run_check(write_columns(animal_id=["007", "7", "7.0"]))
    assert report["counts"]["animals"] == 2
    assert "'007' and '7'" in report["notes"][0]


def test_similar_ids_must_share_a_split(run_check, write_columns):
    sheet = write_columns(animal_id=["007", "7"], split=["train", "test"])
    assert "may be one animal" in run_check(sheet, expected_status=2)["problems"][0]["message"]


def test_species_conflict_between_sheets_is_an_issue(run_check, write_columns):
    horse_sheet = write_columns("horses.csv", animal_id=range(40), species=["horse"] * 40)
    donkey_sheet = write_columns("donkeys.csv", animal_id=["1.0"], species=["donkeys"])
    (issue,) = run_check(horse_sheet, donkey_sheet, expected_status=2)["problems"]
    assert "'1' has species donkey here and horse" in issue["message"]


def test_frequent_species_conflict_is_an_issue(run_check, write_columns):
    sheet = write_columns(animal_id=["1", "1"], species=["horse", "donkey"])
    (issue,) = run_check(sheet, expected_status=2)["problems"]
    assert "'1' has species donkey here and horse" in issue["message"]


def test_rare_species_conflict_is_a_note(run_check, write_columns):
    sheet = write_columns(animal_id=[*range(40), 1], species=["horse"] * 40 + ["donkey"])
    assert "'1' has species donkey" in run_check(sheet)["notes"][0]


@pytest.mark.parametrize(("grades", "note_count"), [("12" * 10, 1), ("12" * 9 + "10", 0)])
def test_sheet_without_grade_0_is_noted(run_check, write_columns, grades, note_count):
    notes = run_check(write_columns(animal_id=range(20), ears=grades))["notes"]
    assert len(notes) == note_count
    assert all("coded from 1" in note for note in notes)


def test_percent_coordinates_are_an_issue(run_check, write_columns):
    box_columns = {"box_x0": [20] * 5, "box_y0": [10] * 5, "box_x1": [70] * 5, "box_y1": [95] * 5}
    sheet = write_columns(animal_id=range(5), **box_columns)
    (issue,) = run_check(sheet, expected_status=2)["problems"]
    assert "percentages" in issue["message"]


@pytest.fixture
def frontal_rows(small_dataset, tmp_path):
    """The frontal rows, with a dataset.yaml in `tmp_path` whose scheme has only that view."""
    definition = Scheme.load("face28").definition
    definition["views"] = {"frontal": definition["views"]["frontal"]}
    (tmp_path / "front.yaml").write_text(yaml.safe_dump(definition))
    (tmp_path / "dataset.yaml").write_text("scheme: front.yaml")
    return [row for row in read_dataset_rows(small_dataset) if row["pose"] == "frontal"]


def test_ungraded_item_needs_no_region(run_check, frontal_rows, tmp_path):
    assert run_check(write_csv_rows(tmp_path / "a.csv", frontal_rows))["problems"] == []


def test_missing_view_and_region_are_issues(run_check, frontal_rows, tmp_path):
    frontal_rows[0]["mouth"] = "1"
    frontal_rows[1]["pose"] = "profile_left"
    sheet = write_csv_rows(tmp_path / "a.csv", frontal_rows)
    issues = run_check(sheet, expected_status=2)["problems"]
    assert [issue["column"] for issue in issues] == ["pose", "mouth"]
    assert "no profile view" in issues[0]["message"]
    assert "has no region for" in issues[1]["message"]


def test_insufficient_training_data_is_noted(run_check, small_dataset, tmp_path):
    rows = [row | {"split": "test"} for row in read_dataset_rows(small_dataset)[:8]]
    (note,) = run_check(write_csv_rows(tmp_path / "a.csv", rows))["notes"]
    assert note.startswith("`train` would refuse")


@pytest.fixture
def missing_image_sheet(tmp_path):
    """A sheet of 2000 missing images, with an invalid grade in the last row."""
    rows = [{"image": f"day {day}/a b.jpg", "animal_id": "a", "ears": 0} for day in range(2000)]
    rows[-1]["ears"] = 7
    return write_csv_rows(tmp_path / "a.csv", rows)


def test_repeated_issues_are_truncated_in_json(run_check, missing_image_sheet):
    report = run_check(missing_image_sheet, expected_status=2)
    assert (report["counts"]["rows"], report["problem_count"]) == (2000, 2001)
    assert [issue["column"] for issue in report["problems"]] == ["ears", *["image"] * 5, ""]
    assert "1,995 more" in report["problems"][-1]["message"]


def test_repeated_issues_are_truncated_in_terminal(missing_image_sheet, capsys):
    run_command("check", missing_image_sheet, expected_status=2)
    assert capsys.readouterr().out.count("no such file") == 5


def test_agreement_lists_rater_bias_and_disputes(run_check, two_rater_rows, tmp_path):
    agreement = run_check(write_csv_rows(tmp_path / "a.csv", two_rater_rows))["agreement"]
    assert agreement["raters"]["[b]Ben"]["difference"]["value"] == pytest.approx(2 / 3)
    (dispute,) = agreement["disputes"]
    assert dispute["image"] == two_rater_rows[0]["image"]
    assert dispute["ratings"][1] == {"rater": "[b]Ben", "grades": {"ears": 2}}


def test_agreement_is_printed_without_importing_torch(two_rater_rows, tmp_path):
    sheet = write_csv_rows(tmp_path / "a.csv", two_rater_rows)
    script = (
        "import sys; from equinet.cli.main import main\n"
        "main(sys.argv[1:]); assert 'torch' not in sys.modules"
    )
    stdout = subprocess.check_output([sys.executable, "-c", script, "check", sheet], text=True)
    assert re.search(r"\[b\]Ben +3 .* 0\.667 \(", stdout)


def test_single_rater_has_no_agreement(run_check, two_rater_rows, tmp_path):
    assert run_check(write_csv_rows(tmp_path / "a.csv", two_rater_rows[:3]))["agreement"] is None
