"""Valid sheets are read exactly, and corrupted ones give records or a handled error.

EQUINET_FUZZ_EXAMPLES sets the file_index of examples, for a longer run.
"""

import csv
import io
import os
import zipfile
from functools import cache

import numpy as np
import openpyxl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from equinet.anatomy.definitions import DefinitionError
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.data.deduplication import find_duplicates
from equinet.data.validation import check_dataset
from equinet.errors import EquinetError
from equinet.reports.dataset import count_labels

fuzz_settings = settings(max_examples=int(os.environ.get("EQUINET_FUZZ_EXAMPLES", 40)))
HEADER_SAMPLES = [
    *("image", "Photo", "animal_id", "species", "split", "pose", "status", "Status", "rater"),
    *("mask", "ears", "mouth", "box_x0", "box_y0", "box_x1", "box_y1", "head", "head_conf", "tab"),
    *(f"{point}_{axis}" for point in ("lips", "chin", "left_jaw", "p00") for axis in "xy"),
    *("note", "", "ears_Anna", "ears_2", "Mouth (0-2)", "item", "grade", "clip_id", "taken_at"),
]
CELL_SAMPLES = [
    *("a.png", "b.png", "", "0", "1", "2", "-1", "25,5", "1e308", "inf", "nan", "?", "#N/A", "."),
    *("no_head", "test", "train", "frontal", "horse", "=1+1", '"', "x" * 300, "/", "²"),
    *("ears", "none", "Consensus", "idem", "1/3/26"),
]
printable_strings = st.text(
    st.characters(min_codepoint=32, exclude_categories=["Cs", "Cn"]), max_size=5
)
cells = st.sampled_from(CELL_SAMPLES) | st.sampled_from(CELL_SAMPLES[:6]) | printable_strings
tables = st.builds(
    lambda names, rows: [["image", *names], *(row[: len(names) + 1] for row in rows)],
    st.lists(st.sampled_from(HEADER_SAMPLES), max_size=12, unique=True),
    st.lists(st.lists(cells, min_size=5, max_size=13), max_size=5),
)
special_bytes = st.sampled_from(
    [b"", b'"', b"\n", b"\0", b"9999999", b"[", b"&a ", b"*a", b"!!int ", b"<"]
)
# Each edit is a (start, length, replacement) triple.
edit_lists = st.lists(
    st.tuples(st.integers(0, 9999), st.integers(0, 9), special_bytes | st.binary(max_size=4)),
    max_size=3,
)
yaml_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | cells
    | st.sampled_from(HEADER_SAMPLES),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(cells, children, max_size=2),
    max_leaves=4,
)
VALID_HEADER = ["image", "animal_id", "ears", "mouth", "remark"]
valid_rows = st.lists(
    st.tuples(
        st.sampled_from(["a.png", "b.png"]),
        st.sampled_from(["Bella", "007", "Zoë", "H-1; bay"]),
        st.integers(0, 2),
        st.integers(-1, 2),
        st.text('aé1 ,;"', max_size=6).map(str.strip),
    ).map(list),
    min_size=1,
    max_size=5,
)
SHEET_TEXT = "image,animal_id,ears,mouth,pose,lips_x,lips_y,chin_x,chin_y,left_jaw_x,left_jaw_y\n"
SHEET_TEXT += "a.png,x,1,0,profile_right,1,2,20,9,5,20\n"


@pytest.fixture(scope="module")
def check_files(tmp_path_factory):
    """Return a function that writes files, and returns their dataset or None if it is invalid."""
    directory = tmp_path_factory.mktemp("fuzz")
    for name in ("a.png", "b.png"):
        Image.linear_gradient("L").resize((32, 32)).save(directory / name)

    def write_and_check(sheet_name, files):
        (directory / "dataset.yaml").unlink(missing_ok=True)
        for name, content in files.items():
            (directory / name).write_bytes(content)
        try:
            dataset, issues = check_dataset([directory / sheet_name])
        except EquinetError, DefinitionError:
            return None
        find_duplicates(dataset.records)
        assert count_labels(dataset)["rows"] or issues
        return None if issues else dataset

    return write_and_check


