import zipfile

import pytest

from equinet.annotations.sheets.reader import read_sheet
from equinet.data.validation import load_dataset
from equinet.errors import EquinetError
from tests.support import read_csv_rows, read_dataset_rows, run_command
from tests.workbooks import save_workbook_tabs

HEADER = ["image", "animal_id", "ears"]


@pytest.fixture
def mixed_workbook(tmp_path):
    """Two tabs with labels, a hidden tab and two unrelated tabs."""
    tabs = {
        "old": [HEADER, ["a.jpg", "x", 0]],
        "Codes": [["image", "The name of the photo"], ["ears", "0 to 2"]],
        "Day 1": [HEADER, ["a.jpg", "x", 1]],
        "Costs": [["hay", 12]],
        "Day 2": [
            ["Second day"],
            ["Ear position", "Photo", "vet"],
            [2, "b.jpg", "V"],
            [5, "c.jpg"],
        ],
    }
    return save_workbook_tabs(tmp_path, tabs, hidden_tabs=["old"])


def test_visible_label_tabs_are_concatenated(mixed_workbook):
    dataset, _ = read_sheet(mixed_workbook)
    assert [(r.name, r.head.grades[0], r.user_columns) for r in dataset.records[:2]] == [
        ("a.jpg", 1, {"vet": "", "tab": "Day 1"}),
        ("b.jpg", 2, {"vet": "V", "tab": "Day 2"}),
    ]


def test_issue_location_names_tab(mixed_workbook):
    _, (issue,) = read_sheet(mixed_workbook)
    assert issue.location.endswith("a.xlsx, row 4 of tab Day 2")


def test_skipped_tabs_are_logged(mixed_workbook, caplog):
    read_sheet(mixed_workbook)
    assert [message.partition("Skipped 1 tab ")[2] for message in caplog.messages] == [
        "(hidden): old.",
        "(no `image` column): Costs.",
        "(other columns than the table's): Codes.",
    ]


def test_tabs_with_shared_image_are_raters(small_dataset, tmp_path):
    image_path = read_dataset_rows(small_dataset)[0]["image"]
    tabs = {
        rater: [HEADER, [image_path, "x", ears]] for rater, ears in (("A", 0), ("B", 2), ("C", 2))
    }
    dataset = load_dataset([save_workbook_tabs(tmp_path, tabs)])
    (record,) = dataset.records
    assert [(rater, grades[0]) for rater, grades in record.ratings] == [
        ("A", 0),
        ("B", 2),
        ("C", 2),
    ]
    assert record.head.grades[0] == 2
    assert "each tab counts as one rater" in dataset.notes[0]


def test_import_reads_scores_from_all_tabs(small_dataset, tmp_path):
    first_name, second_name = (
        row["image"].rpartition("/")[2] for row in read_dataset_rows(small_dataset)[:2]
    )
    header = [*HEADER, "note", "Status"]
    tabs = {
        "Mon": [header, [first_name, "x", 1, "wet", "lame"]],
        "Tue": [HEADER, [second_name, "y", 2]],
    }
    run_command(
        "import",
        small_dataset / "images",
        "--scores",
        save_workbook_tabs(tmp_path, tabs),
        "--out",
        tmp_path / "out",
    )
    rows = [row for row in read_csv_rows(tmp_path / "out/labels.csv") if row["ears"]]
    assert [(row["ears"], row["tab"], row["own_note"], row["Status"]) for row in rows] == [
        ("1", "Mon", "wet", "lame"),
        ("2", "Tue", "", ""),
    ]


def test_merged_cells_fill_their_rows(tmp_path):
    rows = [["Photo"], HEADER, ["a.jpg", "x", 2], ["b.jpg"], ["c.jpg", "y"], []]
    path = save_workbook_tabs(
        tmp_path, {"a": rows}, merged_ranges=["A1:C1", "B3:B4", "C3:C5", "B5:B9"]
    )
    dataset, issues = read_sheet(path)
    assert [(r.animal_id, r.head.grades[0]) for r in dataset.records] == [
        ("x", 2),
        ("x", 2),
        ("y", 2),
    ]
    assert not issues


@pytest.mark.parametrize("cell", ["#DIV/0!", "#N/A", "=1+1"])
def test_formula_without_value_is_an_issue(tmp_path, cell):
    _, (issue,) = read_sheet(save_workbook_tabs(tmp_path, {"a": [HEADER, ["a.jpg", "x", cell]]}))
    assert (issue.location[-5:], issue.column) == ("row 2", "ears")
    assert "formula" in issue.message


def test_merged_rows_in_ods_are_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("content.xml", '<table:table-cell table:number-rows-spanned="2"/>')
    with pytest.raises(EquinetError, match="merged"):
        read_sheet(tmp_path / "a.ods")


@pytest.mark.parametrize("limit_name", ["table.MAX_CELLS", "workbook.MAX_UNPACKED_BYTES"])
def test_oversized_workbook_is_rejected(tmp_path, monkeypatch, limit_name):
    monkeypatch.setattr(f"equinet.io.{limit_name}", 5)
    with pytest.raises(EquinetError, match="over the limit"):
        read_sheet(save_workbook_tabs(tmp_path, {"a": [HEADER, ["a.jpg", "x", 1]]}))
