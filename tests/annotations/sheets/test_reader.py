import re

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.sheets.columns import match_columns
from equinet.annotations.sheets.reader import read_sheet
from equinet.errors import EquinetError
from equinet.io.table import open_table_writer, read_table
from tests.support import (
    FORMAT_1_DIRECTORY,
    read_csv_rows,
    run_command,
)

REFERENCE_SHEET = """image,animal_id,ears,orbital,box_x0,box_y0,box_x1,box_y1,vet
p/é.jpg,007,1,,1.5,2,30,40,Zoë
p/b.jpg,7,2,0,,,,,
"""
EQUIVALENT_SHEETS = {
    "byte-order marker": REFERENCE_SHEET.encode("utf-8-sig"),
    "windows": REFERENCE_SHEET.replace("\n", "\r\n").replace("/", "\\").encode("cp1252"),
    "utf-16 with tabs": REFERENCE_SHEET.replace(",", "\t").encode("utf-16"),
    "decimal commas": REFERENCE_SHEET.replace(",", ";").replace("1.5", "1,5").encode(),
    "title and empty rows": ("Photo\n\n" + REFERENCE_SHEET.replace("\n", "\n,,,\n")).encode(),
    "header repeated": REFERENCE_SHEET.replace(
        "p/b.jpg", REFERENCE_SHEET.split()[0] + "\np/b.jpg"
    ).encode(),
    "other headers": REFERENCE_SHEET.replace(
        "image,animal_id,ears,orbital", "Image, Animal ID ,EARS,Orbital tightning"
    ).encode(),
    **{
        f"{marker} for not scored": REFERENCE_SHEET.replace(",1,,", f",1.0,{marker},").encode()
        for marker in ("-1", "-", "NA")
    },
}


def read_record_values(path):
    """Return the fields of each record, with arrays as strings so that NaN compares equal."""
    dataset, issues = read_sheet(path)
    assert not issues
    return [
        (r.name, r.animal_id, str(r.head.grades), str(r.head.box), r.user_columns)
        for r in dataset.records
    ]


def read_csv_text(directory, text):
    (directory / "a.csv").write_text(text, encoding="utf-8")
    return read_sheet(directory / "a.csv")


@pytest.fixture
def reference_values(tmp_path):
    (tmp_path / "reference.csv").write_text(REFERENCE_SHEET, encoding="utf-8")
    return read_record_values(tmp_path / "reference.csv")


def test_reference_sheet(reference_values):
    assert reference_values[0] == (
        "p/é.jpg",
        "007",
        str(np.array([1] + [np.nan] * 5)),
        str(np.array([1.5, 2, 30, 40])),
        {"vet": "Zoë"},
    )
    assert reference_values[1][1] == "7"


@pytest.mark.parametrize("variant", EQUIVALENT_SHEETS)
def test_equivalent_sheet_equals_reference(tmp_path, reference_values, variant):
    (tmp_path / "other.csv").write_bytes(EQUIVALENT_SHEETS[variant])
    assert read_record_values(tmp_path / "other.csv") == reference_values


def test_animal_id_is_unicode_normalized(tmp_path):
    (tmp_path / "a.csv").write_text(
        "image,animal_id\na.jpg,Zo\u00eb\nb.jpg,Zoe\u0308\n", encoding="utf-8"
    )
    assert {animal_id for _, animal_id, *_ in read_record_values(tmp_path / "a.csv")} == {
        "Zo\u00eb"
    }


def test_workbook_equals_reference(tmp_path, reference_values):
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("grades")
    for row in (
        ["Study"],
        REFERENCE_SHEET.split()[0].split(","),
        ["p/é.jpg", "007", 1, None, 1.5, 2, 30, 40, "Zoë"],
        ["p/b.jpg", 7, 2, 0],
    ):
        sheet.append(row)
    workbook.save(tmp_path / "a.xlsx")
    assert read_record_values(tmp_path / "a.xlsx") == reference_values


