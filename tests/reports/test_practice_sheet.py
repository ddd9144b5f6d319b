"""Export and import of sheets on the grading page."""

import csv

import numpy as np
import pytest
import yaml

from equinet.annotations.identity import _PLACEHOLDER_IDS, compute_fuzzy_id_key
from equinet.annotations.records import Stage
from equinet.annotations.sheets.row import _MISSING_VALUE_MARKERS
from tests.reports.grading import (
    IMAGE_DIRECTORY,
    build_practice_page,
    copy_synthetic_images,
    download_records,
    get_selected_grades,
    grade_current_head,
    open_case,
    start_grading_session,
)
from tests.support import read_csv_rows, read_dataset_rows, write_csv_rows

VALID_IDS = ["H-007", "h7", "H 70", "Zoë", "ZOE", "12.0", "12", "0", "Straße", "STRASSE", "馬"]


@pytest.fixture(scope="module")
def page_url(tmp_path_factory):
    """A page of 3 heads, one of which has a file name that needs CSV escaping."""
    directory = tmp_path_factory.mktemp("page")
    image_directory = copy_synthetic_images(directory / "photos")
    (image_directory / "horse_0_0.jpg").rename(image_directory / '=a, "é";.jpg')
    return build_practice_page(image_directory, directory / "out")


def test_empty_attempt_has_no_download(page, page_url):
    start_grading_session(page, page_url)
    page.press("#download", "Enter")
    assert "nothing to download" in page.inner_text("#notice")


def test_download_requires_valid_animal_ids(page, page_url, tmp_path):
    start_grading_session(page, page_url, '=Zoë, "vet"')
    grade_current_head(page, "1", "")
    page.keyboard.type("unknown\n")
    assert '"unknown" names no animal' in page.inner_text("#naming-message")
    page.fill("#animal", "@Bella")
    page.keyboard.type("\n012")
    page.press("#download", "Enter")
    sheet_path = tmp_path / "a.csv"
    records = download_records(page, sheet_path, lambda: page.click("#earlier >> text=@Bella"))
    assert [(r.animal_id, r.ratings[0][0]) for r in records] == [("@Bella", '=Zoë, "vet"')] * 2
    assert all(r.has_labels_for(Stage.PAIN) and r.label_source == "observer" for r in records)
    assert "'=Zoë" in sheet_path.read_text(encoding="utf-8")
    np.testing.assert_equal(records[1].head.grades, [0, 1, 2, np.nan, np.nan, np.nan])
    assert "2 of 3 heads. 1 of them only partly graded" in page.inner_text("#notice")


def test_identifier_validation_matches_python(page, page_url):
    page.goto(page_url)
    invalid_ids = [
        *_PLACEHOLDER_IDS,
        *_MISSING_VALUE_MARKERS,
        *("?", "Not Known", "idem", "Same as above", "unknown horse", '"'),
        *("5.28E+14", "#REF!", "Err:502"),
    ]
    assert page.evaluate("ids => ids.filter(isValidIdentifier)", invalid_ids) == []
    assert page.evaluate("ids => ids.filter(isValidIdentifier)", VALID_IDS) == VALID_IDS


def test_fuzzy_id_key_matches_python(page, page_url):
    page.goto(page_url)
    javascript_keys = page.evaluate("ids => ids.map(computeFuzzyIdKey)", VALID_IDS)
    assert [key.casefold() for key in javascript_keys] == list(map(compute_fuzzy_id_key, VALID_IDS))


def test_animal_id_has_one_split_and_species(page, small_dataset, tmp_path):
    species_and_splits = [("horse", "train"), ("horse", "test"), ("donkey", "train")]
    rows = [
        {"image": row["image"], "species": species, "split": split}
        | {column: cell for column, cell in row.items() if column.startswith("box_")}
        for row, (species, split) in zip(
            read_dataset_rows(small_dataset)[::2], species_and_splits, strict=False
        )
    ]
    start_grading_session(
        page, build_practice_page(write_csv_rows(tmp_path / "a.csv", rows), tmp_path / "out")
    )
    for row, animal_id in zip(rows, ("H-07", "h7", "H-07"), strict=True):
        open_case(page, row["image"])
        grade_current_head(page, "1", animal_id)
    assert "Give this donkey a name of its own" in page.inner_text("#naming-message")
    page.fill("#animal", "D1")
    page.keyboard.press("Enter")
    splits = {r.animal_id: r.split for r in download_records(page, tmp_path / "b.csv")}
    assert splits == {"H-07": "test", "h7": "test", "D1": "train"}
    assert "1 head moved to another split" in page.inner_text("#notice")