def assert_rows_equal(dataset, expected_rows):
    assert dataset is not None
    actual_rows = [
        [
            r.name,
            r.animal_id,
            *np.nan_to_num(r.head.grades[[0, 4]], nan=-1),
            r.user_columns["remark"],
        ]
        for r in dataset.records
    ]
    assert actual_rows == expected_rows


def serialize_workbook(tabs, merged_range=None):
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    for table in tabs:
        tab = workbook.create_sheet()
        for row in table:
            tab.append(row)
    if merged_range:
        tab.merge_cells(merged_range)
    workbook.save(content)
    return content.getvalue()


def apply_edits(content, edits):
    for start, length, replacement in edits:
        start %= len(content) + 1
        content = content[:start] + replacement + content[start + length :]
    return content


@fuzz_settings
@given(
    valid_rows, tables, st.sampled_from(",;\t"), st.sampled_from(["utf-8", "utf-16"]), edit_lists
)
def test_csv(check_files, rows, table, delimiter, encoding, edits):
    valid_text = io.StringIO()
    csv.writer(valid_text, delimiter=delimiter).writerows([VALID_HEADER, *rows])
    valid_content = valid_text.getvalue().encode(encoding)
    assert_rows_equal(check_files("a.csv", {"a.csv": valid_content}), rows)
    for content in (valid_content, "\n".join(map(delimiter.join, table)).encode(encoding)):
        check_files("a.csv", {"a.csv": apply_edits(content, edits)})


@fuzz_settings
@given(valid_rows, st.lists(tables, min_size=1, max_size=3), st.integers(-9, 20), edit_lists)
def test_workbook(check_files, rows, tabs, member_index, edits):
    """Corrupt one member of the zip archive or, if `member_index` is negative, the archive."""
    valid_content = serialize_workbook([[VALID_HEADER, *rows]])
    assert_rows_equal(check_files("a.xlsx", {"a.xlsx": valid_content}), rows)
    archive, repacked_archive = io.BytesIO(serialize_workbook(tabs, "B2:C3")), io.BytesIO()
    with zipfile.ZipFile(archive) as source, zipfile.ZipFile(repacked_archive, "w") as target:
        for index, name in enumerate(source.namelist()):
            member_edits = edits if index == member_index else []
            target.writestr(name, apply_edits(source.read(name), member_edits))
    if member_index < 0:
        content = apply_edits(archive.getvalue(), edits)
    else:
        content = repacked_archive.getvalue()
    check_files("a.xlsx", {"a.xlsx": content})


@cache
def load_definitions():
    return {
        "dataset.yaml": {
            "scheme": "scheme.yaml",
            "scale": "scale.yaml",
            "label_source": "model",
            "columns": {"ep": "ears"},
            "not_graded": [9],
        },
        "scheme.yaml": Scheme.load("face28").definition,
        "scale.yaml": Scale.load("utrecht").definition,
    }


def replace_nested_value(node, child_indices, value):
    """Return a copy of `node` with `value` at the path that `child_indices` select."""
    if not child_indices or not isinstance(node, dict | list):
        return value
    keys = list(node if isinstance(node, dict) else range(len(node)))
    key = keys[child_indices[0] % len(node)]
    copy = node.copy()
    copy[key] = replace_nested_value(node[key], child_indices[1:], value)
    return copy


@fuzz_settings
@given(
    st.integers(0, 2),
    st.lists(st.integers(0, 11), max_size=6),
    yaml_values,
    st.just([]) | edit_lists,
)
def test_yaml(check_files, file_index, child_indices, value, edits):
    name, definition = list(load_definitions().items())[file_index]
    files = {
        file_name: yaml.safe_dump(document, sort_keys=False).encode()
        for file_name, document in load_definitions().items()
    }
    dataset = check_files("a.csv", {"a.csv": SHEET_TEXT.encode(), **files})
    assert (dataset.scale, dataset.label_source) == (Scale.load("utrecht"), "model")
    assert dataset.records[0].head.grades[[0, 4]].tolist() == [1, 0]
    files[name] = apply_edits(
        yaml.safe_dump(replace_nested_value(definition, child_indices, value)).encode(), edits
    )
    check_files("a.csv", {"a.csv": SHEET_TEXT.encode(), **files})
