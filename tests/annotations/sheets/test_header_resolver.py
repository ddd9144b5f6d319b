import json

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from equinet.anatomy.scale import Scale
from equinet.annotations.sheets.reader import read_sheet
from equinet.data.validation import check_sheets
from equinet.errors import EquinetError
from tests.support import FORMAT_1_DIRECTORY, read_csv_rows, run_command


def get_grades(record, scale):
    grades = () if record.head.grades is None else record.head.grades
    return {
        item: grade for item, grade in zip(scale.item_names, grades, strict=False) if grade >= 0
    }


def read_grades(path, scale=None):
    """Return (image, rater, grades by item) for each row."""
    dataset, issues = read_sheet(path, scale=scale)
    assert issues == []
    return [(r.name, r.rater, get_grades(r, dataset.scale)) for r in dataset.records]


def get_unread_note(path):
    return next((note for note in read_sheet(path)[0].notes if "Not read as grades" in note), "")


@pytest.mark.parametrize(
    ("header", "item"),
    [
        ("Ears (0-2)", "ears"),
        ("ears_0_2", "ears"),
        ("Ear score [0/1/2]", "ears"),
        ("1. Ears (0 = absent; 2 = obvious)", "ears"),
        ("OrbitalTightening 0\u20132", "orbital"),
        ("tension above eye", "eye_tension"),
        ("HGS chewing muscle", "chewing_muscles"),
    ],
)
def test_decorated_header_names_item(write_sheet, header, item):
    assert read_grades(write_sheet(f"image,{header}", "a,1")) == [("a", None, {item: 1})]


@pytest.mark.parametrize(
    ("headers", "raters"),
    [
        ("ears_Anna,ears_Ben,mouth_Anna,mouth_Ben", ("Anna", "Ben")),
        ("anna ears,ben ears,anna mouth,ben mouth", ("anna", "ben")),
        ("Ears (0-2) Anna,Ears (0-2) Ben,Mouth (Anna),Mouth (Ben)", ("Anna", "Ben")),
        ("ears1,ears2,mouth1,mouth2", ("1", "2")),
        ("ears_rater_a,ears_rater_b,mouth_rater_a,mouth_rater_b", ("a", "b")),
        ("ears,ears_Ben,mouth,mouth_Ben", ("unnamed rater", "Ben")),
    ],
)
def test_suffix_names_rater(write_sheet, headers, raters):
    assert read_grades(write_sheet(f"image,{headers}", "a,0,1,2,0")) == [
        ("a", raters[0], {"ears": 0, "mouth": 2}),
        ("a", raters[1], {"ears": 1, "mouth": 0}),
    ]


def test_summary_suffix_is_not_a_rater(write_sheet):
    dataset, _ = check_sheets([write_sheet("image,ears_A,ears_B,ears_mean", "a,0,1,0.5")])
    assert [rater for rater, _ in dataset.records[0].ratings] == ["A", "B"]
    assert dataset.records[0].user_columns == {"mean: ears": "0.5"}


@pytest.mark.parametrize(
    "headers",
    [
        "ears_Left,ears_Right",
        "ears_L,ears_R",
        "ears_day1,ears_day2",
        "ears_0,ears_1",
        "Nostril Discharge,Mouth Ulcers",
        "Ears (1-3),Mouth (0-3)",
        "nostrills,orbitel",
        "ot,nb",
    ],
)
def test_unresolved_columns_are_noted_and_not_read(write_sheet, headers):
    sheet = write_sheet(f"image,{headers}", "a,0,1", "b,1,0")
    assert read_grades(sheet) == [("a", None, {}), ("b", None, {})]
    assert ", ".join(map(repr, headers.split(","))) + "." in get_unread_note(sheet)


@pytest.mark.parametrize("headers", ["ears_score,ears_visible", "ears_Anna,ears_Ben"])
def test_exact_name_takes_precedence(write_sheet, headers):
    sheet = write_sheet(f"image,ears,{headers}", "a,2,0,1")
    assert read_grades(sheet) == [("a", None, {"ears": 2})]
    assert ", ".join(map(repr, headers.split(","))) in get_unread_note(sheet)


def test_unrelated_columns_are_not_noted(write_sheet):
    sheet = write_sheet("image,ears,day,year,vas,vet", "a,0,1,2026,0,Jo", "b,1,2,2026,7,Jo")
    assert get_unread_note(sheet) == ""


def test_long_format_keeps_user_columns_and_row_numbers(write_sheet):
    rows = "a,Chewing muscles,1,wet", "a,total,8,", "b,ears,5,", "a,ears,0,dark"
    dataset, (issue,) = read_sheet(write_sheet("image,FAU,Score,remark", *rows))
    record, _ = dataset.records
    assert get_grades(record, dataset.scale) == {"ears": 0, "chewing_muscles": 1}
    assert record.user_columns == {"remark": "wet; dark", "own_total": "8"}
    assert issue.location.endswith("row 4")


def test_long_format_joins_spellings_of_a_rater(write_sheet):
    sheet = write_sheet("image,rater,item,grade", "a,Anna,ears,0", "a,ANNA,mouth,2")
    assert read_grades(sheet) == [("a", "Anna", {"ears": 0, "mouth": 2})]


