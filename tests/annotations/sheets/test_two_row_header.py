import csv
from typing import NamedTuple

import numpy as np
import pytest

from equinet.annotations.sheets.raters import merge_rater_records
from equinet.annotations.sheets.reader import read_sheet
from equinet.errors import EquinetError
from tests.workbooks import save_workbook_tabs

ROW_PER_RATER_SHEET = """image,animal,ears,mouth,vas,remark,rater
a.jpg,x,0,1,3,wet,Anna
a.jpg,x,2,,5,wet,Ben
b.jpg,y,1,0,4,,Ben
c.jpg,z,,,,dark,"""
ROWS_GROUPED_BY_RATER = "a.jpg,x,0,1,3,2,,5,wet\nb.jpg,y,,,,1,0,4,\nc.jpg,z,,,,,,,dark"
ROWS_GROUPED_BY_ITEM = "a.jpg,x,0,2,1,,3,5,wet\nb.jpg,y,,1,,0,,4,\nc.jpg,z,,,,,,,dark"
# The header as CSV saves it, the cells merged in a workbook under a title row, and the rows.
LAYOUTS = {
    "raters over items": (
        ",,Anna,,,Ben,,,\nPhoto,animal,ears,mouth,vas,Ear position,Mouth,vas,remark",
        "C2:E2 F2:H2",
        ROWS_GROUPED_BY_RATER,
    ),
    "raters beside the photo": (
        "Photo,animal,Anna,,,Ben,,,remark\n,,ears,mouth,vas,ears,mouth,vas,",
        "A2:A3 B2:B3 C2:E2 F2:H2 I2:I3",
        ROWS_GROUPED_BY_RATER,
    ),
    "items over raters": (
        ",,ears,,mouth,,vas,,\nPhoto,animal,Anna,Ben,anna,Ben,Anna,Ben,remark",
        "C2:D2 E2:F2 G2:H2",
        ROWS_GROUPED_BY_ITEM,
    ),
    "items beside the photo": (
        "Photo,animal,ears,,mouth,,vas,,remark\n,,Anna,Ben,Anna,Ben,Anna,Ben,",
        "A2:A3 B2:B3 C2:D2 E2:F2 G2:H2 I2:I3",
        ROWS_GROUPED_BY_ITEM,
    ),
}


class MergedHead(NamedTuple):
    image_name: str
    animal_id: str | None
    user_columns: dict[str, str]
    ratings: list[tuple[str, list[float]]]  # with -1 for a missing grade

    @property
    def raters(self):
        return [rater for rater, _ in self.ratings]


def write_csv_text(directory, text):
    (directory / "a.csv").write_text(text)
    return directory / "a.csv"


def parse_csv_text(text):
    return [[cell or None for cell in row] for row in csv.reader(text.splitlines())]


def read_merged_heads(path):
    dataset, issues = read_sheet(path)
    assert not issues
    return [
        MergedHead(
            record.name,
            record.animal_id,
            record.user_columns,
            [(rater, np.nan_to_num(grades, nan=-1).tolist()) for rater, grades in record.ratings],
        )
        for record in merge_rater_records(dataset.records)
    ]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("file_format", ["merged", "csv", "csv with a title"])
def test_two_row_header_equals_row_per_rater(tmp_path, layout, file_format):
    header, merged_ranges, rows = LAYOUTS[layout]
    expected = read_merged_heads(write_csv_text(tmp_path, ROW_PER_RATER_SHEET))
    title = "" if file_format == "csv" else "Study of 2024\n"
    text = f"{title}{header}\n{rows}"
    if file_format == "merged":
        path = save_workbook_tabs(
            tmp_path, {"a": parse_csv_text(text)}, merged_ranges=["A1:I1", *merged_ranges.split()]
        )
    else:
        path = write_csv_text(tmp_path, text)
    assert read_merged_heads(path) == expected
    assert [len(head.ratings) for head in expected] == [2, 1, 0]


@pytest.fixture
def hgs_sheet(tmp_path):
    """An item of scale `hgs` above two raters, with an invalid grade by Ben in row 4."""
    text = ",chewing muscles,,\nimage,Anna,Ben,remark\na.jpg,0,1,wet\nb.jpg,1,7,\nc.jpg,1,1,"
    return write_csv_text(tmp_path, text)