def test_custom_scale_is_saved_with_page(page, tmp_path):
    items = {"ears": {"region": "ear", "grades": list("abcd")}}
    (tmp_path / "four.yaml").write_text(yaml.safe_dump({"name": "four", "items": items}))
    start_grading_session(
        page,
        build_practice_page(IMAGE_DIRECTORY, tmp_path / "out", ["--scale", tmp_path / "four.yaml"]),
    )
    grade_current_head(page, "3")
    (record,) = download_records(page, tmp_path / "out/a.csv")
    assert list(record.head.grades) == [3]


@pytest.mark.parametrize("delimiter", [None, ";"])
def test_sheet_round_trip(page, page_url, tmp_path, delimiter):
    start_grading_session(page, page_url, "=Zoë")
    grade_current_head(page, "2")
    grade_current_head(page, "-", "Max")
    page.keyboard.type("1-")
    page.press("#download", "Enter")
    sheet_path = tmp_path / "a.csv"
    download_records(page, sheet_path, lambda: page.keyboard.type("Max\n"))
    original_bytes = sheet_path.read_bytes()
    rows = read_csv_rows(sheet_path)
    if delimiter:  # Simulate saving from a spreadsheet, with a row added.
        with sheet_path.open("w", encoding="utf-8", newline="") as file:
            unmatched_row = rows[0] | {"image": "other.jpg"}
            lines = [rows[0], *(row.values() for row in (*rows, unmatched_row))]
            csv.writer(file, delimiter=delimiter).writerows(lines)
    page.evaluate("localStorage.clear()")
    page.reload()
    page.set_input_files("#load", sheet_path)
    page.wait_for_selector("#case")
    assert ("Left out 1 row " in page.inner_text("#notice")) == bool(delimiter)
    assert (page.inner_text("#progress"), get_selected_grades(page)) == ("Head 3 of 3", "1-")
    download_records(page, tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_bytes() == original_bytes


def test_import_matches_heads_by_box(page, small_dataset, tmp_path):
    boxes = {"A": (0, 0, 90, 90), "B": (100, 100, 200, 200)}
    rows = [
        {"image": read_dataset_rows(small_dataset)[0]["image"], "animal_id": animal_id}
        | dict(zip(("box_x0", "box_y0", "box_x1", "box_y1"), box, strict=True))
        for animal_id, box in boxes.items()
    ]
    start_grading_session(
        page, build_practice_page(write_csv_rows(tmp_path / "a.csv", rows), tmp_path / "out")
    )
    page.keyboard.type("111111\n222222\n")
    download_records(page, tmp_path / "b.csv")
    page.press("#leave", "Enter")
    page.set_input_files(
        "#load", write_csv_rows(tmp_path / "c.csv", read_csv_rows(tmp_path / "b.csv")[::-1])
    )
    page.wait_for_selector("#results")
    download_records(page, tmp_path / "d.csv")
    assert read_csv_rows(tmp_path / "d.csv") == read_csv_rows(tmp_path / "b.csv")


def test_invalid_sheet_is_rejected(page, page_url, tmp_path):
    start_grading_session(page, page_url)
    grade_current_head(page, "2")
    download_records(page, tmp_path / "a.csv")
    text = (tmp_path / "a.csv").read_text(encoding="utf-8-sig")
    page.press("#leave", "Enter")
    content_by_error = {
        '"7" is not a grade of ears': text.replace(",2,", ",7,", 1).encode(),
        "lacks the columns rater": text.replace('"rater"', "who").encode(),
        "None of its photos": text.replace(".jpg", ".png").encode(),
        "not UTF-8": text.replace("Anna", "Zoë").encode("cp1252"),
        "no rows": b"",
    }
    for expected_error, content in content_by_error.items():
        page.set_input_files("#load", {"name": "b.csv", "mimeType": "text/csv", "buffer": content})
        page.wait_for_selector(f"#start-message:has-text('{expected_error}')")
    assert page.evaluate("localStorage.length") == 1