def test_long_format_separates_repeated_items(write_sheet):
    rows = "a,1,ears,0", "a,2,ears,1", "a,2,mouth,2"
    assert read_grades(write_sheet("image,session,item,grade", *rows)) == [
        ("a", None, {"ears": 0}),
        ("a", None, {"ears": 1, "mouth": 2}),
    ]


@given(st.lists(st.integers(0, 2), min_size=8, max_size=8), st.permutations(range(8)))
def test_long_and_wide_layouts_give_equal_grades(tmp_path_factory, grades, order):
    directory, values = tmp_path_factory.mktemp("layouts"), np.reshape(grades, (2, 2, 2))
    images, raters, items = "ab", ("Anna", "Ben"), ("ears", "mouth")
    long_rows = [
        f"{images[i]},{raters[j]},{items[k]},{grade}" for (i, j, k), grade in np.ndenumerate(values)
    ]
    wide_rows = [",".join([images[i], *map(str, values[i].flat)]) for i in range(2)]
    expected = [
        (images[i], raters[j], dict(zip(items, values[i, j], strict=True)))
        for i, j in np.ndindex(2, 2)
    ]
    for lines in (
        ["image,rater,item,grade", *(long_rows[index] for index in order)],
        ["image,ears_Anna,mouth_Anna,ears_Ben,mouth_Ben", *wide_rows],
    ):
        (directory / "a.csv").write_text("\n".join(lines))
        assert sorted(read_grades(directory / "a.csv"), key=lambda row: row[:2]) == expected


@pytest.mark.parametrize(
    ("cell", "grade"),
    [("Both forward", 0), ("not present", 0), ("1 - Moderately present", 1), ("2.0", 2)],
)
def test_grade_words_are_read_with_stored_scale(write_sheet, cell, grade):
    stored_scale = Scale.from_definition(Scale.load("utrecht").definition)
    sheet = write_sheet("image,ears", f"a,{cell}")
    assert read_grades(sheet, stored_scale) == [("a", None, {"ears": grade})]


@pytest.mark.parametrize("cell", ["none", "None", "mild", "2 - not present", "Flared"])
def test_undefined_term_issue_lists_valid_terms(write_sheet, cell):
    _, (issue,) = read_sheet(write_sheet("image,ears", f"a,{cell}", "b,1"))
    assert issue.message.startswith(f"{cell!r} is not a grade; use 0 or 'Both forward'")


def write_scale(write_sheet, items, grades):
    definition = {
        "name": "own",
        "items": {item: {"region": "eye", "grades": grades} for item in items},
    }
    write_sheet(yaml.safe_dump(definition, sort_keys=False), name="scale.yaml")


def test_none_is_read_if_the_scale_defines_it(write_sheet):
    write_scale(write_sheet, ["squint"], ["None", "Mild", "Severe"])
    write_sheet("scale: scale.yaml", name="dataset.yaml")
    assert read_grades(write_sheet("image,squint", "a,none")) == [("a", None, {"squint": 0})]


def test_mapped_item_codes_give_agreement_without_photos(write_sheet, capsys):
    write_scale(write_sheet, ["orbital", "nose"], ["absent", "moderate", "obvious"])
    mapping = "columns: {index: image, ot: orbital, nb: nose}"
    write_sheet("scale: scale.yaml", mapping, "not_graded: [9]", name="dataset.yaml")
    rows = "1,0,1,0,1", "2,2,9,2,0", "3,1,2,1,0", "4,-,-,1,1"
    run_command("check --json --no-photos", write_sheet("index,ot1,nb1,ot12,nb12", *rows))
    report = json.loads(capsys.readouterr().out)
    items = report["agreement"]["items"]
    assert list(report["agreement"]["raters"]) == ["1", "12"]
    assert (items["orbital"]["heads"], items["orbital"]["kappa"]["value"]) == (3, 1)
    assert (items["nose"]["heads"], items["nose"]["same_grade"]["value"]) == (2, 0.5)
    assert "no animal_id" in report["notes"][-1]


def test_mapping_declares_raters_and_user_columns(write_sheet):
    mapping = "columns: {ears: ears rater Anna, second: ears rater Min, ears_Ben: own}"
    write_sheet(mapping, name="dataset.yaml")
    sheet = write_sheet("image,ears,second,ears_Ben", "a,0,1,0")
    assert read_grades(sheet) == [("a", "Anna", {"ears": 0}), ("a", "Min", {"ears": 1})]
    assert get_unread_note(sheet) == ""


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [("columns: {nb: nose}", "maps 'nb' to 'nose'"), ("columns: [nb]", "must be a mapping")],
)
def test_invalid_mapping_is_rejected(write_sheet, text, expected_message):
    write_sheet(text, name="dataset.yaml")
    with pytest.raises(EquinetError, match=expected_message):
        read_sheet(write_sheet("image,nb", "a,1"))


def test_import_keeps_resolved_grades(write_sheet, tmp_path):
    sheet = write_sheet("image,ears_Anna,ears_Ben", "p0.png,not present,2", name="scores.csv")
    run_command("import", tmp_path, "--scores", sheet, "--out", tmp_path / "out")
    rows = [row for row in read_csv_rows(tmp_path / "out/labels.csv") if row["ears"]]
    assert [(row["rater"], row["ears"]) for row in rows] == [("Anna", "0"), ("Ben", "2")]


def test_prediction_columns_are_not_noted():
    assert get_unread_note(FORMAT_1_DIRECTORY / "predictions.csv") == ""