def test_upper_row_items_select_scale(hgs_sheet):
    dataset, _ = read_sheet(hgs_sheet)
    assert (dataset.scale.name, dataset.records[0].user_columns) == ("hgs", {"remark": "wet"})


def test_issue_location_names_rater(hgs_sheet):
    _, (issue,) = read_sheet(hgs_sheet)
    assert issue.location.endswith("row 4, rater Ben")


def test_note_lists_raters(hgs_sheet):
    dataset, _ = read_sheet(hgs_sheet)
    assert dataset.notes[0].endswith("side by side: Anna, Ben.")


def test_tabs_with_rater_headings_are_not_raters(tmp_path):
    tabs = {
        site: parse_csv_text(f",Anna,{second_rater}\nimage,ears,ears\n{site}.jpg,0,1")
        for site, second_rater in (("North", "Ben"), ("South", "Cas"))
    }
    heads = read_merged_heads(save_workbook_tabs(tmp_path, tabs))
    assert [(head.user_columns["tab"], head.raters) for head in heads] == [
        ("North", ["Anna", "Ben"]),
        ("South", ["Anna", "Cas"]),
    ]


def test_consensus_heading_is_not_a_rater(tmp_path):
    path = write_csv_text(tmp_path, ",A,B,Consensus\nimage,ears,ears,ears\na.jpg,0,2,1")
    (head,) = read_merged_heads(path)
    assert head.raters == ["A", "B"]
    assert head.user_columns == {"Consensus: ears": "1"}


def test_consensus_tab_is_not_a_rater(tmp_path):
    tabs = {name: [["image", "ears"], ["a.jpg", 1]] for name in ("A", "B", "Consensus")}
    (head,) = read_merged_heads(save_workbook_tabs(tmp_path, tabs))
    assert head.raters == ["A", "B"]


def test_each_rater_may_have_an_image_column(tmp_path):
    (head,) = read_merged_heads(write_csv_text(tmp_path, "A,,B,\nimage,ears,image,ears\na,0,a,1"))
    assert (head.image_name, [grades[0] for _, grades in head.ratings]) == ("a", [0, 1])


@pytest.mark.parametrize("upper_row", ["Study,,2024", ",Face,,Other", ",Ear position,Mouth,"])
def test_title_row_is_not_raters(tmp_path, upper_row):
    dataset, issues = read_sheet(
        write_csv_text(tmp_path, f"{upper_row}\nimage,ears,mouth,day\na.jpg,0,1,2")
    )
    assert [(r.rater, r.user_columns) for r in dataset.records] == [(None, {"day": "2"})]
    assert not issues


@pytest.mark.parametrize(
    ("header", "expected_message"),
    [
        (",,Anna,,Ben\nimage,ears,mouth,ears,mouth", "'ears' in column 2 has no rater"),
        (",Anna,Ben,,\nimage,ears,ears,ears,day", "'Ben' has 'ears' a second time in column 4"),
        (
            ",ears,,mouth,\nimage,Left,Right,Left,Right",
            "'Left' in column 2 does not look like a rater",
        ),
        (",ears,,,\nimage,0,1,2,", "'0' in column 2 does not look like a rater"),
        (",ears,,mouth,\nimage,Anna,day,Anna,Ben", "'day' in column 3 may be a rater"),
        (",Anna,Ben,,\nimage,ears,ears,rater,day", "a `rater` column too"),
        ("May,,June,,\nimage,ears,image,ears,day", "row 3 names several photos"),
    ],
)
def test_ambiguous_header_is_rejected(tmp_path, header, expected_message):
    with pytest.raises(EquinetError, match=expected_message):
        read_sheet(write_csv_text(tmp_path, f"{header}\na.jpg,0,1,1,2"))


def test_duplicate_item_columns_give_one_issue(tmp_path):
    _, (issue,) = read_sheet(
        write_csv_text(tmp_path, "Study\nimage,ears,mouth,ears,mouth\na,0,1,1,2")
    )
    assert (issue.column, "goes for mouth" in issue.message) == ("ears", True)