@given(st.text("=+-@'\",;<é a1", min_size=1).map(str.strip).filter(bool))
def test_formula_escaping_round_trip(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    with open_table_writer(path, ["image", "x"]) as write_row:
        write_row({"image": text, "x": -1.5})
    cell = read_csv_rows(path)[0]["image"]
    assert cell[0] not in "=+-@" or re.fullmatch(r"[+-]1*,?1*", cell)
    assert read_table(path, ["image"]).rows == {2: [text, "-1.5"]}


@pytest.fixture
def mixed_spelling_dataset(tmp_path):
    dataset, _ = read_csv_text(
        tmp_path,
        "image,animal_id,moment_id,species\na,Black Star,1,Horses\nb,black  star,1.0,horse\n"
        "c,7,,DONKEYS\nd,7.0,,?\ne,007,,pony\n",
    )
    return dataset


def test_identifier_spellings_are_normalized(mixed_spelling_dataset):
    assert [tuple(r.identity_cells.values()) for r in mixed_spelling_dataset.records] == [
        ("Black Star", "horse", "1"),
        ("Black Star", "horse", "1"),
        ("7", "donkey", None),
        ("7", None, None),
        ("007", "pony", None),
    ]


def test_species_filter_is_normalized(mixed_spelling_dataset):
    assert [r.name for r in mixed_spelling_dataset.filter_by_species("Donkeys").records] == ["c"]


LANDMARK_HEADER = "lips_x,lips_y,chin_x,chin_y,left_jaw_x,left_jaw_y,right_jaw_x,right_jaw_y"


@pytest.mark.parametrize(
    ("header", "cells", "expected_message"),
    [
        ("animal_id", "?", "names no animal"),
        ("animal_id", "Unknown", "names no animal"),
        ("animal_id", "unknown horse", "names no animal"),
        ("animal_id", "5.28E+14", "rounded"),
        ("animal_id", '"5,28E+14"', "rounded"),
        ("animal_id", "#REF!", "formula"),
        ("ears", "#DIV/0!", "formula"),
        ("ears", "3", "coded from 1"),
        (LANDMARK_HEADER, "10,20,30,40,50,20,0,0", "0,0"),
        (LANDMARK_HEADER, "0.1,0.2,0.3,0.4,0.5,0.2,,", "fractions"),
        ("box_x0,box_y0,box_x1,box_y1", "0,0,1,1", "fractions"),
    ],
)
def test_invalid_cell_is_an_issue(tmp_path, header, cells, expected_message):
    _, (issue,) = read_csv_text(tmp_path, f"image,{header}\na.jpg,{cells}\n")
    assert issue.location.endswith("row 2")
    assert expected_message in issue.message


@pytest.mark.parametrize(
    ("cells", "issue_count"),
    [("1,300;20;1,900;900", 1), ("1.300;20,5;1.900;900", 1), ("1,300;20,5;900;900", 0)],
)
def test_thousands_separator_is_an_issue(tmp_path, cells, issue_count):
    _, issues = read_csv_text(tmp_path, f"image;box_x0;box_y0;box_x1;box_y1\na.jpg;{cells}\n")
    assert len(issues) == issue_count
    assert all("thousands" in issue.message for issue in issues)


@pytest.mark.parametrize("last_cell", ["ok", '"lame', 'cut of 2"'])
def test_unclosed_quote_error_names_row(tmp_path, last_cell):
    with pytest.raises(EquinetError, match="row 3: a quote"):
        read_csv_text(
            tmp_path, f'image,remark\na.jpg,ok\nb.jpg,"swollen\nc.jpg,ok\nd.jpg,{last_cell}\n'
        )


def test_multiline_quoted_cell(tmp_path):
    dataset, _ = read_csv_text(
        tmp_path, 'image,remark\na.jpg,"warm,\nwet, ""calm"""\nb.jpg,2" cut\n'
    )
    assert [r.user_columns["remark"] for r in dataset.records] == ['warm,\nwet, "calm"', '2" cut']


@pytest.mark.parametrize(
    ("name", "cell", "is_background", "user_columns"),
    [
        ("status", "no_head", True, {}),
        ("Status", "No head", True, {}),
        ("status", "unmatched", False, {}),
        ("status", "ok", False, {}),
        ("Status", "ok", False, {"Status": "ok"}),
        ("status", "pre-op", False, {"own_status": "pre-op"}),
    ],
)
def test_status_column_is_classified_by_values(tmp_path, name, cell, is_background, user_columns):
    dataset, issues = read_csv_text(tmp_path, f"image,{name}\na.jpg,{cell}\n")
    (record,) = dataset.records
    assert (record.is_background, record.user_columns) == (is_background, user_columns)
    assert not issues


def test_unnamed_column_is_noted(tmp_path):
    dataset, _ = read_csv_text(tmp_path, "image,,ears,\na.jpg,2,1,\n")
    assert dataset.notes[0].endswith("Skipped 1 column (no name in the header): number 2.")


def test_user_columns_round_trip_through_predict(tmp_path):
    image_path = sorted((FORMAT_1_DIRECTORY / "photos").iterdir())[-1]
    sheet = tmp_path / "a.csv"
    sheet.write_text(
        "image,Note,note,Total,Status,head,ears_conf,change,change,sum\n"
        f"{image_path},after surgery,wet,7,pre-op,1,sure,-0.5,-1e-3,=1+1\n"
    )
    expected = {"Note": "after surgery", "own_note": "wet", "Total": "7", "Status": "pre-op"}
    expected |= {"own_head": "1", "own_ears_conf": "sure", "change": "-0.5", "change_2": "-1e-3"}
    expected |= {"sum": "'=1+1", "status": "ok", "head": "0"}
    headers = []
    for output_directory in (tmp_path / "first", tmp_path / "second"):
        run_command(
            "predict", sheet, "--model", FORMAT_1_DIRECTORY / "model", "--out", output_directory
        )
        sheet = output_directory / "predictions.csv"
        row = read_csv_rows(sheet)[0]
        assert {name: row[name] for name in expected} == expected
        headers.append(list(row))
    assert headers[0] == headers[1]


@pytest.mark.parametrize(
    ("header", "expected_names"),
    [
        (["Horse"], ["animal_id"]),
        (["Horse", "Horse ID"], [None, "animal_id"]),
        (["Horse", "Donkey"], [None, None]),
    ],
)
def test_horse_column_is_fallback_animal_id(header, expected_names):
    assert match_columns(header, Scheme.load("face28"), Scale.load("utrecht")) == expected_names
